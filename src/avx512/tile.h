/* The register tile of the convolution: 24 sums, 4 weights and an input take 29 of the 32 registers. Narrow tiles have
 * as many rows as there are integer registers for their pointers. */
#ifndef LW_AVX512_TILE_H
#define LW_AVX512_TILE_H

#include "vec.h"

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 6)
#define TILE_MAX_ROWS 8

#ifdef LW_BF16_DOT
LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)right, (__m512bh)left);
}
#endif

#endif
