/* lanewise-bench: every case by dtype, ISA and threads, beside its plain C loop and its limit. The names are
 *     operator/input/dtype/isa/threads:N    operator/input/dtype/{plain,copy,read,fill}    peak/isa/threads:N
 * For ratios on a noisy machine, compare the medians of
 *     --benchmark_filter=REGEX --benchmark_repetitions=9 --benchmark_enable_random_interleaving */
#include "cases.h"
#include "datasets.h"
#include "harness.h"
#include "limits/limits.h"
#include "support.h"

enum { MAX_CONTEXTS = 3 * ISA_SLOTS };

/* A case in one dtype. Its job is made on first use, so a filtered run pays only for what it measures. */
typedef struct workload {
    const bench_case *source;
    lw_dtype dtype;
    job made;
} workload;

typedef struct contender {
    workload *work;
    const lw_context *context; /* NULL for the plain loop and the limits */
} contender;

static lw_context *contexts[MAX_CONTEXTS];
static int num_contexts;

static work_done prepare(void *data)
{
    const contender *entry = data;
    workload *work = entry->work;
    if (!work->made.run)
        work->made = work->source->make(work->source->parameter, work->dtype);
    return (work_done){work->made.rate_bytes, entry->context ? work->made.flops : 0, work->made.sizes};
}

static const job *job_of(const void *data)
{
    return &((const contender *)data)->work->made;
}

static void run_library(void *data)
{
    job_of(data)->run(((const contender *)data)->context, job_of(data)->args);
}

static void run_plain(void *data)
{
    job_of(data)->run_plain(job_of(data)->args);
}

static void run_copy(void *data)
{
    limit_copy(job_of(data)->output, job_of(data)->input, job_of(data)->input_bytes);
}

static void run_fill(void *data)
{
    limit_fill(job_of(data)->output, job_of(data)->output_bytes);
}

static void run_read(void *data)
{
    limit_read(job_of(data));
}

static work_done prepare_peak(void *context)
{
    return (work_done){0, limit_peak(context, 0), ""};
}

static void run_peak(void *context)
{
    limit_peak(context, 1);
}

static const char *name_on(const char *prefix, const lw_context *context)
{
    return format_text("%s/%s/threads:%d", prefix, lw_isa_name(lw_context_isa(context)), lw_context_threads(context));
}

static void add_workload(const bench_case *source, lw_dtype dtype)
{
    static const char *const dtype_names[] = {[LW_FLOAT32] = "fp32", [LW_FLOAT16] = "fp16", [LW_BFLOAT16] = "bf16"};
    static const struct {
        int flag;
        const char *name;
        void (*run)(void *data);
    } yardsticks[] = {
        {WITH_PLAIN, "plain", run_plain},
        {WITH_COPY, "copy", run_copy},
        {WITH_READ, "read", run_read},
        {WITH_FILL, "fill", run_fill},
    };
    const char *prefix = format_text("%s/%s", source->name, dtype_names[dtype]);
    const int beside = dtype == LW_FLOAT32 ? source->beside : source->beside & ~WITH_PLAIN;
    contender entry = {duplicate(&(workload){.source = source, .dtype = dtype}, sizeof(workload)), NULL};

    for (size_t i = 0; i < COUNT_OF(yardsticks); i++)
        if (beside & yardsticks[i].flag)
            harness_add(format_text("%s/%s", prefix, yardsticks[i].name), prepare, yardsticks[i].run,
                        duplicate(&entry, sizeof entry));
    for (int i = 0; i < num_contexts; i++) {
        entry.context = contexts[i];
        harness_add(name_on(prefix, contexts[i]), prepare, run_library, duplicate(&entry, sizeof entry));
    }
}

/* Each ISA on one thread, on two, and on all. */
static void create_contexts(void)
{
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        if (!lw_isa_available(isa))
            continue;
        lw_context *widest = create_context(isa, 0);
        for (int32_t threads = 1; threads <= 2 && threads < lw_context_threads(widest); threads++)
            contexts[num_contexts++] = create_context(isa, threads);
        contexts[num_contexts++] = widest;
    }
}

int main(int argc, char **argv)
{
    program_name = "lanewise-bench";
    harness_note("lanewise", format_text("%s, best ISA %s", lw_version(), lw_isa_name(lw_context_isa(NULL))));
    harness_note("inputs", dataset_origin());
    if (lw_isa_warning())
        harness_note("warning", lw_isa_warning());

    create_contexts();
    for (int i = 0; i < num_contexts; i++)
        harness_add(name_on("peak", contexts[i]), prepare_peak, run_peak, contexts[i]);
    for (const bench_case *source = bench_cases; source->name; source++) {
        add_workload(source, LW_FLOAT32);
        if (source->beside & WITH_HALVES) {
            add_workload(source, LW_FLOAT16);
            add_workload(source, LW_BFLOAT16);
        }
    }

    const int status = harness_main(argc, argv);
    for (int i = 0; i < num_contexts; i++)
        lw_context_destroy(contexts[i]);
    return status;
}
