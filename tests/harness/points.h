/* Grids and point clouds for the two voxelizers. */
#ifndef LANEWISE_HARNESS_POINTS_H
#define LANEWISE_HARNESS_POINTS_H

#include "harness.h"

/* Sets two members of the call, which the other functions then read. A test's grid has about `cells` on each axis, or
 * with 0 up to a million; its sizes are no round numbers, and its range may end inside a cell. */
void draw_grid(int64_t cells, float voxel_size[3], float point_range[6]);

/* Most points are inside the range; many are on the edge between two cells, where a reciprocal would move them. */
double point_value(int64_t row, int64_t col);

void grid_rules(void);
void refuse_bad_grids(void);

#endif
