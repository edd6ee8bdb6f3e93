/* The gradients of deformable aggregation, as two gathers. Seen from a sample, the gradients of its weights and its
 * location both follow from the dot products of the anchor's gradient with its four corners. Seen from a pixel, its
 * gradient is a weighted sum of the gradients of the anchors that sampled it. */
#include "core/sums.h"
#include "ops/sampling/table.h"
#include "vector/template.h"

enum { PIECE_LANES = LW_MIN_PIECE * VEC_LANES };

LW_INLINE void dot_span(vec dots[4], const float *grad, const lw_sample *sample, const lw_sample *next, int64_t first,
                        span s)
{
    s.first += first;
    FOR_UNROLLED(k, 4)
        span_prefetch(next->corners[k], 0, sizeof(elem), s);
    FOR_EACH_VEC(v, s) {
        const vec factor = span_load_f32(grad, s, v);
        FOR_UNROLLED(k, 4)
            dots[k] = vec_fma(factor, span_load(sample->corners[k], s, v), dots[k]);
    }
}

void KERNEL(sample_gradient)(float *grad_weights, float corner_dots[4], const float *grad, const lw_sample *samples,
                             int64_t groups, int64_t group_channels)
{
    const lw_sample sample = samples[0], next = samples[1];
    vec weighted[4] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
    for (int64_t g = 0; g < groups; g++) {
        vec value = vec_zero();
        for (int64_t first = 0; first < group_channels; first += PIECE_LANES) {
            vec dots[4] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
            FOR_EACH_SPAN(lw_min(PIECE_LANES, group_channels - first), dot_span, dots, grad, &sample, &next,
                          g * group_channels + first);
            FOR_UNROLLED(k, 4) {
                value = vec_fma(vec_set(sample.shares[k]), dots[k], value);
                weighted[k] = vec_fma(vec_set(sample.weights[g]), dots[k], weighted[k]);
            }
        }
        grad_weights[g] = vec_sum(value);
    }
    FOR_UNROLLED(k, 4)
        corner_dots[k] = vec_sum(weighted[k]);
}

LW_INLINE void visit_span(float *sums, const lw_pixel_job *job, const lw_visit *visits, int64_t count, span s)
{
    for (int64_t i = 0; i < count; i++) {
        const lw_visit visit = visits[i], next = visits[lw_min(i + 1, count - 1)];
        const elem *grad = (const elem *)job->grad_out + visit.anchor * job->groups * job->group_channels;
        lw_prefetch(job->weights,
                    (uint64_t)(next.sample * job->groups) * (job->weights_are_f32 ? sizeof(float) : sizeof(elem)));
        span part = s;
        for (int64_t g = 0; g < job->groups; g++, part.first += job->group_channels) {
            const int64_t w = visit.sample * job->groups + g;
            const float weight =
                job->weights_are_f32 ? ((const float *)job->weights)[w] : elem_get((const elem *)job->weights + w);
            const vec factor = vec_set(weight * visit.share);
            FOR_EACH_VEC(v, part)
                span_store_f32(sums, part, v, vec_fma(factor, span_load(grad, part, v), span_load_f32(sums, part, v)));
        }
    }
}

void KERNEL(pixel_gradient)(float *sums, const lw_pixel_job *shared, const lw_visit *visits, int64_t count)
{
    const lw_pixel_job job = *shared;
    FOR_EACH_SPAN(job.group_channels, visit_span, sums, &job, visits, count);
}
