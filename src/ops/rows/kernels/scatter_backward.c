/* Gradients of a reduction over groups. The scatter's rows belong to one group each, so a group's gradient is spread
 * over them. A pooling window shares its rows with others, so each row collects from its windows. Either way every row
 * is written once. A mask selects, and does not multiply: NaN goes only to the row that held the maximum. */
#include "ops/rows/table.h"
#include "vector/template.h"

LW_INLINE uint64_t mask_bits(const uint8_t *mask, int64_t row, int64_t channels, span s)
{
    uint64_t bits = 0;
    memcpy(&bits, mask + row * ((channels + 7) / 8) + s.first / 8, (size_t)(s.lanes + 7) / 8);
    return bits;
}

LW_INLINE vec masked(uint64_t bits, int v, vec value)
{
    return vec_select(vec_mask_from_bits((uint32_t)(bits >> v * VEC_LANES)), value, vec_zero());
}

LW_INLINE void spread_span(const lw_reduce_job *job, int64_t g, span s)
{
    enum { LOOKAHEAD_ROWS = 8 };
    const int64_t begin = job->groups.starts[g], end = lw_group_end(&job->groups, g);
    vec grad[REPEAT_VECS];
    FOR_EACH_VEC(v, s) {
        grad[v] = span_load((const elem *)job->reduced + g * job->reduced_stride, s, v);
        if (job->reduce == LW_REDUCE_MEAN)
            grad[v] = vec_div(grad[v], vec_set((float)lw_max(end - begin, 1)));
    }
    for (int64_t i = begin; i < end; i++) {
        const int64_t ahead = job->groups.members[lw_min(i + LOOKAHEAD_ROWS, job->groups.num_members - 1)];
        span_prefetch(job->rows, (uint64_t)(ahead * job->rows_stride), sizeof(elem), s);
        elem *row = (elem *)job->rows + job->groups.members[i] * job->rows_stride;
        const uint64_t bits = job->mask ? mask_bits(job->mask, job->groups.members[i], job->channels, s) : ~UINT64_C(0);
        FOR_EACH_VEC(v, s) {
            vec share = masked(bits, v, grad[v]);
            if (job->args) {
                const vec args = span_load_f32((const float *)job->args + g * job->channels, s, v);
                share = vec_select(vec_int_equal(args, vec_load_broadcast(&job->groups.members[i])), share, vec_zero());
            }
            span_store(row, s, v, share);
        }
    }
}

void KERNEL(spread)(const lw_reduce_job *shared, int64_t first_group, int64_t count)
{
    const lw_reduce_job job = *shared;
    for (int64_t g = first_group; g < first_group + count; g++)
        FOR_EACH_SPAN(job.channels, spread_span, &job, g);
}

LW_INLINE void collect_span(const lw_reduce_job *job, int64_t g, span s)
{
    vec total[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        total[v] = vec_zero();
    for (int64_t i = job->groups.starts[g]; i < lw_group_end(&job->groups, g); i++) {
        const elem *row = (const elem *)job->rows + job->groups.members[i] * job->rows_stride;
        const uint64_t bits = mask_bits(job->mask, job->mask_rows[i], job->channels, s);
        FOR_EACH_VEC(v, s)
            total[v] = vec_add(total[v], masked(bits, v, span_load(row, s, v)));
    }
    FOR_EACH_VEC(v, s)
        span_store((elem *)job->reduced + g * job->reduced_stride, s, v, total[v]);
}

void KERNEL(collect)(const lw_reduce_job *shared, int64_t first_group, int64_t count)
{
    const lw_reduce_job job = *shared;
    for (int64_t g = first_group; g < first_group + count; g++)
        FOR_EACH_SPAN(job.channels, collect_span, &job, g);
}
