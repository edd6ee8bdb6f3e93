/* What the library's own voxelizer, grouping and kernel map make of a scan. */
#ifndef BENCH_INPUTS_VOXELS_H
#define BENCH_INPUTS_VOXELS_H

#include <lanewise/lanewise.h>

#include "scan.h"

enum { SITE_COLUMNS = 4, KERNEL_TAPS = 27 };

typedef struct voxel_grid {
    float voxel_size[3];
    float point_range[6];
    int64_t max_points;
} voxel_grid;

/* Voxels of (0.1, 0.1, 0.15) metres, out to 76.8. */
extern const voxel_grid surround_grid;

/* The active sites of a sparse tensor with a batch of one. */
typedef struct sites {
    int64_t count;
    int64_t shape[3];
    const int32_t *indices; /* [count, SITE_COLUMNS] as (0, z, y, x) */
    const float *means;     /* [count, the scan's columns]; NULL once halved */
} sites;

/* The pairs of a 3x3x3 submanifold layer, ascending by output row. */
typedef struct neighbours {
    int64_t num_voxels;
    int64_t num_pairs;
    const int32_t *outidx_offset;
    const int32_t *valid_indices;
} neighbours;

/* These three give arguments that are ready to run, with room for the results. */
lw_voxelize_args voxelize_args(scan cloud, const voxel_grid *grid);
lw_group_points_args group_points_args(const int32_t *coors, int64_t num_points, int64_t ndim);
lw_conv_map_args submanifold_map_args(sites active);

/* In order of first appearance. */
sites find_sites(scan cloud, const voxel_grid *grid);

/* The distinct sites after halving each coordinate, ascending. */
sites halve_sites(sites active);

neighbours find_neighbours(sites active);

#endif
