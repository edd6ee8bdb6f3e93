/* What the library's own voxelizer, grouping and kernel map make of a scan. */
#ifndef SUPPORT_INPUTS_VOXELS_H
#define SUPPORT_INPUTS_VOXELS_H

#include <lanewise/lanewise.h>

#include "encoder/model.h"
#include "scan.h"

enum { SITE_COLUMNS = 4 };

typedef struct voxel_grid {
    float voxel_size[3];
    float point_range[6];
    int64_t max_points;
} voxel_grid;

/* Voxels of (0.1, 0.1, 0.15) metres, out to 76.8. */
extern const voxel_grid surround_grid;

voxel_grid grid_of(const encoder_model *model);

/* 3x3x3, the second with stride 2 and padding 1. */
extern const encoder_window submanifold_window, strided_window;

/* The active sites of a sparse tensor. */
typedef struct sites {
    int64_t count;
    int64_t shape[3];
    const int32_t *indices; /* [count, SITE_COLUMNS] as (batch, z, y, x) */
    const float *means;     /* [count, the scan's columns]; NULL once the rows have changed */
    int64_t last_batch;     /* the largest batch index */
} sites;

/* A map that has been built. */
typedef struct kernel_map {
    lw_conv_map_args args;
    lw_conv_map_info info;
} kernel_map;

/* The pairs of a layer, ascending by output row. */
typedef struct neighbours {
    int64_t num_voxels;
    int64_t num_pairs;
    int64_t taps;
    const int32_t *outidx_offset;
    const int32_t *valid_indices;
} neighbours;

/* These give arguments that are ready to run, with room for the results. */
lw_voxelize_args voxelize_args(scan cloud, const voxel_grid *grid);
lw_group_points_args group_points_args(const int32_t *coors, int64_t num_points, int64_t ndim);
lw_conv_map_export_args export_args(const kernel_map *map);

/* In order of first appearance. */
sites find_sites(scan cloud, const voxel_grid *grid);

/* The distinct sites after halving each coordinate, ascending. */
sites halve_sites(sites active);

/* A batch of that many copies of a batch of one. */
sites repeat_sites(sites active, int copies);
sites shuffle_sites(sites active);

const kernel_map *build_map(sites active, const encoder_window *window);
sites output_sites(const kernel_map *map);
neighbours list_pairs(const kernel_map *map);
const char *describe_map(const kernel_map *map);

#endif
