/* One tap of a sparse convolution: sums[rank] += features[input] * weights, for a list of pairs. The inputs are read
 * where they lie. A tile of rows goes through every panel before the next begins, so each input is fetched once; the
 * weights stream by in order, which the hardware prefetches. */
#include "ops/conv/kernels/multiply.h"

enum {
    /* Far enough for a row to come from the last-level cache when tiles are short. Doubled for rows of one line. */
    LOOKAHEAD_PAIRS = 16,
    /* A tap's list goes on in the next call for that tap, by when so many more of its pairs are in the cache. */
    LOOKAHEAD_LIST = 256,
    /* A deeper product is summed in pieces, since the rounding of one long run drifts. An offset is cancelled once. */
    PIECE_WORDS = TILE_OFFSET ? LW_MAX_CHANNELS : 512,
    /* A network's first layers have most of its rows, and tiles so short that a constant depth shows. */
    NARROW = 16,
};

LW_INLINE void convolve_rows(const lw_tap_job *job, const float *weights, int64_t words, int64_t first_column,
                             int64_t end_column, int vecs, int64_t first, int rows)
{
    const lw_pair *pairs = job->pairs + first;
    lw_prefetch(pairs, LOOKAHEAD_LIST * sizeof *pairs);
    const int64_t ahead = words * 4 <= LW_CACHE_LINE ? 2 * LOOKAHEAD_PAIRS : LOOKAHEAD_PAIRS;
    int64_t line = 0;
    if (first + ahead + rows <= job->readable) {
        do {
            const char *features = job->features + line;
            const lw_pair *next = pairs + ahead;
            LW_FORGET(features);
            LW_FORGET(next);
            FOR_UNROLLED(r, rows)
                __builtin_prefetch(features + next[r].input * job->features_step_bytes);
        } while ((line += LW_CACHE_LINE) < words * 4);
    }

    /* The rows of a last tile that has no pairs for them add into the spare row of the sums. */
    lw_pair padded[TILE_MAX_ROWS];
    if (__builtin_expect(first + rows > job->count, 0)) {
        const lw_pair spare = {pairs->input, (int32_t)job->first_rank - 1};
        FOR_UNROLLED(r, rows)
            padded[r] = *(first + r < job->count ? pairs + r : &spare);
        pairs = padded;
    }
    int64_t column = first_column;
    do {
        const char *inputs[TILE_MAX_ROWS];
        FOR_UNROLLED(r, rows)
            inputs[r] = job->features + pairs[r].input * job->features_step_bytes;
        const tile t = {inputs, rows, vecs, .consecutive = true, .start = job->weights + job->depth * job->sums_stride};
        tile_sum products[TILE_MAX_ROWS][TILE_VECS];
        multiply_tile(&t, products, 1, weights + column * job->depth, words, column);
        LW_FORGET(pairs);
        const uintptr_t origin = (uintptr_t)(job->sums + column) - (uintptr_t)(job->first_rank * job->sums_stride * 4);
        FOR_UNROLLED(r, rows)
            add_row((float *)(origin + (uintptr_t)(pairs[r].rank * (job->sums_stride * 4))), products[r], vecs);
    } while (vecs == TILE_VECS && (column += PANEL_LANES) < end_column);
}

LW_INLINE void convolve_panels(const lw_tap_job *job, int64_t word, int64_t first_column, int64_t end_column, int vecs)
{
    const int64_t words = lw_min(PIECE_WORDS, job->depth - word);
    const float *weights = job->weights + word * vecs * VEC_LANES;
    if (vecs * VEC_LANES == NARROW && words == NARROW)
        FOR_EACH_TILE(job->count, vecs, convolve_rows, job, weights, NARROW, first_column, end_column, vecs);
    else
        FOR_EACH_TILE(job->count, vecs, convolve_rows, job, weights, words, first_column, end_column, vecs);
}

void KERNEL(convolve)(const lw_tap_job *shared)
{
    lw_tap_job job = *shared;
    for (int64_t word = 0; word < job.depth; word += PIECE_WORDS) {
        job.features = shared->features + word * 4;
        FOR_EACH_PANEL_WIDTH(job.sums_stride, convolve_panels, &job, word);
    }
}
