/* Adds bilinear samples to one row of sums. The time goes into fetching feature rows, so each sample's four are read
 * from end to end, in the order that hardware prefetchers like, while a later sample's are requested. */
#include "ops/sampling/kernels/corners.h"

LW_INLINE vec interpolate(const corners *c, span s, int v)
{
    vec value = vec_mul(c->shares[0], span_load(c->rows[0], s, v));
    FOR_UNROLLED(k, 3)
        value = vec_fma(c->shares[k + 1], span_load(c->rows[k + 1], s, v), value);
    return value;
}

/* With several groups, the sums stay in the first-level cache. */
LW_INLINE void blend_groups(float *sums, const lw_samples *run, int64_t first, int64_t end, lw_grouping g, span s)
{
    for (int64_t i = first; i < end; i++) {
        const corners c = corners_of(run, i, 1);
        span part = s;
        for (int64_t group = 0; group < g.groups; group++, part.first += g.channels) {
            const vec weight = vec_set(c.weights[group]);
            prefetch_later(&c, part);
            FOR_EACH_VEC(v, part)
                span_store_f32(sums, part, v, vec_fma(weight, interpolate(&c, part, v), span_load_f32(sums, part, v)));
        }
    }
}

/* With one, they stay in registers. Such rows are short, so the requests go farther ahead. */
LW_INLINE void blend_one(float *sums, const lw_samples *run, int64_t first, int64_t end, span s)
{
    vec total[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        total[v] = span_load_f32(sums, s, v);
    for (int64_t i = first; i < end; i++) {
        const corners c = corners_of(run, i, LW_SAMPLE_LOOKAHEAD);
        prefetch_later(&c, s);
        FOR_EACH_VEC(v, s)
            total[v] = vec_fma(vec_set(*c.weights), interpolate(&c, s, v), total[v]);
    }
    FOR_EACH_VEC(v, s)
        span_store_f32(sums, s, v, total[v]);
}

void KERNEL(blend)(float *sums, const lw_samples *run, int64_t first, int64_t end, lw_grouping g)
{
    if (g.groups == 1)
        FOR_EACH_SPAN(g.channels, blend_one, sums, run, first, end);
    else
        FOR_EACH_SPAN(g.channels, blend_groups, sums, run, first, end, g);
}
