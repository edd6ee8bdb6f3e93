#include "limits/limits.h"

#include <string.h>

#include "vector.h"

enum { PEAK_ROUNDS = 1 << 20 /* milliseconds of work, beside which starting the threads is nothing */ };

static const vector_limits *limits_for(lw_isa isa)
{
    switch (isa) {
#ifdef __x86_64__
    case LW_ISA_AVX512:
        return &limits_512;
    case LW_ISA_AVX2:
        return &limits_256;
#endif
    default:
        return &limits_128;
    }
}

int64_t limit_peak(const lw_context *context, int64_t calls)
{
    const vector_limits *limits = limits_for(lw_context_isa(context));
#ifdef _OPENMP
#pragma omp parallel num_threads(lw_context_threads(context))
#endif
    limits->peak(calls * PEAK_ROUNDS);
    return limits->flops_per_round * PEAK_ROUNDS * lw_context_threads(context);
}

void limit_read(const job *work)
{
    const vector_limits *limits = limits_for(lw_context_isa(NULL));
    if (work->rows)
        limits->read_rows(work->input, work->row_bytes, work->rows, work->num_rows);
    else
        limits->read(work->input, work->input_bytes);
}

void limit_copy(void *out, const void *data, int64_t bytes)
{
    memcpy(out, data, bytes);
}

void limit_fill(void *out, int64_t bytes)
{
    memset(out, 0, bytes);
}
