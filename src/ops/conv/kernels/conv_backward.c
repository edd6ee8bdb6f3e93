/* The weight gradient of one tap: sums[o][i] += grad[o] * features[i], over a run of pairs. Here the pairs are the
 * depth of the product, and every tile walks all of them, so their rows are gathered side by side first. Gathering
 * has nothing to do while it waits for memory, so the first tiles prefetch the rows of the next run. */
#include "ops/conv/kernels/multiply.h"

/* Of the gradient and of the features. */
typedef struct pair_rows {
    const float *rows[2][LW_PAIR_RUN];
} pair_rows;

LW_NOINLINE void find_rows(pair_rows *restrict found, const lw_outer_job *job, const lw_pair *pairs, int64_t count)
{
    const int ranked = job->features.by_rank;
    const lw_pair_side outputs = ranked ? job->features : job->grad, inputs = ranked ? job->grad : job->features;
    for (int64_t p = 0; p < count; p++) {
        const int32_t rank = pairs[p].rank;
        found->rows[ranked][p] =
            outputs.rows + (outputs.row_of_rank ? outputs.row_of_rank[rank] : rank) * outputs.stride;
        found->rows[!ranked][p] = inputs.rows + pairs[p].input * inputs.stride;
    }
}

/* Copies `lanes` columns, at most a panel's, of each pair's row. Whole vectors are stored, so the padding is zeros. */
LW_INLINE void gather_panel(const float *const *rows, int64_t count, int64_t column, int lanes, float *to,
                            int64_t to_stride)
{
    for (int64_t p = 0; p < count; p++, to += to_stride) {
        const float *row = rows[p] + column;
        FOR_UNROLLED(v, TILE_VECS)
            if (v * VEC_LANES < lanes)
                vec_store(to + v * VEC_LANES, vec_load(row + v * VEC_LANES, lanes - v * VEC_LANES), VEC_LANES);
    }
}

/* Into rows of `to_stride`, or if that is 0 into panels. */
LW_NOINLINE void gather_side(const float *const *rows, int64_t count, int64_t channels, float *to, int64_t to_stride)
{
    for (int64_t column = 0; column < channels; column += PANEL_LANES) {
        const int lanes = (int)lw_min(PANEL_LANES, channels - column);
        float *panel = to + (to_stride ? column : column * count);
        if (lanes == PANEL_LANES)
            gather_panel(rows, count, column, PANEL_LANES, panel, to_stride ? to_stride : PANEL_LANES);
        else
            gather_panel(rows, count, column, lanes, panel, to_stride ? to_stride : lw_round_up(lanes, VEC_LANES));
    }
}

LW_INLINE void outer_tile(const lw_outer_job *job, const tile *t, int64_t first, int64_t column)
{
    tile_sum products[TILE_MAX_ROWS][TILE_VECS];
    multiply_tile(t, products, job->gathered_grad_stride, job->gathered_features + column * job->count, job->count,
                  column);
    FOR_UNROLLED(r, t->rows)
        add_row(job->sums + (first + r < job->grad.channels ? first + r : -1) * job->sums_stride + column, products[r],
                t->vecs);
}

/* What is left to prefetch: each tile takes one cache line of every row of one side. */
typedef struct lookahead {
    const pair_rows *next;
    int64_t grad_lines, lines, line;
} lookahead;

LW_INLINE void outer_rows(const lw_outer_job *job, lookahead *ahead, int64_t first_column, int64_t end_column, int vecs,
                          int64_t first, int rows)
{
    const char *left[TILE_MAX_ROWS];
    FOR_UNROLLED(r, rows)
        left[r] = (const char *)(job->gathered_grad + first + r);
    tile t = {left, rows, vecs, .consecutive = false};
    int64_t column = first_column;
    for (; column < end_column && ahead->line < ahead->lines; column += vecs * VEC_LANES, ahead->line++) {
        const bool of_features = ahead->line >= ahead->grad_lines;
        t.ahead = ahead->next->rows[of_features];
        t.ahead_bytes = (uint64_t)(ahead->line - of_features * ahead->grad_lines) * LW_CACHE_LINE;
        outer_tile(job, &t, first, column);
    }
    for (t.ahead = NULL; column < end_column; column += vecs * VEC_LANES)
        outer_tile(job, &t, first, column);
}

LW_INLINE void outer_panels(const lw_outer_job *job, lookahead *ahead, int64_t first_column, int64_t end_column,
                            int vecs)
{
    FOR_EACH_TILE(job->grad.channels, vecs, outer_rows, job, ahead, first_column, end_column, vecs);
}

void KERNEL(outer)(const lw_outer_job *shared)
{
    const lw_outer_job job = *shared;
    pair_rows found;
    find_rows(&found, shared, job.pairs, job.count);
    gather_side(found.rows[0], job.count, job.grad.channels, job.gathered_grad, job.gathered_grad_stride);
    gather_side(found.rows[1], job.count, job.features.channels, job.gathered_features, 0);

    /* Past the end of a short run, the list goes on in a later call. */
    const lw_pair *next = job.pairs + lw_min(LW_PAIR_RUN, job.readable - job.count);
    find_rows(&found, shared, next, job.count);
    for (uint64_t line = 0; line < LW_PAIR_RUN * sizeof *next; line += LW_CACHE_LINE)
        lw_prefetch(next, LW_PAIR_RUN * sizeof *next + line);
    const int64_t grad_lines = lw_ceil_div(job.grad.channels * 4, LW_CACHE_LINE);
    lookahead ahead = {&found, grad_lines, grad_lines + lw_ceil_div(job.features.channels * 4, LW_CACHE_LINE), 0};
    FOR_EACH_PANEL_WIDTH(job.sums_stride, outer_panels, &job, &ahead);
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

int64_t KERNEL(padded)(int64_t columns)
{
    return lw_round_up(columns, VEC_LANES);
}
