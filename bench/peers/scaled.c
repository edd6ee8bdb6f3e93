/* Each workload at its usual size and at ten times that. Scans grow by copies, so their density stays real. */
#include "bridge.h"

#include <math.h>
#include <string.h>

#include "datasets.h"
#include "inputs/random.h"
#include "inputs/rig.h"
#include "support.h"

static const void *values(int64_t count, lw_dtype dtype)
{
    return random_values(&(rng){22}, count, dtype);
}

static void *repeat(const void *data, int64_t bytes, int copies)
{
    char *result = allocate(copies, bytes);
    for (int copy = 0; copy < copies; copy++)
        memcpy(result + copy * bytes, data, bytes);
    return result;
}

static job ger(int scale, lw_dtype dtype)
{
    const int64_t n = lround(1024 * sqrt(scale));
    return ger_job(values(n, dtype), n, n, true, dtype);
}

static graph scaled_graph(int scale)
{
    const graph usual = large_graph();
    return random_graph(usual.num_edges * scale, usual.num_nodes * scale);
}

static job softmax(graph edges, lw_dtype dtype)
{
    enum { HEADS = 8 };
    return softmax_job(edges, values(edges.num_edges * HEADS, dtype), HEADS, dtype);
}

static job softmax_unsorted(int scale, lw_dtype dtype)
{
    return softmax(scaled_graph(scale), dtype);
}

static job softmax_ptr(int scale, lw_dtype dtype)
{
    return softmax(sort_graph(scaled_graph(scale)), dtype);
}

static lw_group_points_args scaled_pillars(int scale)
{
    enum { PILLARS_APART = 1024 };
    const lw_group_points_args usual = pillar_points();
    int32_t *coors = repeat(usual.coors, usual.num_points * usual.ndim * (int64_t)sizeof *coors, scale);
    for (int64_t i = 0; i < usual.num_points * scale; i++)
        coors[i * usual.ndim] += (int32_t)(i / usual.num_points) * PILLARS_APART;
    return group_points_args(coors, usual.num_points * scale, usual.ndim);
}

static job scatter(int scale, lw_dtype dtype)
{
    enum { CHANNELS = 64 };
    const lw_group_points_args points = scaled_pillars(scale);
    return scatter_job(points, values(points.num_points * CHANNELS, dtype), CHANNELS, LW_REDUCE_MAX, false, dtype);
}

static job grouping(int scale, __attribute__((unused)) lw_dtype dtype)
{
    return grouping_job(scaled_pillars(scale));
}

static job voxelize(int scale, __attribute__((unused)) lw_dtype dtype)
{
    const scan usual = dense_scan();
    voxel_grid grid = surround_grid;
    const float metres_apart = grid.point_range[3] - grid.point_range[0];
    grid.point_range[3] += (float)(scale - 1) * metres_apart;
    float *points = repeat(usual.points, usual.num_points * usual.columns * (int64_t)sizeof *points, scale);
    for (int copy = 0; copy < scale; copy++)
        for (int64_t i = 0; i < usual.num_points; i++)
            points[(copy * usual.num_points + i) * usual.columns] += (float)copy * metres_apart;
    return voxelize_job((scan){points, usual.num_points * scale, usual.columns}, &grid, true);
}

static job aggregation(int scale, lw_dtype dtype)
{
    const int64_t bytes = sizeof(float[SPARSE4D_ANCHORS][POINTS_PER_ANCHOR][RIG_CAMERAS][2]);
    return aggregation_job(repeat(sparse4d_locations(), bytes, scale), (int64_t)SPARSE4D_ANCHORS * scale, dtype);
}

static const kernel_map *scaled_map(int scale)
{
    return build_map(repeat_sites(level_sites(1), scale), &submanifold_window);
}

static job map(int scale, __attribute__((unused)) lw_dtype dtype)
{
    return map_job(scaled_map(scale));
}

static job conv(int scale, lw_dtype dtype)
{
    return conv_job(scaled_map(scale), level_channels(1), level_channels(1), dtype);
}

static job im2col(int scale, lw_dtype dtype)
{
    return im2col_job(list_pairs(scaled_map(scale)), level_channels(1), dtype);
}

const bench_case scaled_cases[] = {
    {"ger/x1", ger, 1, 0},
    {"ger/x10", ger, 10, 0},
    {"graph_softmax/unsorted-x1", softmax_unsorted, 1, 0},
    {"graph_softmax/unsorted-x10", softmax_unsorted, 10, 0},
    {"graph_softmax/ptr-x1", softmax_ptr, 1, 0},
    {"graph_softmax/ptr-x10", softmax_ptr, 10, 0},
    {"dynamic_scatter/x1", scatter, 1, 0},
    {"dynamic_scatter/x10", scatter, 10, 0},
    {"group_points/x1", grouping, 1, 0},
    {"group_points/x10", grouping, 10, 0},
    {"voxelize/x1", voxelize, 1, 0},
    {"voxelize/x10", voxelize, 10, 0},
    {"deformable_aggregation/x1", aggregation, 1, 0},
    {"deformable_aggregation/x10", aggregation, 10, 0},
    {"conv_map/x1", map, 1, 0},
    {"conv_map/x10", map, 10, 0},
    {"sparse_conv/x1", conv, 1, 0},
    {"sparse_conv/x10", conv, 10, 0},
    {"subm_conv_grad_im2col/x1", im2col, 1, 0},
    {"subm_conv_grad_im2col/x10", im2col, 10, 0},
    {0},
};
