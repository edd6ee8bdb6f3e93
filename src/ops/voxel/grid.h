/* The voxel grid, which both voxelizers share. */
#ifndef LW_OPS_VOXEL_GRID_H
#define LW_OPS_VOXEL_GRID_H

#include "core/driver.h"
#include "lanewise/voxelize.h"
#include "ops/voxel/table.h"

lw_status lw_make_grid(const lw_call *call, const float voxel_size[3], const float point_range[6], lw_grid *grid);

#endif
