/* The register-tiled product under the convolution and its weight gradient:
 *     products[r][:] = the sum over k of left[r][k * step] * right[k][:].
 * The left rows are reached through pointers, so they can be anywhere. The right side is in panels:
 * [columns / PANEL_LANES][depth][PANEL_LANES], with the columns padded to whole vectors and the last panel narrower.
 *
 * Both sides are the words of word.h; a row of those need not be aligned to a word.
 *
 * A tile starts from zero, and its caller adds it to the sums row by row. So two rows may share their sums, and a
 * result does not depend on which rows happened to share a tile. */
#ifndef LW_OPS_CONV_KERNELS_MULTIPLY_H
#define LW_OPS_CONV_KERNELS_MULTIPLY_H

#include "ops/conv/kernels/word.h"

/* Keeps the compiler from working out, and then spilling, what follows from a pointer before it is needed. */
#define LW_FORGET(pointer) __asm__("" : "+r"(pointer))

typedef struct tile {
    const char *const *left; /* [rows] */
    int rows, vecs;          /* constants */
    bool consecutive;        /* `step` is 1; a constant, so that a tile whose step varies has no code for that case */
    /* Optional, [depth]: each step prefetches `ahead_bytes` into one of these rows, so that memory keeps time with the
     * arithmetic. Not for consecutive steps. */
    const float *const *ahead;
    uint64_t ahead_bytes;
    const float *start; /* with TILE_OFFSET: a row of what the products start from */
} tile;

LW_INLINE void multiply_step(const tile *t, tile_sum products[][TILE_VECS], const char *const *ends, int64_t offset,
                             const float *right)
{
    vec columns[TILE_VECS];
    FOR_UNROLLED(v, t->vecs)
        columns[v] = vec_load(right + v * VEC_LANES, VEC_LANES);
    FOR_UNROLLED(r, t->rows) {
        const vec factor = vec_load_broadcast(ends[r] + offset);
        FOR_UNROLLED(v, t->vecs)
            products[r][v] = tile_dot(columns[v], factor, products[r][v]);
    }
}

#ifdef TILE_BY_LANE
/* Where one lane of a register can be a factor, one load of each row serves VEC_LANES steps. */
LW_INLINE void multiply_lanes(const tile *t, vec products[][TILE_VECS], const char *const *ends, int64_t offset,
                              const float *right)
{
    vec factors[TILE_MAX_ROWS];
    FOR_UNROLLED(r, t->rows)
        factors[r] = vec_load_bytes(ends[r] + offset, VEC_BYTES);
    FOR_UNROLLED(lane, VEC_LANES) {
        vec columns[TILE_VECS];
        FOR_UNROLLED(v, t->vecs)
            columns[v] = vec_load(right + (lane * t->vecs + v) * VEC_LANES, VEC_LANES);
        FOR_UNROLLED(v, t->vecs)
            FOR_UNROLLED(r, t->rows)
                products[r][v] = tile_multiply_lane(columns[v], factors[r], lane, products[r][v]);
    }
}
#endif

#if TILE_PAIRED
/* Two steps, or four. Of a vector of columns, the products of rows r and r + 1 hold the first half in [r], as two rows
 * of two, and the second in [r + 1]. */
LW_INLINE void multiply_pairs(const tile *t, vec products[][TILE_VECS], const char *const *ends, int64_t offset,
                              const float *right, int steps)
{
    vec factors[2][TILE_MAX_ROWS / 2];
    FOR_UNROLLED(p, t->rows / 2) {
        const vec a = vec_load_bytes(ends[2 * p] + offset, steps * 4),
                  b = vec_load_bytes(ends[2 * p + 1] + offset, steps * 4);
        FOR_UNROLLED(half, steps / 2)
            factors[half][p] = tile_halves(a, b, half);
    }
    FOR_UNROLLED(half, steps / 2) {
        FOR_UNROLLED(i, 2 * t->vecs) {
            const vec columns = vec_load(right + (half * 2 * t->vecs + i) * VEC_LANES, VEC_LANES);
            FOR_UNROLLED(p, t->rows / 2)
                products[2 * p + i % 2][i / 2] = tile_dot(columns, factors[half][p], products[2 * p + i % 2][i / 2]);
        }
    }
}

