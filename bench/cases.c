#include "cases.h"

#include "datasets.h"
#include "inputs/random.h"
#include "support.h"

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

static job softmax_hub(int heads, lw_dtype dtype)
{
    return softmax(hub_graph(), heads, dtype);
}

static job softmax_hub_ptr(int heads, lw_dtype dtype)
{
    return softmax(sort_graph(hub_graph()), heads, dtype);
}

static job softmax_tiny(int heads, lw_dtype dtype)
{
    return softmax(random_graph(8, 3), heads, dtype);
}

static job softmax_backward(int heads, lw_dtype dtype)
{
    return softmax_backward_job(softmax_unsorted(heads, dtype));
}

static job softmax_backward_ptr(int heads, lw_dtype dtype)
{
    return softmax_backward_job(softmax_ptr(heads, dtype));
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

static job scatter_crowded(int channels, lw_dtype dtype)
{
    const int64_t count = dense_scan().num_points;
    const lw_group_points_args points = group_points_args(allocate(count, sizeof(int32_t)), count, 1);
    return scatter_job(points, values(count * channels, dtype), channels, LW_REDUCE_MAX, true, dtype);
}

static job scatter_backward_max(int channels, lw_dtype dtype)
{
    return scatter_backward_job(scatter_mask(channels, dtype));
}

static job scatter_backward_mean(int channels, lw_dtype dtype)
{
    return scatter_backward_job(scatter_mean(channels, dtype));
}

static const kernel_map *level_map(int level)
{
    return build_map(level_sites(level), &submanifold_window);
}

static const kernel_map *strided_map(int level)
{
    return build_map(level_sites(level), &strided_window);
}

static const kernel_map *batch_map(int level)
{
    return build_map(repeat_sites(level_sites(level), 4), &submanifold_window);
}

static const kernel_map *shuffled_map(int level)
{
    return build_map(shuffle_sites(level_sites(level)), &submanifold_window);
}

static job im2col(int level, lw_dtype dtype)
{
    return im2col_job(list_pairs(level_map(level)), level_channels(level), dtype);
}

/* Small enough to stay in a last-level cache. */
static job im2col_kitti(int channels, lw_dtype dtype)
{
    return im2col_job(list_pairs(build_map(find_sites(kitti_scan(), &surround_grid), &submanifold_window)), channels,
                      dtype);
}

static job conv(int level, lw_dtype dtype)
{
    return conv_job(level_map(level), level_channels(level), level_channels(level), dtype);
}

static job conv_stem(int in_channels, lw_dtype dtype)
{
    return conv_job(level_map(0), in_channels, level_channels(0), dtype);
}

static job conv_odd(int level, lw_dtype dtype)
{
    return conv_job(level_map(level), 33, 47, dtype);
}

static job conv_strided(int level, lw_dtype dtype)
{
    return conv_job(strided_map(level), level_channels(level), level_channels(level + 1), dtype);
}

static job conv_batch(int level, lw_dtype dtype)
{
    return conv_job(batch_map(level), level_channels(level), level_channels(level), dtype);
}

static job conv_shuffled(int level, lw_dtype dtype)
{
    return conv_job(shuffled_map(level), level_channels(level), level_channels(level), dtype);
}

static job conv_backward(int level, lw_dtype dtype)
{
    return conv_backward_job(conv(level, dtype));
}

static job max_pool(int level, lw_dtype dtype)
{
    return max_pool_job(strided_map(level), level_channels(level), dtype);
}

static job to_dense(int channels, lw_dtype dtype)
{
    return to_dense_job(second_output_sites(), channels, dtype);
}

/* The makers below have no use for a parameter, a dtype or either. */
#define UNUSED __attribute__((unused))

static job aggregation(UNUSED int parameter, lw_dtype dtype)
{
    return aggregation_job(sparse4d_locations(), SPARSE4D_ANCHORS, dtype);
}

static job aggregation_backward(int parameter, lw_dtype dtype)
{
    return aggregation_backward_job(aggregation(parameter, dtype));
}

/* Many of the exponentials are subnormal or 0. */
static job softmax_wide(graph edges, int heads)
{
    float *scores = random_values(&(rng){21}, edges.num_edges * heads, LW_FLOAT32);
    for (int64_t i = 0; i < edges.num_edges * heads; i++)
        scores[i] *= 100;
    return softmax_job(edges, scores, heads, LW_FLOAT32);
}

static job softmax_wide_unsorted(int heads, UNUSED lw_dtype dtype)
{
    return softmax_wide(large_graph(), heads);
}

static job softmax_wide_ptr(int heads, UNUSED lw_dtype dtype)
{
    return softmax_wide(sort_graph(large_graph()), heads);
}

static job grouping(UNUSED int parameter, UNUSED lw_dtype dtype)
{
    return grouping_job(pillar_points());
}

enum { MEANS, PADDED };

static job voxelize_kitti(int output, UNUSED lw_dtype dtype)
{
    const voxel_grid grid = grid_of(&second_model);
    return voxelize_job(kitti_scan(), &grid, output == PADDED);
}

static job voxelize_nuscenes(int output, UNUSED lw_dtype dtype)
{
    const voxel_grid grid = grid_of(&centerpoint_model);
    return voxelize_job(nuscenes_scan(), &grid, output == PADDED);
}

static job voxelize_dense(int output, UNUSED lw_dtype dtype)
{
    return voxelize_job(dense_scan(), &surround_grid, output == PADDED);
}

static job voxelize_crowded(int output, UNUSED lw_dtype dtype)
{
    const voxel_grid one_voxel = {{400, 400, 400}, {-200, -200, -200, 200, 200, 200}, surround_grid.max_points};
    return voxelize_job(dense_scan(), &one_voxel, output == PADDED);
}

static job map_level(int level, UNUSED lw_dtype dtype)
{
    return map_job(level_map(level));
}

static job map_strided(int level, UNUSED lw_dtype dtype)
{
    return map_job(strided_map(level));
}

static job map_batch(int level, UNUSED lw_dtype dtype)
{
    return map_job(batch_map(level));
}

static job map_shuffled(int level, UNUSED lw_dtype dtype)
{
    return map_job(shuffled_map(level));
}

static job second(UNUSED int parameter, UNUSED lw_dtype dtype)
{
    return encoder_job(kitti_scan(), &second_model);
}

static job centerpoint(UNUSED int parameter, UNUSED lw_dtype dtype)
{
    return encoder_job(nuscenes_scan(), &centerpoint_model);
}

const bench_case bench_cases[] = {
    {"ger/tiny", ger, 4, WITH_PLAIN},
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
    {"graph_softmax/hub-unsorted", softmax_hub, 8, WITH_COPY},
    {"graph_softmax/hub-ptr", softmax_hub_ptr, 8, WITH_COPY},
    {"graph_softmax/wide-unsorted", softmax_wide_unsorted, 8, WITH_COPY},
    {"graph_softmax/wide-ptr", softmax_wide_ptr, 8, WITH_COPY},
    {"graph_softmax/tiny", softmax_tiny, 8, WITH_PLAIN},
    {"graph_softmax_backward/large-unsorted", softmax_backward, 8, WITH_COPY},
    {"graph_softmax_backward/large-ptr", softmax_backward_ptr, 8, WITH_COPY},
    {"dynamic_scatter/max-64", scatter_max, 64, WITH_PLAIN | WITH_READ | WITH_HALVES},
    {"dynamic_scatter/max-4", scatter_max, 4, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter/mask-64", scatter_mask, 64, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter/mean-64", scatter_mean, 64, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter/crowded-64", scatter_crowded, 64, WITH_PLAIN | WITH_READ},
    {"dynamic_scatter_backward/max-64", scatter_backward_max, 64, WITH_FILL},
    {"dynamic_scatter_backward/mean-64", scatter_backward_mean, 64, WITH_FILL},
    {"group_points/pillars", grouping, 0, 0},
    {"deformable_aggregation/sparse4d", aggregation, 0, WITH_PLAIN | WITH_READ | WITH_HALVES},
    {"deformable_aggregation_backward/sparse4d", aggregation_backward, 0, WITH_FILL},
    {"subm_conv_grad_im2col/level-1", im2col, 1, WITH_PLAIN | WITH_FILL | WITH_HALVES},
    {"subm_conv_grad_im2col/kitti", im2col_kitti, 16, WITH_PLAIN | WITH_FILL},
    {"voxelize/kitti", voxelize_kitti, PADDED, 0},
    {"voxelize/kitti-mean", voxelize_kitti, MEANS, 0},
    {"voxelize/nuscenes-mean", voxelize_nuscenes, MEANS, 0},
    {"voxelize/dense", voxelize_dense, PADDED, 0},
    {"voxelize/crowded", voxelize_crowded, MEANS, 0},
    {"conv_map/level-0", map_level, 0, 0},
    {"conv_map/level-1", map_level, 1, 0},
    {"conv_map/level-2", map_level, 2, 0},
    {"conv_map/level-3", map_level, 3, 0},
    {"conv_map/strided", map_strided, 0, 0},
    {"conv_map/level-1-batch-4", map_batch, 1, 0},
    {"conv_map/level-0-shuffled", map_shuffled, 0, 0},
    {"sparse_conv/level-0", conv, 0, WITH_PLAIN | WITH_HALVES},
    {"sparse_conv/level-1", conv, 1, WITH_PLAIN | WITH_HALVES},
    {"sparse_conv/level-2", conv, 2, WITH_PLAIN | WITH_HALVES},
    {"sparse_conv/level-3", conv, 3, WITH_PLAIN | WITH_HALVES},
    {"sparse_conv/4-to-16", conv_stem, 4, 0},
    {"sparse_conv/5-to-16", conv_stem, 5, 0},
    {"sparse_conv/33-to-47", conv_odd, 1, 0},
    {"sparse_conv/strided", conv_strided, 1, 0},
    {"sparse_conv/level-1-batch-4", conv_batch, 1, 0},
    {"sparse_conv/level-1-shuffled", conv_shuffled, 1, 0},
    {"sparse_conv_backward/level-0", conv_backward, 0, 0},
    {"sparse_conv_backward/level-1", conv_backward, 1, 0},
    {"sparse_conv_backward/level-2", conv_backward, 2, 0},
    {"sparse_conv_backward/level-3", conv_backward, 3, 0},
    {"sparse_max_pool/level-1", max_pool, 1, WITH_READ},
    {"to_dense/second", to_dense, 128, WITH_FILL},
    {"encoder/second", second, 0, 0},
    {"encoder/centerpoint", centerpoint, 0, 0},
    {0},
};
