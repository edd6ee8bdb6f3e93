/* The end of an int8 convolution. Each step is rounded by itself, so that every ISA gives the same bits. */
#include "ops/conv/table.h"
#include "vector/template.h"

LW_INLINE void finish_span(const lw_epilogue_job *job, const float *sums, int64_t row, bool narrow, span s)
{
    const vec floor = vec_set(job->relu ? 0 : -__builtin_inff());
    FOR_EACH_VEC(v, s) {
        const int lanes = span_left(s, v);
        vec value = vec_from_int(span_load_f32(sums, s, v));
        value = job->scale ? vec_mul(value, span_load_f32(job->scale, s, v)) : value;
        value = job->bias ? vec_add(value, span_load_f32(job->bias, s, v)) : value;
        if (job->residual) {
            const int64_t at = row * job->residual_stride + span_col(s, v);
            const vec residual = narrow ? elem_load((const int8_t *)job->residual + at, lanes)
                                        : vec_load((const float *)job->residual + at, lanes);
            value = vec_add(value, vec_mul(residual, vec_set(job->residual_scale)));
        }
        /* ISAs differ on the maximum of 0 and -0, and adding 0 leaves no -0. */
        value = vec_max_fast(floor, vec_add(value, vec_zero()));
        const int64_t at = row * job->out_stride + span_col(s, v);
        if (narrow)
            elem_store((int8_t *)job->out + at, value, lanes);
        else
            vec_store((float *)job->out + at, value, lanes);
    }
}

LW_INLINE void finish_rows(const lw_epilogue_job job, bool narrow)
{
    enum { LOOKAHEAD_ROWS = 8 };
    const int64_t bytes = narrow ? 1 : 4;
    for (int64_t i = 0; i < job.count; i++) {
        const int64_t ahead = lw_output_row(&job, lw_min(i + LOOKAHEAD_ROWS, job.count - 1));
        for (int64_t line = 0; line < job.channels * bytes; line += LW_CACHE_LINE)
            lw_prefetch(job.out, (uint64_t)(ahead * job.out_stride * bytes + line));
        FOR_EACH_SPAN(job.channels, finish_span, &job, job.sums + i * job.sums_stride, lw_output_row(&job, i), narrow);
    }
}

void KERNEL(epilogue)(const lw_epilogue_job *job)
{
    if (job->out_dtype == LW_INT8)
        finish_rows(*job, true);
    else
        finish_rows(*job, false);
}
