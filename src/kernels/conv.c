/* One tap of a sparse convolution: sums[rank] += features[input] * weights, for a list of pairs. The inputs are read
 * where they lie. A tile of rows goes through every panel before the next begins, so each input is fetched once; the
 * weights stream by in order, which the hardware prefetches. */
#include "kernels/multiply.h"

/* Far enough for a row to arrive from the last-level cache when tiles are short. */
enum { LOOKAHEAD_PAIRS = 16 };

LW_INLINE void convolve_rows(const lw_tap_job *job, int64_t first_column, int64_t end_column, int vecs, int64_t first,
                             int present, int rows)
{
    tile t = {.rows = rows, .vecs = vecs};
    FOR_UNROLLED(r, rows) {
        const lw_pair pair = job->pairs[first + (r < present ? r : 0)];
        t.left[r] = job->features + pair.input * job->features_stride;
        t.sums[r] = job->sums + (r < present ? pair.rank - job->first_rank : -1) * job->sums_stride;
    }

    const lw_pair *ahead = job->pairs + lw_min(first + LOOKAHEAD_PAIRS, job->readable - rows);
    if (present == rows)
        for (int64_t line = 0; line < job->depth; line += LW_CACHE_LINE / sizeof(float))
            FOR_UNROLLED(r, rows)
                __builtin_prefetch(job->features + ahead[r].input * job->features_stride + line);

    for (int64_t column = first_column; column < end_column; column += vecs * VEC_LANES)
        multiply_tile(&t, 1, job->weights + column * job->depth, job->depth, column);
}

LW_INLINE void convolve_panels(const lw_tap_job *job, int64_t first_column, int64_t end_column, int vecs)
{
    FOR_EACH_TILE(job->count, vecs, convolve_rows, job, first_column, end_column, vecs);
}

void ISA_KERNEL(convolve)(const lw_tap_job *shared)
{
    const lw_tap_job job = *shared;
    FOR_EACH_PANEL_WIDTH(job.sums_stride, convolve_panels, &job);
}
