/* Both sides of a product are 32-bit words, whose parts are channels that lie next to each other. The variant's tile.h
 * says what a part is, and multiplies two vectors of words:
 *
 *   TILE_PART    the type of a part, with tile_dot(). Without it a word is one fp32. That serves int8 too, since the
 *                sum of 512 products is exact.
 *   TILE_SUM     tile_dot() keeps its sums in a `tile_sum`, and not in a `vec`.
 *   TILE_PAIRED  the instruction takes two rows and two columns of two words each; see multiply_pairs().
 *   TILE_OFFSET  it takes features unsigned, so they are staged with 128 added. After a tap's panels comes a row of
 *                what cancels that, with which the sums start. */
#ifndef LW_OPS_CONV_KERNELS_WORD_H
#define LW_OPS_CONV_KERNELS_WORD_H

#include "ops/conv/table.h"
#include "tile.h"
#include "vector/template.h"

enum { PANEL_LANES = TILE_VECS * VEC_LANES };

#ifdef TILE_PART
typedef TILE_PART part;
#else
typedef float part;

LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return vec_fma(right, left, sum);
}
#endif

#ifndef TILE_SUM
typedef vec tile_sum;
#endif
#ifndef TILE_PAIRED
#define TILE_PAIRED 0
#endif
#ifndef TILE_OFFSET
#define TILE_OFFSET 0
#endif

LW_INLINE vec add_to_sums(vec products, vec sums)
{
#if !defined(LW_ELEM_I8)
    return vec_add(products, sums);
#elif defined(TILE_PART)
    return vec_int_add(products, sums);
#else
    return vec_int_add(vec_to_int(products), sums);
#endif
}

#endif
