#include "jobs.h"

#include <inttypes.h>
#include <string.h>

#include "support.h"

/* The rate of each of these jobs counts its input. Some run once as they are made, to learn their results' sizes. */

static void run_voxelize(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_voxelize, context, (lw_voxelize_args *)args);
}

static void run_dynamic_voxelize(const lw_context *context, void *args)
{
    require(lw_dynamic_voxelize(context, args));
}

static void run_grouping(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_group_points, context, (lw_group_points_args *)args);
}

static void run_map(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_conv_map, context, (lw_conv_map_args *)args);
}

static void run_export(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_conv_map_export, context, (lw_conv_map_export_args *)args);
}

job voxelize_job(scan cloud, const voxel_grid *grid, bool padded)
{
    const int64_t bytes = cloud.num_points * cloud.columns * (int64_t)sizeof(float);
    lw_voxelize_args args = voxelize_args(cloud, grid);
    if (padded) {
        args.voxels = allocate(grid->max_points, bytes);
        args.means = NULL;
    }
    run_voxelize(NULL, &args);
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run_voxelize,
        .sizes = format_text("%" PRId64 " points, %" PRId64 " voxels", cloud.num_points, *args.num_voxels),
        .rate_bytes = bytes,
    };
}

job dynamic_voxelize_job(scan cloud, const voxel_grid *grid)
{
    lw_dynamic_voxelize_args args = {
        .size = sizeof args,
        .num_points = cloud.num_points,
        .channels = cloud.columns,
        .points = cloud.points,
        .coors = allocate(cloud.num_points * 3, sizeof(int32_t)),
    };
    memcpy(args.voxel_size, grid->voxel_size, sizeof args.voxel_size);
    memcpy(args.point_range, grid->point_range, sizeof args.point_range);
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run_dynamic_voxelize,
        .sizes = format_text("%" PRId64 " points", cloud.num_points),
        .output = args.coors,
        .output_bytes = cloud.num_points * 3 * (int64_t)sizeof(int32_t),
        .rate_bytes = cloud.num_points * cloud.columns * (int64_t)sizeof(float),
    };
}

job grouping_job(lw_group_points_args points)
{
    run_grouping(NULL, &points);
    return (job){
        .args = duplicate(&points, sizeof points),
        .run = run_grouping,
        .sizes = format_text("%" PRId64 " points, %" PRId64 " pillars", points.num_points, *points.num_voxels),
        .rate_bytes = points.num_points * points.ndim * (int64_t)sizeof(int32_t),
    };
}

job map_job(const kernel_map *map)
{
    return (job){
        .args = duplicate(&map->args, sizeof map->args),
        .run = run_map,
        .sizes = describe_map(map),
        .rate_bytes = map->info.num_inputs * SITE_COLUMNS * (int64_t)sizeof(int32_t),
    };
}

job map_export_job(const kernel_map *map)
{
    const lw_conv_map_export_args args = export_args(map);
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run_export,
        .sizes = describe_map(map),
        .rate_bytes = map->info.map_bytes,
    };
}
