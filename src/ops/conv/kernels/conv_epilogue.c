/* The end of a convolution: a tile of sums is scaled, shifted, added to and clamped on its way to the output rows. */
#include "ops/conv/table.h"
#include "vector/template.h"

LW_INLINE void finish_span(const lw_epilogue_job *job, span s)
{
    enum { LOOKAHEAD_ROWS = 32 }; /* a narrow row takes a few cycles, and its line comes from memory */
    const vec floor = vec_set(job->relu ? 0 : -__builtin_inff());
    vec scale[REPEAT_VECS], bias[REPEAT_VECS];
    FOR_EACH_VEC(v, s) {
        scale[v] = job->scale ? span_load_f32(job->scale, s, v) : vec_set(1);
        bias[v] = job->bias ? span_load_f32(job->bias, s, v) : vec_zero();
    }

    const float *sums = job->sums + s.first;
    const int64_t first = s.first;
    s.first = 0;
    for (int64_t i = 0; i < job->count; i++, sums += job->sums_stride) {
        const int64_t row = lw_output_row(job, i),
                      ahead = lw_output_row(job, lw_min(i + LOOKAHEAD_ROWS, job->count - 1));
        span_prefetch(job->out, (uint64_t)(ahead * job->out_stride + first), sizeof(elem), s);
        vec values[REPEAT_VECS];
        FOR_EACH_VEC(v, s)
            values[v] = vec_fma(span_load_f32(sums, s, v), scale[v], bias[v]);
        if (job->residual) {
            span_prefetch(job->residual, (uint64_t)(ahead * job->residual_stride + first), sizeof(elem), s);
            const elem *residual = (const elem *)job->residual + row * job->residual_stride + first;
            FOR_EACH_VEC(v, s)
                values[v] = vec_add(values[v], span_load(residual, s, v));
        }
        elem *out = (elem *)job->out + row * job->out_stride + first;
        FOR_EACH_VEC(v, s)
            span_store(out, s, v, vec_max_fast(floor, values[v]));
    }
}

/* A repeat's scales, biases and values are 48 NEON registers. Half of that fits. */
LW_INLINE void finish_in_registers(const lw_epilogue_job *job, span s)
{
#ifdef VEC_HALVES_REPEATS
    if (s.vecs == REPEAT_VECS) {
        finish_span(job, whole_span(s.first, LW_REPEAT_LANES / 2));
        s = whole_span(s.first + LW_REPEAT_LANES / 2, LW_REPEAT_LANES / 2);
    }
#endif
    finish_span(job, s);
}

void KERNEL(epilogue)(const lw_epilogue_job *shared)
{
    const lw_epilogue_job job = *shared;
    FOR_EACH_SPAN(job.channels, finish_in_registers, &job);
}
