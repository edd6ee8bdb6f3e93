#include "voxels.h"

#include <inttypes.h>
#include <string.h>

#include "random.h"
#include "support.h"

const voxel_grid surround_grid = {{0.1f, 0.1f, 0.15f}, {-76.8f, -76.8f, -2, 76.8f, 76.8f, 4}, 5};

const encoder_window submanifold_window = {.kind = LW_CONV_SUBMANIFOLD, .kernel_size = {3, 3, 3}};
const encoder_window strided_window = {LW_CONV_REGULAR, {3, 3, 3}, {2, 2, 2}, {1, 1, 1}};

voxel_grid grid_of(const encoder_model *model)
{
    voxel_grid grid = {.max_points = model->max_points};
    memcpy(grid.voxel_size, model->voxel_size, sizeof grid.voxel_size);
    memcpy(grid.point_range, model->point_range, sizeof grid.point_range);
    return grid;
}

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

lw_conv_map_export_args export_args(const kernel_map *map)
{
    return (lw_conv_map_export_args){
        .size = sizeof(lw_conv_map_export_args),
        .map = map->args.map,
        .map_bytes = map->args.map_bytes,
        .outidx_offset = allocate(map->info.num_pairs, sizeof(int32_t)),
        .valid_indices = allocate(map->info.num_pairs, sizeof(int32_t)),
    };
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

sites repeat_sites(sites active, int copies)
{
    int32_t(*rows)[SITE_COLUMNS] = allocate(active.count * copies, sizeof *rows);
    for (int64_t i = 0; i < active.count * copies; i++) {
        memcpy(rows[i], active.indices + i % active.count * SITE_COLUMNS, sizeof *rows);
        rows[i][0] = (int32_t)(i / active.count);
    }
    active.count *= copies;
    active.indices = *rows;
    active.means = NULL;
    active.last_batch = copies - 1;
    return active;
}

sites shuffle_sites(sites active)
{
    rng generator = {5};
    int32_t(*rows)[SITE_COLUMNS] = allocate(active.count, sizeof *rows);
    for (int64_t i = 0; i < active.count; i++) {
        const uint32_t place = random_below(&generator, (uint32_t)i + 1);
        memmove(rows[i], rows[place], sizeof *rows);
        memcpy(rows[place], active.indices + i * SITE_COLUMNS, sizeof *rows);
    }
    active.indices = *rows;
    active.means = NULL;
    return active;
}

const kernel_map *build_map(sites active, const encoder_window *window)
{
    kernel_map map = {encoder_geometry(window, active.shape, active.indices, active.count), {.size = sizeof map.info}};
    map.args.batch_size = active.last_batch + 1;
    require(lw_conv_map_size(&map.args, &map.args.map_bytes));
    map.args.map = allocate(map.args.map_bytes, 1);
    CALL_WITH_WORKSPACE(lw_conv_map, NULL, &map.args);
    require(lw_conv_map_get_info(map.args.map, map.args.map_bytes, &map.info));
    return duplicate(&map, sizeof map);
}

sites output_sites(const kernel_map *map)
{
    const lw_conv_map_info *info = &map->info;
    sites active = {.count = info->num_outputs, .indices = info->out_indices, .last_batch = info->batch_size - 1};
    memcpy(active.shape, info->out_shape, sizeof active.shape);
    return active;
}

neighbours list_pairs(const kernel_map *map)
{
    const lw_conv_map_info *info = &map->info;
    lw_conv_map_export_args lists = export_args(map);
    CALL_WITH_WORKSPACE(lw_conv_map_export, NULL, &lists);
    return (neighbours){info->num_outputs, info->num_pairs, info->taps, lists.outidx_offset, lists.valid_indices};
}

const char *describe_map(const kernel_map *map)
{
    const lw_conv_map_info *info = &map->info;
    const char *outputs = info->kind == LW_CONV_SUBMANIFOLD ? "" : format_text(" -> %" PRId64, info->num_outputs);
    return format_text("%" PRId64 "%s voxels, %" PRId64 " pairs", info->num_inputs, outputs, info->num_pairs);
}
