/* The gradients of bilinear samples. Those of a sample's weights and its location both follow from the dot products of
 * its row's gradient with its four corners. A pixel's is a weighted sum of the gradients of the rows that sampled it,
 * which each sample may spread, or each pixel collect. */
#include "core/sums.h"
#include "ops/sampling/kernels/corners.h"

enum { PIECE_LANES = LW_MIN_PIECE * VEC_LANES };

LW_INLINE void dot_span(vec dots[4], const float *grad, const corners *c, int64_t first, span s)
{
    s.first += first;
    prefetch_later(c, s);
    FOR_EACH_VEC(v, s) {
        const vec factor = span_load_f32(grad, s, v);
        FOR_UNROLLED(k, 4)
            dots[k] = vec_fma(factor, span_load(c->rows[k], s, v), dots[k]);
    }
}

/* A step from `a` to `b` on one line, and from `c` to `d` on the next, at a share of the way between the lines. */
LW_INLINE float slope(vec a, vec b, vec c, vec d, float share)
{
    return vec_sum(vec_fma(vec_set(1 - share), vec_sub(b, a), vec_mul(vec_set(share), vec_sub(d, c))));
}

LW_INLINE void differentiate(float *restrict grad_weights, float *restrict grad_xy, const float *grad,
                             const lw_samples *run, int64_t i, lw_grouping g)
{
    const corners c = corners_of(run, i, g.groups == 1 ? LW_SAMPLE_LOOKAHEAD : 1);
    vec weighted[4] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
    for (int64_t group = 0; group < g.groups; group++) {
        vec value = vec_zero();
        for (int64_t first = 0; first < g.channels; first += PIECE_LANES) {
            vec dots[4] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
            FOR_EACH_SPAN(lw_min(PIECE_LANES, g.channels - first), dot_span, dots, grad, &c,
                          group * g.channels + first);
            FOR_UNROLLED(k, 4) {
                value = vec_fma(c.shares[k], dots[k], value);
                weighted[k] = vec_fma(vec_set(c.weights[group]), dots[k], weighted[k]);
            }
        }
        grad_weights[group] = vec_sum(value);
    }
    grad_xy[0] = (float)run->width[i] * slope(weighted[0], weighted[1], weighted[2], weighted[3], run->down[i]);
    grad_xy[1] = (float)run->height[i] * slope(weighted[0], weighted[2], weighted[1], weighted[3], run->right[i]);
}

void KERNEL(sample_gradients)(float *grad_weights, float *grad_xy, const float *grad, const lw_samples *run,
                              int64_t first, int64_t end, lw_grouping g)
{
    /* Nearly every model's heads are this long, which is so short that the choice of spans would cost as much. */
    const lw_grouping usual = {1, 32};
    for (int64_t i = first; i < end; i++, grad_weights += g.groups, grad_xy += 2) {
        if (g.groups == usual.groups && g.channels == usual.channels)
            differentiate(grad_weights, grad_xy, grad, run, i, usual);
        else
            differentiate(grad_weights, grad_xy, grad, run, i, g);
    }
}

LW_INLINE void spread_span(float *sums, const float *grad, const lw_samples *run, int64_t first, int64_t end,
                           int64_t channels, span s)
{
    const int64_t last = run->count - 1;
    vec row_grad[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        row_grad[v] = span_load_f32(grad, s, v);
    for (int64_t i = first; i < end; i++) {
        const int64_t later = lw_min(i + LW_SAMPLE_LOOKAHEAD, last);
        const vec weight = vec_set(*(const float *)run->weights[i]);
        FOR_UNROLLED(k, 4) {
            float *row = sums + run->pixels[k][i] * channels;
            const vec factor = vec_mul(weight, vec_set(run->shares[k][i]));
            span_prefetch(sums + run->pixels[k][later] * channels, 0, sizeof(float), s);
            FOR_EACH_VEC(v, s)
                span_store_f32(row, s, v, vec_fma(factor, row_grad[v], span_load_f32(row, s, v)));
        }
    }
}

void KERNEL(spread_samples)(float *sums, const float *grad, const lw_samples *run, int64_t first, int64_t end,
                            int64_t channels)
{
    FOR_EACH_SPAN(channels, spread_span, sums, grad, run, first, end, channels);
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
