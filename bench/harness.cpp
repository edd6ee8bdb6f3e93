#include "harness.h"

#include <benchmark/benchmark.h>

static void report_rate(benchmark::State &state, const char *unit, int64_t amount)
{
    if (amount > 0)
        state.counters[unit] = {static_cast<double>(amount) / 1e9, benchmark::Counter::kIsIterationInvariantRate};
}

void harness_add(const char *name, work_done (*prepare)(void *data), void (*run)(void *data), void *data)
{
    const auto measure = [=](benchmark::State &state) {
        const work_done work = prepare(data);
        run(data);
        while (state.KeepRunning())
            run(data);
        report_rate(state, "GB", work.bytes);
        report_rate(state, "GFLOP", work.flops);
        state.SetLabel(work.label);
    };
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns the benchmark
    benchmark::RegisterBenchmark(name, measure)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

void harness_note(const char *key, const char *value)
{
    benchmark::AddCustomContext(key, value);
}

int harness_main(int argc, char **argv)
{
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv))
        return 2;
    const size_t matched = benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return matched > 0 ? 0 : 2;
}
