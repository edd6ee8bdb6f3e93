/* The register tile of the convolution: 24 sums, 4 weights and an input take 29 of the 32 registers. Narrow tiles have
 * as many rows as there are integer registers for their pointers. */
#ifndef LW_AVX512_TILE_H
#define LW_AVX512_TILE_H

#include "vec.h"

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 6)
#define TILE_MAX_ROWS 8

#ifdef LW_ELEM_I8
/* In any other type, GCC copies and spills the sums in mid-loop. */
typedef int32_t tile_sum __attribute__((vector_size(VEC_BYTES)));
#define TILE_SUM
#endif

#if defined(LW_VNNI)
#define TILE_PART int8_t
#define TILE_OFFSET 1

LW_INLINE tile_sum tile_dot(vec right, vec left, tile_sum sum)
{
    return (tile_sum)_mm512_dpbusd_epi32((__m512i)sum, as_int(left), as_int(right));
}
#elif defined(LW_ELEM_I8)
/* The instruction for bytes would saturate. */
#define TILE_PART int16_t

LW_INLINE tile_sum tile_dot(vec right, vec left, tile_sum sum)
{
    return sum + (tile_sum)_mm512_madd_epi16(as_int(right), as_int(left));
}
#elif defined(LW_BF16_DOT)
#define TILE_PART uint16_t

LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)right, (__m512bh)left);
}
#endif

#endif
