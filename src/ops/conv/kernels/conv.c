/* One tap of a sparse convolution: sums[rank] += features[input] * weights, for a list of pairs. The inputs are read
 * where they lie. A tile of rows goes through every panel before the next begins, so each input is fetched once; the
 * weights stream by in order, which the hardware prefetches. */
#include "ops/conv/kernels/multiply.h"

enum {
    /* Addresses are worked out for this many pairs at a time, in a loop of their own, which keeps the tiles' loop short
     * of integer work. Every tile height divides it. */
    BATCH_PAIRS = 120,
    /* Far enough for a row to arrive from the last-level cache when tiles are short. */
    LOOKAHEAD_PAIRS = 16,
    /* A deeper product is summed in pieces, since the rounding of one long run drifts. */
    PIECE_WORDS = 512,
};

typedef struct batch {
    const char *inputs[BATCH_PAIRS + LOOKAHEAD_PAIRS + TILE_MAX_ROWS];
    float *sums[BATCH_PAIRS + TILE_MAX_ROWS];
    int64_t count;
} batch;

/* The rows of a last tile that has no pairs for them add into the spare row of the sums. */
LW_NOINLINE void find_rows(batch *restrict rows, const lw_tap_job *job, int64_t first)
{
    const lw_pair *pairs = job->pairs + first;
    const int64_t count = rows->count = lw_min(BATCH_PAIRS, job->count - first), last = job->readable - first - 1;
    const uintptr_t row_bytes = (uintptr_t)job->sums_stride * sizeof(float);
    const uintptr_t origin = (uintptr_t)job->sums - (uintptr_t)job->first_rank * row_bytes;
    for (int64_t p = 0; p < count; p++) {
        rows->inputs[p] = job->features + pairs[p].input * job->features_step_bytes;
        rows->sums[p] = (float *)(origin + (uintptr_t)pairs[p].rank * row_bytes);
    }
    for (int64_t p = count; p < count + LOOKAHEAD_PAIRS + TILE_MAX_ROWS; p++)
        rows->inputs[p] = job->features + pairs[lw_min(p, last)].input * job->features_step_bytes;
    for (int64_t p = count; p < count + TILE_MAX_ROWS; p++)
        rows->sums[p] = job->sums - job->sums_stride;
}

LW_INLINE void convolve_rows(const batch *all, const float *weights, int64_t depth, int64_t words, int64_t first_column,
                             int64_t end_column, int vecs, int64_t first, int rows)
{
    const tile t = {all->inputs + first, all->sums + first, rows, vecs, true};
    for (int64_t line = 0; line < words * 4; line += LW_CACHE_LINE)
        FOR_UNROLLED(r, rows)
            __builtin_prefetch(t.left[LOOKAHEAD_PAIRS + r] + line);
    for (int64_t column = first_column; column < end_column; column += vecs * VEC_LANES)
        multiply_tile(&t, 1, weights + column * depth, words, column);
}

LW_INLINE void convolve_panels(const batch *all, const lw_tap_job *job, int64_t word, int64_t first_column,
                               int64_t end_column, int vecs)
{
    const int64_t count = all->count, words = lw_min(PIECE_WORDS, job->depth - word);
    const float *weights = job->weights + word * vecs * VEC_LANES;
    FOR_EACH_TILE(count, vecs, convolve_rows, all, weights, job->depth, words, first_column, end_column, vecs);
}

void KERNEL(convolve)(const lw_tap_job *shared)
{
    lw_tap_job job = *shared;
    batch rows;
    for (int64_t word = 0; word < job.depth; word += PIECE_WORDS) {
        job.features = shared->features + word * 4;
        for (int64_t first = 0; first < job.count; first += BATCH_PAIRS) {
            find_rows(&rows, &job, first);
            FOR_EACH_PANEL_WIDTH(job.sums_stride, convolve_panels, &rows, &job, word);
        }
    }
}
