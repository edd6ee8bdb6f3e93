/* Adds bilinear samples to one anchor's sums. The time goes into fetching feature rows, so each sample's four rows are
 * read from end to end, in the order that hardware prefetchers like, while the next sample's are requested. The sums
 * stay in the first-level cache. */
#include "ops/sampling/table.h"
#include "vector/template.h"

LW_INLINE void aggregate_span(float *sums, const lw_sample *samples, int64_t count, int64_t groups,
                              int64_t group_channels, span s)
{
    for (int64_t i = 0; i < count; i++) {
        const lw_sample sample = samples[i], next = samples[i + 1];
        vec shares[4];
        FOR_UNROLLED(k, 4)
            shares[k] = vec_set(sample.shares[k]);

        span part = s;
        for (int64_t g = 0; g < groups; g++, part.first += group_channels) {
            const vec weight = vec_set(sample.weights[g]);
            FOR_UNROLLED(k, 4)
                span_prefetch(next.corners[k], 0, sizeof(elem), part);
            FOR_EACH_VEC(v, part) {
                vec value = vec_mul(shares[0], span_load(sample.corners[0], part, v));
                FOR_UNROLLED(k, 3)
                    value = vec_fma(shares[k + 1], span_load(sample.corners[k + 1], part, v), value);
                span_store_f32(sums, part, v, vec_fma(weight, value, span_load_f32(sums, part, v)));
            }
        }
    }
}

void KERNEL(aggregate)(float *sums, const lw_sample *samples, int64_t count, int64_t groups, int64_t group_channels)
{
    FOR_EACH_SPAN(group_channels, aggregate_span, sums, samples, count, groups, group_channels);
}
