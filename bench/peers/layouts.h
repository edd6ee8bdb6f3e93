/* Ways to place rows on a grid that a real scan never shows, and that a sort, a hash or a search may stumble on. */
#ifndef BENCH_PEERS_LAYOUTS_H
#define BENCH_PEERS_LAYOUTS_H

#include "inputs/voxels.h"

typedef struct layout {
    const char *name;
    int32_t sides[3]; /* cells that are used on (z, y, x); 0: as many as give each row its own */
    int32_t spacing;  /* between them; 0: the rows lie at random */
} layout;

/* The first COMPACT_LAYOUTS fill their grid, so that it fits a dense array. */
enum { COMPACT_LAYOUTS = 6, NUM_LAYOUTS = 10 };
extern const layout layouts[NUM_LAYOUTS];

/* In random order. */
sites lay_out_sites(const layout *places, int64_t count);

/* A point in the middle of each site, and the grid of unit voxels that holds them. */
scan points_at(sites active, voxel_grid *grid);

#endif
