/* The register tile of the convolution. Without FMA a product needs a register too, and a broadcast needs a shuffle, so
 * the tile is wide rather than tall: 12 sums in 16 registers. */
#ifndef LW_GENERIC_TILE_H
#define LW_GENERIC_TILE_H

#define TILE_VECS 4
#define TILE_ROWS(vecs) ((vecs) <= 2 ? 4 : 3)
#define TILE_MAX_ROWS 4

#endif
