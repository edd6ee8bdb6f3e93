/* Reduces groups of rows. One span of a group's result stays in registers while its rows go by. The rows are scattered
 * over memory, so they are prefetched from the member list, across the ends of groups. The mask takes a second look at
 * the rows, which are in the cache by then. */
#include "core/sums.h"
#include "ops/rows/table.h"
#include "vector/template.h"

enum {
    LOOKAHEAD_ROWS = 8,
};

LW_INLINE const elem *member(const lw_reduce_job *job, int64_t i)
{
    return (const elem *)job->rows + job->groups.members[i] * job->rows_stride;
}

LW_INLINE void mark_maxima(const lw_reduce_job *job, int64_t begin, int64_t end, const vec *maxima, span s)
{
    const int64_t mask_bytes = lw_ceil_div(job->channels, 8);
    uint64_t unclaimed = ~UINT64_C(0) >> (64 - s.lanes);
    for (int64_t i = begin; i < end; i++) {
        uint64_t hits = 0;
        FOR_EACH_VEC(v, s) {
            /* A NaN equals nothing, but where there is one it is the maximum. */
            const vec value = span_load(member(job, i), s, v);
            const uint32_t is_nan = vec_mask_to_bits(vec_equal(value, value)) ^ ((1U << VEC_LANES) - 1);
            hits |= (uint64_t)(vec_mask_to_bits(vec_equal(value, maxima[v])) | is_nan) << v * VEC_LANES;
        }
        hits &= unclaimed;
        unclaimed &= ~hits;
        const int64_t mask_row = job->mask_by_position ? i : job->groups.members[i];
        memcpy(job->mask + mask_row * mask_bytes + s.first / 8, &hits, (size_t)(s.lanes + 7) / 8);
    }
}

LW_INLINE void reduce_rows(const lw_reduce_job *job, bool is_max, int64_t begin, int64_t end, vec *result, span s)
{
    const int64_t first = s.first;
    const int32_t *members = job->groups.members;
    s.first = 0;
    FOR_EACH_VEC(v, s)
        result[v] = vec_set(is_max && begin < end ? -__builtin_inff() : 0);
    for (int64_t i = begin; i < end; i++) {
        const elem *columns = (const elem *)job->rows + first; /* without members, `rows` may be NULL */
        const int64_t ahead = members[lw_min(i + LOOKAHEAD_ROWS, job->groups.num_members - 1)];
        span_prefetch(columns + ahead * job->rows_stride, 0, sizeof(elem), s);
        const elem *row = columns + members[i] * job->rows_stride;
        FOR_EACH_VEC(v, s)
            result[v] = is_max ? vec_max(result[v], span_load(row, s, v)) : vec_add(result[v], span_load(row, s, v));
    }
}

LW_INLINE void reduce_span(const lw_reduce_job *job, bool is_max, int64_t g, span s)
{
    const int64_t begin = job->groups.starts[g], end = lw_group_end(&job->groups, g);
    const int64_t piece_rows = lw_piece_terms(end - begin);
    vec result[REPEAT_VECS];
    reduce_rows(job, is_max, begin, is_max ? end : lw_min(begin + piece_rows, end), result, s);
    for (int64_t first = begin + piece_rows; !is_max && first < end; first += piece_rows) {
        vec piece[REPEAT_VECS];
        reduce_rows(job, false, first, lw_min(first + piece_rows, end), piece, s);
        FOR_EACH_VEC(v, s)
            result[v] = vec_add(result[v], piece[v]);
    }

    if (!is_max && job->reduce == LW_REDUCE_MEAN)
        FOR_EACH_VEC(v, s)
            result[v] = vec_div(result[v], vec_set((float)lw_max(end - begin, 1)));
    FOR_EACH_VEC(v, s)
        span_store((elem *)job->reduced + g * job->reduced_stride, s, v, result[v]);
    if (is_max && job->mask)
        mark_maxima(job, begin, end, result, s);
}

void KERNEL(reduce)(const lw_reduce_job *shared, int64_t first_group, int64_t count)
{
    const lw_reduce_job job = *shared;
    for (int64_t g = first_group; g < first_group + count; g++) {
        if (job.reduce == LW_REDUCE_MAX)
            FOR_EACH_SPAN(job.channels, reduce_span, &job, true, g);
        else
            FOR_EACH_SPAN(job.channels, reduce_span, &job, false, g);
    }
}
