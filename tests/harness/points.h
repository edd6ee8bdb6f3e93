/* Grids and point clouds for the two voxelizers. */
#ifndef LANEWISE_HARNESS_POINTS_H
#define LANEWISE_HARNESS_POINTS_H

#include "harness.h"

/* A grid of about `cells` on each axis, whose sizes are no round numbers and whose range may end inside a cell. */
void random_grid(int64_t cells, float voxel_size[3], float point_range[6]);

/* Most points are inside the range; many are on the edge between two cells, where a reciprocal would move them. */
void *new_points(variant v, int64_t count, int64_t channels, int64_t stride, const float voxel_size[3],
                 const float point_range[6]);

/* `voxel_size` and `point_range` are members of `args`. */
void refuse_bad_grids(const test_operator *op, void *args, float voxel_size[3], float point_range[6]);

#endif
