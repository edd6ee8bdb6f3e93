/* The register tile of the convolution: 20 sums, 5 vectors of inputs and 4 of weights take 29 of the 32 registers. The
 * matrix instructions take rows in pairs. */
#ifndef LW_NEON_TILE_H
#define LW_NEON_TILE_H

#include "vec.h"

#define TILE_VECS 4
#define TILE_MAX_ROWS 8

#if defined(LW_I8MM) || defined(LW_SDOT)
#define TILE_PART int8_t
#elif defined(LW_BF16_MMLA) || defined(LW_BF16_DOT)
#define TILE_PART uint16_t
#endif

/* Given the intrinsics, GCC moves sums between registers in mid-loop, where each move takes a product's slot, and Clang
 * spills them. */
#define TILE_ASM(instruction) __asm__(instruction : "+w"(sum) : "w"(right), "w"(left))

#if defined(LW_I8MM) || defined(LW_BF16_MMLA)
#define TILE_PAIRED 1
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 6)

LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
#ifdef LW_I8MM
    TILE_ASM("smmla %0.4s, %2.16b, %1.16b");
#else
    TILE_ASM("bfmmla %0.4s, %2.8h, %1.8h");
#endif
    return sum;
}

/* The first or the second halves of two vectors. */
LW_INLINE vec tile_halves(vec a, vec b, int half)
{
    const float64x2_t x = vreinterpretq_f64_f32(a), y = vreinterpretq_f64_f32(b);
    return vreinterpretq_f32_f64(half ? vzip2q_f64(x, y) : vzip1q_f64(x, y));
}
#else
#define TILE_BY_LANE
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 5)

#if defined(LW_SDOT)
#define TILE_INSTRUCTION "sdot %0.4s, %1.16b, %2.4b"
#elif defined(LW_BF16_DOT)
#define TILE_INSTRUCTION "bfdot %0.4s, %1.8h, %2.2h"
#else
#define TILE_INSTRUCTION "fmla %0.4s, %1.4s, %2.s"
#endif

/* The lane must be a literal. */
#define TILE_LANE(literal) \
    if (lane == (literal)) \
    TILE_ASM(TILE_INSTRUCTION "[" #literal "]")

LW_INLINE vec tile_multiply_lane(vec right, vec left, int lane, vec sum)
{
    TILE_LANE(0);
    TILE_LANE(1);
    TILE_LANE(2);
    TILE_LANE(3);
    return sum;
}

#ifdef TILE_PART
LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return tile_multiply_lane(right, left, 0, sum);
}
#endif
#endif

#endif
