/* The weight gradient of one tap: sums[o][i] += grad[o] * features[i], over a run of pairs. Here the pairs are the
 * depth of the product, and every tile walks all of them, so their rows are gathered side by side first. */
#include "ops/conv/kernels/multiply.h"

enum { LOOKAHEAD_PAIRS = 16 };

LW_INLINE const float *side_row(const lw_pair_side *side, const lw_pair *pair)
{
    const int64_t row = !side->by_rank ? pair->input : side->row_of_rank ? side->row_of_rank[pair->rank] : pair->rank;
    return side->rows + row * side->stride;
}

/* Copies `lanes` columns, at most a panel's, of each pair's row. Whole vectors are stored, so the padding is zeros. */
LW_INLINE void gather_panel(const lw_outer_job *job, const float *const *rows, int64_t column, int lanes, float *to,
                            int64_t to_stride)
{
    for (int64_t p = 0; p < job->count; p++, to += to_stride) {
        const float *row = rows[p] + column;
        span_prefetch(rows[p + LOOKAHEAD_PAIRS] + column, 0, sizeof(float), whole_span(0, PANEL_LANES));
        FOR_UNROLLED(v, TILE_VECS)
            if (v * VEC_LANES < lanes)
                vec_store(to + v * VEC_LANES, vec_load(row + v * VEC_LANES, lanes - v * VEC_LANES), VEC_LANES);
    }
}

/* Into rows of `to_stride`, or if that is 0 into panels. */
LW_NOINLINE void gather_side(const lw_outer_job *shared, const lw_pair_side *shared_side, float *to, int64_t to_stride)
{
    const lw_outer_job job = *shared;
    const lw_pair_side side = *shared_side;
    const float *rows[LW_PAIR_RUN + LOOKAHEAD_PAIRS];
    for (int64_t p = 0; p < LW_COUNT(rows); p++)
        rows[p] = side_row(&side, job.pairs + lw_min(p, job.readable - 1));

    for (int64_t column = 0; column < side.channels; column += PANEL_LANES) {
        const int lanes = (int)lw_min(PANEL_LANES, side.channels - column);
        float *panel = to + (to_stride ? column : column * job.count);
        if (lanes == PANEL_LANES)
            gather_panel(&job, rows, column, PANEL_LANES, panel, to_stride ? to_stride : PANEL_LANES);
        else
            gather_panel(&job, rows, column, lanes, panel, to_stride ? to_stride : lw_round_up(lanes, VEC_LANES));
    }
}

LW_INLINE void outer_rows(const lw_outer_job *job, int64_t first_column, int64_t end_column, int vecs, int64_t first,
                          int rows)
{
    const char *left[TILE_MAX_ROWS];
    float *sums[TILE_MAX_ROWS];
    FOR_UNROLLED(r, rows) {
        left[r] = (const char *)(job->gathered_grad + first + r);
        sums[r] = job->sums + (first + r < job->grad.channels ? first + r : -1) * job->sums_stride;
    }
    const tile t = {left, sums, rows, vecs, false};
    for (int64_t column = first_column; column < end_column; column += vecs * VEC_LANES)
        multiply_tile(&t, job->gathered_grad_stride, job->gathered_features + column * job->count, job->count, column);
}

LW_INLINE void outer_panels(const lw_outer_job *job, int64_t first_column, int64_t end_column, int vecs)
{
    FOR_EACH_TILE(job->grad.channels, vecs, outer_rows, job, first_column, end_column, vecs);
}

void KERNEL(outer)(const lw_outer_job *shared)
{
    gather_side(shared, &shared->grad, shared->gathered_grad, shared->gathered_grad_stride);
    gather_side(shared, &shared->features, shared->gathered_features, 0);
    const lw_outer_job job = *shared;
    FOR_EACH_PANEL_WIDTH(job.sums_stride, outer_panels, &job);
}

LW_INLINE void sum_span(float *sums, const float *rows, int64_t stride, int64_t count, span s)
{
    vec total[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        total[v] = vec_zero();
    for (int64_t i = 0; i < count; i++)
        FOR_EACH_VEC(v, s)
            total[v] = vec_add(total[v], span_load_f32(rows + i * stride, s, v));
    FOR_EACH_VEC(v, s)
        span_store_f32(sums, s, v, total[v]);
}

void KERNEL(sum_rows)(float *sums, const float *rows, int64_t stride, int64_t count, int64_t channels)
{
    FOR_EACH_SPAN(channels, sum_span, sums, rows, stride, count);
}
