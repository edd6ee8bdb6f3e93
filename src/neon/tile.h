/* The register tile of the convolution: 20 sums, 5 vectors of inputs and 4 of weights take 29 of the 32 registers. */
#ifndef LW_NEON_TILE_H
#define LW_NEON_TILE_H

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 5)
#define TILE_MAX_ROWS 8
#define TILE_BY_LANE

#ifdef LW_BF16_DOT
#define TILE_LANE(lane) vbfdotq_laneq_f32(sum, vreinterpretq_bf16_f32(right), vreinterpretq_bf16_f32(left), lane)

LW_INLINE vec tile_dot(vec right, vec left, vec sum)
{
    return vbfdotq_f32(sum, vreinterpretq_bf16_f32(right), vreinterpretq_bf16_f32(left));
}
#else
#define TILE_LANE(lane) vfmaq_laneq_f32(sum, right, left, lane)
#endif

/* The intrinsics want a literal lane. */
LW_INLINE vec tile_multiply_lane(vec right, vec left, int lane, vec sum)
{
    return lane == 0 ? TILE_LANE(0) : lane == 1 ? TILE_LANE(1) : lane == 2 ? TILE_LANE(2) : TILE_LANE(3);
}

#endif
