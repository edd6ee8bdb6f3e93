/* The register tile of the convolution: 12 sums, 2 weights and an input take 15 of the 16 registers. A tile of one
 * vector needs 8 rows to cover the latency of two FMA pipes. */
#ifndef LW_AVX2_TILE_H
#define LW_AVX2_TILE_H

#include "vec.h"

#define TILE_VECS 2
#define TILE_ROWS(vecs) ((vecs) == 1 ? 8 : 6)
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
    return (tile_sum)_mm256_dpbusd_avx_epi32((__m256i)sum, as_int(left), as_int(right));
}
#elif defined(LW_ELEM_I8)
/* The instruction for bytes would saturate. */
#define TILE_PART int16_t

LW_INLINE tile_sum tile_dot(vec right, vec left, tile_sum sum)
{
    return sum + (tile_sum)_mm256_madd_epi16(as_int(right), as_int(left));
}
#endif

#endif
