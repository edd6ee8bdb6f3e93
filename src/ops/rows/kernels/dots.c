/* For each edge, the dot products of its two rows, head by head. */
#include "core/sums.h"
#include "ops/rows/table.h"
#include "vector/template.h"

enum { LOOKAHEAD_EDGES = 8, PIECE_LANES = LW_MIN_PIECE * VEC_LANES };

LW_INLINE void dot_span(vec *dot, const elem *left, const elem *right, span s)
{
    FOR_EACH_VEC(v, s)
        *dot = vec_fma(span_load(left, s, v), span_load(right, s, v), *dot);
}

LW_INLINE float dot(const elem *left, const elem *right, int64_t channels)
{
    vec total = vec_zero();
    for (int64_t first = 0; first < channels; first += PIECE_LANES) {
        vec piece = vec_zero();
        FOR_EACH_SPAN(lw_min(PIECE_LANES, channels - first), dot_span, &piece, left + first, right + first);
        total = vec_add(total, piece);
    }
    return vec_sum(total);
}

LW_INLINE void edge_dots(const lw_dots_job *job, int64_t first_edge, int64_t end, int64_t head_channels)
{
    const int64_t row_bytes = job->heads * head_channels * (int64_t)sizeof(elem);
    for (int64_t e = first_edge; e < end; e++) {
        const elem *left = job->left, *right = job->right;
        const int64_t ahead = lw_min(e + LOOKAHEAD_EDGES, end - 1);
        for (int64_t line = 0; line < row_bytes; line += LW_CACHE_LINE) {
            lw_prefetch(left + job->left_rows[ahead] * job->left_stride, line);
            lw_prefetch(right + job->right_rows[ahead] * job->right_stride, line);
        }
        left += job->left_rows[e] * job->left_stride;
        right += job->right_rows[e] * job->right_stride;
        for (int64_t h = 0; h < job->heads; h++, left += head_channels, right += head_channels)
            elem_store((elem *)job->dots + e * job->heads + h, vec_set(dot(left, right, head_channels)), 1);
    }
}

void KERNEL(dots)(const void *shared, int64_t first_edge, int64_t count)
{
    const lw_dots_job job = *(const lw_dots_job *)shared;
    /* Heads of one block are common, and so short that the choice of spans would cost more than they do. */
    if (job.head_channels == LW_BLOCK_LANES)
        edge_dots(&job, first_edge, first_edge + count, LW_BLOCK_LANES);
    else
        edge_dots(&job, first_edge, first_edge + count, job.head_channels);
}