LW_INLINE void unpair(const tile *t, vec products[][TILE_VECS])
{
    FOR_UNROLLED(p, t->rows / 2) {
        FOR_UNROLLED(v, t->vecs) {
            const vec a = products[2 * p][v], b = products[2 * p + 1][v];
            FOR_UNROLLED(half, 2)
                products[2 * p + half][v] = tile_halves(a, b, half);
        }
    }
}
#endif

/* One panel, whose first column is `column`. */
LW_INLINE void multiply_tile(const tile *t, tile_sum products[][TILE_VECS], int64_t step, const float *right,
                             int64_t depth, int64_t column)
{
    const int64_t width = t->vecs * VEC_LANES;
    FOR_UNROLLED(r, t->rows)
        FOR_UNROLLED(v, t->vecs)
            products[r][v] =
                (tile_sum)(TILE_OFFSET ? vec_load(t->start + column + v * VEC_LANES, VEC_LANES) : vec_zero());

    /* Offsets count up to 0 from the rows' ends, so one register is every row's index and the loop's test. */
    const char *ends[TILE_MAX_ROWS];
    FOR_UNROLLED(r, t->rows) {
        ends[r] = t->left[r] + depth * step * 4;
        LW_FORGET(ends[r]);
    }
    int64_t offset = -depth * step * 4;
#if TILE_PAIRED
    for (; offset <= -VEC_BYTES; offset += VEC_BYTES, right += VEC_LANES * width)
        multiply_pairs(t, products, ends, offset, right, 4);
    if (offset)
        multiply_pairs(t, products, ends, offset, right, 2);
    unpair(t, products);
#else
#ifdef TILE_BY_LANE
    for (; t->consecutive && offset <= -VEC_BYTES; offset += VEC_BYTES, right += VEC_LANES * width)
        multiply_lanes(t, products, ends, offset, right);
#else
    /* Unrolled late, by the compiler: copies made in the source get registers of their own, and some sums spill. */
#pragma GCC unroll 4
#endif
    for (int64_t k = 0; offset; offset += step * 4, right += width, k++) {
        if (t->ahead)
            lw_prefetch(t->ahead[k], t->ahead_bytes);
        multiply_step(t, products, ends, offset, right);
    }
#endif
}

LW_INLINE void add_row(float *sums, const tile_sum *products, int vecs)
{
    FOR_UNROLLED(v, vecs)
        vec_store(sums + v * VEC_LANES, add_to_sums((vec)products[v], vec_load(sums + v * VEC_LANES, VEC_LANES)),
                  VEC_LANES);
}

/* Whether a tile of the full height takes the next of `left` rows. Four and four beat six and two, since two rows wait
 * for their own sums. */
LW_INLINE bool takes_full_tile(int64_t left, int height)
{
    return left > lw_min(height - 1, 4) && !(height == 6 && left == 8);
}

/* Calls function(..., first row, tile rows) over `count` rows. The last tile is the smallest that holds what is left,
 * so it may have rows to spare. */
#define FOR_EACH_TILE(count, vecs, function, ...)                                           \
    do {                                                                                    \
        int64_t first_ = 0;                                                                 \
        for (; takes_full_tile((count)-first_, TILE_ROWS(vecs)); first_ += TILE_ROWS(vecs)) \
            function(__VA_ARGS__, first_, TILE_ROWS(vecs));                                 \
        for (; TILE_ROWS(vecs) > 3 && (count)-first_ > 2; first_ += 4)                      \
            function(__VA_ARGS__, first_, 4);                                               \
        if ((count) > first_)                                                               \
            function(__VA_ARGS__, first_, 2);                                               \
    } while (0)

/* Calls function(..., first column, end column, vecs) for the whole panels, and again for a narrower last one. */
#define FOR_EACH_PANEL_WIDTH(padded_columns, function, ...)                  \
    do {                                                                     \
        const int64_t whole_ = (padded_columns) / PANEL_LANES * PANEL_LANES; \
        if (whole_)                                                          \
            function(__VA_ARGS__, 0, whole_, TILE_VECS);                     \
        FOR_UNROLLED(v_, TILE_VECS - 1)                                      \
            if ((padded_columns)-whole_ == (v_ + 1) * VEC_LANES)             \
                function(__VA_ARGS__, whole_, padded_columns, v_ + 1);       \
    } while (0)

#endif
