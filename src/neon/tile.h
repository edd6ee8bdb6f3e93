/* The register tile of the convolution: 20 sums, 5 vectors of inputs and 4 of weights take 29 of the 32 registers. */
#ifndef LW_NEON_TILE_H
#define LW_NEON_TILE_H

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 8 : 5)
#define TILE_MAX_ROWS 8

#endif
