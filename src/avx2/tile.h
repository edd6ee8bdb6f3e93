/* The register tile of the convolution: 12 sums, 2 weights and an input take 15 of the 16 registers. A tile of one
 * vector needs 8 rows to cover the latency of two FMA pipes. */
#ifndef LW_AVX2_TILE_H
#define LW_AVX2_TILE_H

#define TILE_VECS 2
#define TILE_ROWS(vecs) ((vecs) == 1 ? 8 : 6)
#define TILE_MAX_ROWS 8

#endif
