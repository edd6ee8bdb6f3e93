#include "ops/points/curve.h"

#include "ops/points/nodes.h"

enum { AXIS_BITS = 10, CELLS = 1 << AXIS_BITS, RUN = 64 };

/* A cell with fewer points costs more to sort than their order would save. */
enum { CROWD = 4 * LW_FAN };

lw_curve lw_take_curve(lw_call *call, int64_t num_rows)
{
    int32_t *rows = lw_take(call, num_rows, sizeof *rows);
    return (lw_curve){rows, lw_take_sort(call, num_rows)};
}

/* Bit i moves to 3 * i. */
LW_INLINE uint32_t spread(uint32_t bits)
{
    bits = (bits | bits << 16) & 0x030000FF;
    bits = (bits | bits << 8) & 0x0300F00F;
    bits = (bits | bits << 4) & 0x030C30C3;
    return (bits | bits << 2) & 0x09249249;
}

/* Skilling's method (2004): from the top bit down, mirror or swap axes so that the curve enters each octant in one way.
 * The interleaved bits are then a Gray code. The compiler vectorizes every loop over the run. */
static void hilbert_keys(int64_t *keys, uint32_t cells[3][RUN], int64_t count)
{
    for (uint32_t bit = CELLS / 2; bit > 1; bit /= 2)
        for (int i = 0; i < RUN; i++)
            for (int axis = 0; axis < 3; axis++) {
                const uint32_t mirror = cells[axis][i] & bit ? bit - 1 : 0;
                const uint32_t swap = (cells[0][i] ^ cells[axis][i]) & (mirror ^ (bit - 1));
                cells[0][i] ^= mirror | swap;
                cells[axis][i] ^= swap;
            }
    for (int64_t i = 0; i < count; i++) {
        uint32_t key = spread(cells[0][i]) << 2 | spread(cells[1][i]) << 1 | spread(cells[2][i]);
        for (int shift = 1; shift < 32; shift *= 2)
            key ^= key >> shift;
        keys[i] = key;
    }
}

/* Fits the curve to the points' bounds. Returns false if those are one point. */
static bool fill_keys(int64_t *keys, const lw_clouds *clouds, const int32_t *rows, int64_t count)
{
    float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    for (int64_t i = 0; i < count; i++)
        for (int axis = 0; axis < 3; axis++) {
            const float at = lw_point(clouds, rows[i])[axis];
            low[axis] = low[axis] < at ? low[axis] : at;
            high[axis] = high[axis] > at ? high[axis] : at;
        }
    double extent = 0; /* which may overflow a float */
    for (int axis = 0; axis < 3; axis++)
        extent = fmax(extent, (double)high[axis] - low[axis]);
    if (extent == 0)
        return false;

    const double scale = ((double)CELLS - 0.5) / extent;
    uint32_t cells[3][RUN] = {0};
    for (int64_t first = 0; first < count; first += RUN) {
        const int64_t run = lw_min(RUN, count - first);
        for (int64_t i = 0; i < run; i++)
            for (int axis = 0; axis < 3; axis++)
                cells[axis][i] = (uint32_t)(((double)lw_point(clouds, rows[first + i])[axis] - low[axis]) * scale);
        hilbert_keys(keys + first, cells, run);
    }
    return true;
}

/* A crowded cell gets a curve of its own, so an outlier costs one more sort. Each round narrows the bounds by CELLS,
 * and floats span 2^278, so this recurses at most 28 deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static void order_run(const lw_curve *curve, const lw_clouds *clouds, int64_t first, int64_t count)
{
    const lw_sort *all = &curve->sort;
    const lw_sort sort = {all->keys + first, all->order + first, {all->words[0] + first, all->words[1] + first}, NULL};
    int32_t *rows = curve->rows + first;
    if (!fill_keys(sort.keys, clouds, rows, count))
        return;
    lw_sort_keys(&sort, count, (1 << 3 * AXIS_BITS) - 1);
    for (int64_t i = 0; i < count; i++)
        sort.order[i] = rows[sort.order[i]];
    memcpy(rows, sort.order, (size_t)count * sizeof *rows);

    for (int64_t start = 0; start + CROWD < count; start++) {
        int64_t end = start + CROWD;
        while (end < count && sort.keys[end] == sort.keys[start])
            end++;
        if (end > start + CROWD) {
            order_run(curve, clouds, first + start, end - start);
            start = end - 1;
        }
    }
}

int64_t lw_order_cloud(const lw_curve *curve, const lw_clouds *clouds, int64_t cloud)
{
    const int64_t first = lw_cloud_start(clouds, cloud), end = lw_cloud_start(clouds, cloud + 1);
    int64_t finite = first, others = end;
    for (int64_t row = first; row < end; row++)
        curve->rows[lw_is_finite(lw_point(clouds, row)) ? finite++ : --others] = (int32_t)row;
    if (finite - first > LW_FAN)
        order_run(curve, clouds, first, finite - first);
    return finite - first;
}
