/* The register-tiled product under the convolution and its weight gradient:
 *     sums[r][:] += the sum over k of left[r][k * step] * right[k][:].
 * The left rows and the sums are reached through pointers, so they can be anywhere. The right side is in panels:
 * [columns / PANEL_LANES][depth][PANEL_LANES], with the columns padded to whole vectors and the last panel narrower.
 *
 * A tile starts from zero and is added to the sums at its end, row by row. So two rows may share their sums, and a
 * result does not depend on which rows happened to share a tile. */
#ifndef LW_KERNELS_MULTIPLY_H
#define LW_KERNELS_MULTIPLY_H

#include "kernels/template.h"
#include "tile.h"

enum { PANEL_LANES = TILE_VECS * VEC_LANES };

typedef struct tile {
    const float *left[TILE_MAX_ROWS];
    float *sums[TILE_MAX_ROWS];
    int rows, vecs; /* constants */
} tile;

LW_INLINE int64_t padded_lanes(int64_t columns)
{
    return lw_round_up(columns, VEC_LANES);
}

LW_INLINE void multiply_step(const tile *t, vec products[][TILE_VECS], int64_t offset, const float *right)
{
    vec columns[TILE_VECS];
    FOR_UNROLLED(v, t->vecs)
        columns[v] = vec_load(right + v * VEC_LANES, VEC_LANES);
    FOR_UNROLLED(r, t->rows) {
        const vec factor = vec_set(t->left[r][offset]);
        FOR_UNROLLED(v, t->vecs)
            products[r][v] = vec_fma(columns[v], factor, products[r][v]);
    }
}

/* One panel, whose first column is `column`. */
LW_INLINE void multiply_tile(const tile *t, int64_t step, const float *right, int64_t depth, int64_t column)
{
    const int64_t width = t->vecs * VEC_LANES;
    vec products[TILE_MAX_ROWS][TILE_VECS];
    FOR_UNROLLED(r, t->rows)
        FOR_UNROLLED(v, t->vecs)
            products[r][v] = vec_zero();

            /* Unrolled late, by the compiler: copies made in the source get registers of their own, and some sums
             * spill. */
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; k++)
        multiply_step(t, products, k * step, right + k * width);

    FOR_UNROLLED(r, t->rows) {
        FOR_UNROLLED(v, t->vecs) {
            float *sums = t->sums[r] + column + v * VEC_LANES;
            vec_store(sums, vec_add(products[r][v], vec_load(sums, VEC_LANES)), VEC_LANES);
        }
    }
}

/* Calls function(..., first row, rows present, tile rows) over `count` rows. The last tile is the smallest that holds
 * what is left; the function points its spare rows at a row of sums that nobody reads. */
#define FOR_EACH_TILE(count, vecs, function, ...)                                            \
    do {                                                                                     \
        int64_t first_ = 0;                                                                  \
        for (; first_ + TILE_ROWS(vecs) <= (count); first_ += TILE_ROWS(vecs))               \
            function(__VA_ARGS__, first_, TILE_ROWS(vecs), TILE_ROWS(vecs));                 \
        const int left_ = (int)((count)-first_);                                             \
        if (left_ > 4)                                                                       \
            function(__VA_ARGS__, first_, left_, TILE_ROWS(vecs));                           \
        else if (left_ > 2)                                                                  \
            function(__VA_ARGS__, first_, left_, TILE_ROWS(vecs) < 4 ? TILE_ROWS(vecs) : 4); \
        else if (left_ > 0)                                                                  \
            function(__VA_ARGS__, first_, left_, 2);                                         \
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
