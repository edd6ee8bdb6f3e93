#include "jobs.h"

#include <inttypes.h>

#include "support.h"

/* Each of these jobs runs once as it is made, to learn the sizes of its results. Its rate counts its input. */

static void run_voxelize(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_voxelize, context, (lw_voxelize_args *)args);
}

static void run_grouping(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_group_points, context, (lw_group_points_args *)args);
}

static void run_map(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_conv_map, context, (lw_conv_map_args *)args);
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
