/* Reduces groups of rows. One span of a group's result stays in registers while its rows go by. The rows are scattered
 * over memory, so they are prefetched from the member list, across the ends of groups. The mask takes a second look at
 * the rows, which are in the cache by then. */
#include "core/sums.h"
#include "ops/rows/table.h"
#include "vector/template.h"

enum { LOOKAHEAD_ROWS = 8 };

/* Weights come one to a vector, unless a vector may hold channels of several heads. */
typedef enum reduction { MAXIMUM, MINIMUM, SUM, WEIGHT_BY_VEC, WEIGHT_BY_LANE } reduction;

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

LW_INLINE void find_args(const lw_reduce_job *job, int64_t g, int64_t begin, int64_t end, const vec *best, span s)
{
    vec args[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        args[v] = vec_int_set((uint32_t)job->groups.num_members);
    for (int64_t i = end - 1; i >= begin; i--) {
        const vec row = vec_load_broadcast(&job->groups.members[i]);
        FOR_EACH_VEC(v, s) {
            const vec value = span_load(member(job, i), s, v);
            args[v] = vec_select(vec_equal(value, value), vec_select(vec_equal(value, best[v]), row, args[v]), row);
        }
    }
    FOR_EACH_VEC(v, s)
        span_store_f32((float *)job->args + g * job->channels, s, v, args[v]);
}

/* A minimum is the maximum with every sign bit flipped. */
LW_INLINE vec flipped(reduction how, vec value)
{
    return how == MINIMUM ? vec_int_add(value, vec_int_set(1U << 31)) : value;
}

LW_INLINE const elem *weights_of(const lw_reduce_job *job, int64_t i)
{
    return (const elem *)job->weights + (job->weight_rows ? job->weight_rows[i] : i) * job->heads;
}

LW_INLINE vec spread_weights(const lw_reduce_job *job, reduction how, const elem *weights, int64_t col)
{
    const int32_t head = job->head_of[col];
    if (how == WEIGHT_BY_VEC)
        return vec_set(elem_get(weights + head));
    const vec lanes = vec_int_add(vec_load_bytes(job->head_of + col, VEC_BYTES), vec_int_set(-(uint32_t)head));
    return vec_permute(elem_load(weights + head, (int)job->heads - head), lanes);
}

LW_INLINE void reduce_rows(const lw_reduce_job *job, reduction how, int64_t begin, int64_t end, vec *result, span s)
{
    const int64_t first = s.first;
    const int32_t *members = job->groups.members;
    s.first = 0;
    FOR_EACH_VEC(v, s)
        result[v] = vec_set(how < SUM && begin < end ? -__builtin_inff() : 0);
    for (int64_t i = begin; i < end; i++) {
        const elem *columns = (const elem *)job->rows + first; /* without members, `rows` may be NULL */
        const int64_t ahead = lw_min(i + LOOKAHEAD_ROWS, job->groups.num_members - 1);
        span_prefetch(columns + members[ahead] * job->rows_stride, 0, sizeof(elem), s);
        if (how > SUM)
            __builtin_prefetch(weights_of(job, ahead));
        const elem *row = columns + members[i] * job->rows_stride, *weights = how > SUM ? weights_of(job, i) : NULL;
        FOR_EACH_VEC(v, s) {
            const vec value = flipped(how, span_load(row, s, v));
            result[v] = how < SUM ? vec_max(result[v], value)
                        : how == SUM
                            ? vec_add(result[v], value)
                            : vec_fma(spread_weights(job, how, weights, first + span_col(s, v)), value, result[v]);
        }
    }
}

LW_INLINE void reduce_span(const lw_reduce_job *job, reduction how, int64_t g, span s)
{
    const bool picks = how < SUM;
    const int64_t begin = job->groups.starts[g], end = lw_group_end(&job->groups, g);
    const int64_t piece_rows = lw_short_piece_terms(end - begin);
    vec result[REPEAT_VECS];
    reduce_rows(job, how, begin, picks ? end : lw_min(begin + piece_rows, end), result, s);
    for (int64_t first = begin + piece_rows; !picks && first < end; first += piece_rows) {
        vec piece[REPEAT_VECS];
        reduce_rows(job, how, first, lw_min(first + piece_rows, end), piece, s);
        FOR_EACH_VEC(v, s)
            result[v] = vec_add(result[v], piece[v]);
    }

    if (how == MINIMUM && begin < end)
        FOR_EACH_VEC(v, s)
            result[v] = flipped(how, result[v]);
    if (how == SUM && job->reduce == LW_REDUCE_MEAN)
        FOR_EACH_VEC(v, s)
            result[v] = vec_div(result[v], vec_set((float)lw_max(end - begin, 1)));
    FOR_EACH_VEC(v, s)
        span_store((elem *)job->reduced + g * job->reduced_stride, s, v, result[v]);
    if (picks && job->args)
        find_args(job, g, begin, end, result, s);
    if (how == MAXIMUM && job->mask)
        mark_maxima(job, begin, end, result, s);
}

void KERNEL(reduce)(const lw_reduce_job *shared, int64_t first_group, int64_t count)
{
    const lw_reduce_job job = *shared;
    for (int64_t g = first_group; g < first_group + count; g++) {
        if (job.reduce == LW_REDUCE_MAX)
            FOR_EACH_SPAN(job.channels, reduce_span, &job, MAXIMUM, g);
        else if (job.reduce == LW_REDUCE_MIN)
            FOR_EACH_SPAN(job.channels, reduce_span, &job, MINIMUM, g);
        else
            FOR_EACH_SPAN(job.channels, reduce_span, &job, SUM, g);
    }
}

void KERNEL(weigh)(const lw_reduce_job *shared, int64_t first_group, int64_t count)
{
    const lw_reduce_job job = *shared;
    const bool by_vec = job.heads == 1 || job.channels / job.heads % VEC_LANES == 0;
    for (int64_t g = first_group; g < first_group + count; g++) {
        if (by_vec)
            FOR_EACH_SPAN(job.channels, reduce_span, &job, WEIGHT_BY_VEC, g);
        else
            FOR_EACH_SPAN(job.channels, reduce_span, &job, WEIGHT_BY_LANE, g);
    }
}
