/* The register tile of the convolution. Without FMA each product needs a register too, so 16 hold only 8 sums. */
#ifndef LW_GENERIC_TILE_H
#define LW_GENERIC_TILE_H

#define TILE_VECS 2
#define TILE_ROWS(vecs) 4
#define TILE_MAX_ROWS 4

#endif
