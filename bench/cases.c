#include "cases.h"

#include "datasets.h"
#include "inputs/random.h"

static const void *values(int64_t count, lw_dtype dtype)
{
    return random_values(&(rng){20}, count, dtype);
}

static job ger(int n, lw_dtype dtype)
{
    return ger_job(values(n, dtype), n, n, true, dtype);
}

static job softmax(graph edges, int heads, lw_dtype dtype)
{
    return softmax_job(edges, values(edges.num_edges * heads, dtype), heads, dtype);
}

static job softmax_unsorted(int heads, lw_dtype dtype)
{
    return softmax(large_graph(), heads, dtype);
}

static job softmax_sorted(int heads, lw_dtype dtype)
{
    graph edges = sort_graph(large_graph());
    edges.ptr = NULL;
    return softmax(edges, heads, dtype);
}

static job softmax_ptr(int heads, lw_dtype dtype)
{
    return softmax(sort_graph(large_graph()), heads, dtype);
}

static job softmax_pubmed(int heads, lw_dtype dtype)
{
    return softmax(pubmed_graph(), heads, dtype);
}

static job softmax_pubmed_ptr(int heads, lw_dtype dtype)
{
    return softmax(sort_graph(pubmed_graph()), heads, dtype);
}

static job scatter(int channels, lw_reduce reduce, bool with_mask, lw_dtype dtype)
{
    const lw_group_points_args points = pillar_points();
    return scatter_job(points, values(points.num_points * channels, dtype), channels, reduce, with_mask, dtype);
}

static job scatter_max(int channels, lw_dtype dtype)
{
    return scatter(channels, LW_REDUCE_MAX, false, dtype);
}

static job scatter_mask(int channels, lw_dtype dtype)
{
    return scatter(channels, LW_REDUCE_MAX, true, dtype);
}

static job scatter_mean(int channels, lw_dtype dtype)
{
    return scatter(channels, LW_REDUCE_MEAN, false, dtype);
}

static job im2col(int level, lw_dtype dtype)
{
    return im2col_job(find_neighbours(level_sites(level)), level_channels(level), dtype);
}

/* The makers below have no use for a parameter, a dtype or either. */
#define UNUSED __attribute__((unused))

static job aggregation(UNUSED int parameter, lw_dtype dtype)
{
    return aggregation_job(sparse4d_locations(), SPARSE4D_ANCHORS, dtype);
}

static job grouping(UNUSED int parameter, UNUSED lw_dtype dtype)
{
    return grouping_job(pillar_points());
}

enum { MEANS, PADDED };

static job voxelize_kitti(int output, UNUSED lw_dtype dtype)
{
    return voxelize_job(kitti_scan(), &second_grid, output == PADDED);
}

static job voxelize_nuscenes(int output, UNUSED lw_dtype dtype)
{
    return voxelize_job(nuscenes_scan(), &centerpoint_grid, output == PADDED);
}

static job voxelize_dense(int output, UNUSED lw_dtype dtype)
{
    return voxelize_job(dense_scan(), &surround_grid, output == PADDED);
}

static job submanifold_map(int level, UNUSED lw_dtype dtype)
{
    return submanifold_map_job(level_sites(level));
}

const bench_case bench_cases[] = {
    {"ger/64", ger, 64, WITH_PLAIN | WITH_COPY},
    {"ger/256", ger, 256, WITH_PLAIN | WITH_COPY},
    {"ger/1024", ger, 1024, WITH_PLAIN | WITH_COPY | WITH_HALVES},
    {"ger/4096", ger, 4096, WITH_PLAIN | WITH_COPY},
    {"graph_softmax/large-unsorted", softmax_unsorted, 8, WITH_PLAIN | WITH_COPY | WITH_HALVES},
    {"graph_softmax/large-sorted", softmax_sorted, 8, WITH_PLAIN | WITH_COPY},
    {"graph_softmax/large-ptr", softmax_ptr, 8, WITH_PLAIN | WITH_COPY | WITH_HALVES},
    {"graph_softmax/pubmed-1", softmax_pubmed, 1, WITH_PLAIN | WITH_COPY},
    {"graph_softmax/pubmed-8", softmax_pubmed, 8, WITH_PLAIN | WITH_COPY},
    {"graph_softmax/pubmed-ptr-1", softmax_pubmed_ptr, 1, WITH_PLAIN | WITH_COPY},
    {"graph_softmax/pubmed-ptr-8", softmax_pubmed_ptr, 8, WITH_PLAIN | WITH_COPY},
    {"dynamic_scatter/max-64", scatter_max, 64, WITH_PLAIN | WITH_READ | WITH_HALVES},
    {"dynamic_scatter/max-4", scatter_max, 4, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter/mask-64", scatter_mask, 64, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter/mean-64", scatter_mean, 64, WITH_PLAIN | WITH_READ},
    {"group_points/pillars", grouping, 0, 0},
    {"deformable_aggregation/sparse4d", aggregation, 0, WITH_PLAIN | WITH_READ | WITH_HALVES},
    {"subm_conv_grad_im2col/level-1", im2col, 1, WITH_PLAIN | WITH_FILL | WITH_HALVES},
    {"voxelize/kitti", voxelize_kitti, PADDED, 0},
    {"voxelize/kitti-mean", voxelize_kitti, MEANS, 0},
    {"voxelize/nuscenes-mean", voxelize_nuscenes, MEANS, 0},
    {"voxelize/dense", voxelize_dense, PADDED, 0},
    {"conv_map/level-0", submanifold_map, 0, 0},
    {"conv_map/level-1", submanifold_map, 1, 0},
    {"conv_map/level-2", submanifold_map, 2, 0},
    {"conv_map/level-3", submanifold_map, 3, 0},
    {0},
};
