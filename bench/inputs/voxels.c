#include "voxels.h"

#include <string.h>

#include "support.h"

const voxel_grid surround_grid = {{0.1f, 0.1f, 0.15f}, {-76.8f, -76.8f, -2, 76.8f, 76.8f, 4}, 5};

lw_voxelize_args voxelize_args(scan cloud, const voxel_grid *grid)
{
    int32_t *indices = allocate(cloud.num_points * SITE_COLUMNS, sizeof *indices);
    lw_voxelize_args args = {
        .size = sizeof args,
        .num_points = cloud.num_points,
        .channels = cloud.columns,
        .max_points = grid->max_points,
        .max_voxels = cloud.num_points,
        .points = cloud.points,
        .means = allocate(cloud.num_points * cloud.columns, sizeof(float)),
        .coors = indices + 1, /* past the batch column */
        .coors_stride = SITE_COLUMNS,
        .counts = allocate(cloud.num_points, sizeof(int32_t)),
        .num_voxels = allocate(1, sizeof(int64_t)),
    };
    memcpy(args.voxel_size, grid->voxel_size, sizeof args.voxel_size);
    memcpy(args.point_range, grid->point_range, sizeof args.point_range);
    return args;
}

lw_group_points_args group_points_args(const int32_t *coors, int64_t num_points, int64_t ndim)
{
    return (lw_group_points_args){
        .size = sizeof(lw_group_points_args),
        .num_points = num_points,
        .ndim = ndim,
        .coors = coors,
        .prefix_sum = allocate(num_points, sizeof(int32_t)),
        .argsort = allocate(num_points, sizeof(int32_t)),
        .voxel_coors = allocate(num_points * ndim, sizeof(int32_t)),
        .num_voxels = allocate(1, sizeof(int64_t)),
    };
}

lw_conv_map_args submanifold_map_args(sites active)
{
    lw_conv_map_args args = {
        .size = sizeof args,
        .num_inputs = active.count,
        .ndim = 3,
        .batch_size = 1,
        .spatial_shape = {active.shape[0], active.shape[1], active.shape[2]},
        .kernel_size = {3, 3, 3},
        .indices = active.indices,
    };
    require(lw_conv_map_size(&args, &args.map_bytes));
    args.map = allocate(args.map_bytes, 1);
    return args;
}

sites find_sites(scan cloud, const voxel_grid *grid)
{
    lw_voxelize_args args = voxelize_args(cloud, grid);
    CALL_WITH_WORKSPACE(lw_voxelize, NULL, &args);
    sites active = {.count = *args.num_voxels, .indices = args.coors - 1, .means = args.means};
    require(lw_voxel_grid_shape(grid->voxel_size, grid->point_range, active.shape));
    return active;
}

sites halve_sites(sites active)
{
    int32_t *halved = allocate(active.count * SITE_COLUMNS, sizeof *halved);
    for (int64_t i = 0; i < active.count * SITE_COLUMNS; i++)
        halved[i] = active.indices[i] / 2;
    lw_group_points_args args = group_points_args(halved, active.count, SITE_COLUMNS);
    CALL_WITH_WORKSPACE(lw_group_points, NULL, &args);

    sites coarse = {.count = *args.num_voxels, .indices = args.voxel_coors};
    for (int axis = 0; axis < 3; axis++)
        coarse.shape[axis] = (active.shape[axis] + 1) / 2;
    return coarse;
}

neighbours find_neighbours(sites active)
{
    lw_conv_map_args map = submanifold_map_args(active);
    CALL_WITH_WORKSPACE(lw_conv_map, NULL, &map);
    lw_conv_map_info info = {.size = sizeof info};
    require(lw_conv_map_get_info(map.map, map.map_bytes, &info));

    lw_conv_map_export_args lists = {
        .size = sizeof lists,
        .map = map.map,
        .map_bytes = map.map_bytes,
        .outidx_offset = allocate(info.num_pairs, sizeof(int32_t)),
        .valid_indices = allocate(info.num_pairs, sizeof(int32_t)),
    };
    CALL_WITH_WORKSPACE(lw_conv_map_export, NULL, &lists);
    return (neighbours){active.count, info.num_pairs, lists.outidx_offset, lists.valid_indices};
}
