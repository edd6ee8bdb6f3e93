/* The register tile of the convolution: 20 sums, 5 vectors of inputs and 4 of weights take 29 of the 32 registers. */
#ifndef LW_NEON_TILE_H
#define LW_NEON_TILE_H

#include "vec.h"

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 5)
#define TILE_MAX_ROWS 8
#define TILE_BY_LANE

#ifdef LW_BF16_DOT
#define TILE_INSTRUCTION "bfdot %0.4s, %1.8h, %2.2h"

LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return vbfdotq_f32(sum, vreinterpretq_bf16_f32(right), vreinterpretq_bf16_f32(left));
}
#else
#define TILE_INSTRUCTION "fmla %0.4s, %1.4s, %2.s"
#endif

/* Given the intrinsics, GCC moves sums between registers in mid-loop, where each move takes an FMA's slot, and Clang
 * spills them. The lane must be a literal. */
#define TILE_LANE(literal) \
    if (lane == (literal)) \
    __asm__(TILE_INSTRUCTION "[" #literal "]" : "+w"(sum) : "w"(right), "w"(left))

LW_INLINE vec tile_multiply_lane(vec right, vec left, int lane, vec sum)
{
    TILE_LANE(0);
    TILE_LANE(1);
    TILE_LANE(2);
    TILE_LANE(3);
    return sum;
}

#endif
