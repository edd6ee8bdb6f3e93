/* Each operator on its usual input and on skewed ones, at any multiple of the usual size. Input 0 is the usual one.
 * Scans grow by copies, so their density stays real. */
#include "bridge.h"

#include <math.h>
#include <string.h>

#include "datasets.h"
#include "inputs/random.h"
#include "inputs/rig.h"
#include "layouts.h"
#include "support.h"

/* A layout has as many points as the dense scan, or as many sites as an encoder's stage. */
enum { LAYOUT_POINTS = 200000, LAYOUT_SITES = 20000, HEADS = 8, POINT_CHANNELS = 64, SITE_CHANNELS = 32 };

typedef struct request {
    int input, scale;
    const encoder_window *window;
} request;

static const void *values(int64_t count)
{
    return random_values(&(rng){22}, count, LW_FLOAT32);
}

static void *repeat(const void *data, int64_t bytes, int copies)
{
    char *result = allocate(copies, bytes);
    for (int copy = 0; copy < copies; copy++)
        memcpy(result + copy * bytes, data, bytes);
    return result;
}

static job ger(request r)
{
    const int64_t n = lround(1024 * sqrt(r.scale));
    return ger_job(values(n), n, n, true, LW_FLOAT32);
}

/* Graphs */

enum { UNSORTED, BY_PTR, HUB, HUB_BY_PTR, HUGE_IDS, NUM_GRAPHS };
static const char *const graph_names[NUM_GRAPHS] = {"unsorted", "by ptr", "hub", "hub by ptr", "huge ids"};

static job softmax(request r)
{
    const graph usual = large_graph();
    graph edges = random_graph(usual.num_edges * r.scale, usual.num_nodes * r.scale);
    int32_t *index = (int32_t *)edges.index;
    /* The first edge stays where it is, so the hub's index is not sorted. An odd factor keeps the huge ids distinct. */
    for (uint32_t edge = 1; r.input >= HUB && edge < edges.num_edges; edge++)
        index[edge] = r.input == HUGE_IDS ? (int32_t)(edge * 2654435761U & INT32_MAX) : 0;
    if (r.input == HUGE_IDS)
        edges.num_nodes = 0;
    if (r.input == BY_PTR || r.input == HUB_BY_PTR)
        edges = sort_graph(edges);
    return softmax_job(edges, values(edges.num_edges * HEADS), HEADS, LW_FLOAT32);
}

/* Points */

static sites laid_out(request r, int64_t usual_count)
{
    return lay_out_sites(&layouts[r.input - 1], usual_count * r.scale);
}

static scan scaled_scan(request r, voxel_grid *grid)
{
    if (r.input)
        return points_at(laid_out(r, LAYOUT_POINTS), grid);
    const scan usual = dense_scan();
    *grid = surround_grid;
    const float metres_apart = grid->point_range[3] - grid->point_range[0];
    grid->point_range[3] += (float)(r.scale - 1) * metres_apart;
    float *points = repeat(usual.points, usual.num_points * usual.columns * (int64_t)sizeof *points, r.scale);
    for (int copy = 0; copy < r.scale; copy++)
        for (int64_t i = 0; i < usual.num_points; i++)
            points[(copy * usual.num_points + i) * usual.columns] += (float)copy * metres_apart;
    return (scan){points, usual.num_points * r.scale, usual.columns};
}

static lw_group_points_args scaled_pillars(request r)
{
    enum { PILLARS_APART = 1024 };
    if (r.input) {
        const sites active = laid_out(r, LAYOUT_POINTS);
        return group_points_args(active.indices, active.count, SITE_COLUMNS);
    }
    const lw_group_points_args usual = pillar_points();
    int32_t *coors = repeat(usual.coors, usual.num_points * usual.ndim * (int64_t)sizeof *coors, r.scale);
    for (int64_t i = 0; i < usual.num_points * r.scale; i++)
        coors[i * usual.ndim] += (int32_t)(i / usual.num_points) * PILLARS_APART;
    return group_points_args(coors, usual.num_points * r.scale, usual.ndim);
}

static job voxelize(request r)
{
    voxel_grid grid;
    const scan cloud = scaled_scan(r, &grid);
    return voxelize_job(cloud, &grid, true);
}

static job dynamic_voxelize(request r)
{
    voxel_grid grid;
    const scan cloud = scaled_scan(r, &grid);
    return dynamic_voxelize_job(cloud, &grid);
}

static job grouping(request r)
{
    return grouping_job(scaled_pillars(r));
}

static job scatter(request r)
{
    const lw_group_points_args points = scaled_pillars(r);
    const void *feats = values(points.num_points * POINT_CHANNELS);
    return scatter_job(points, feats, POINT_CHANNELS, LW_REDUCE_MAX, true, LW_FLOAT32);
}

/* Cameras */

static const char *const camera_names[] = {"Sparse4D", "one pixel"};

static job aggregation(request r)
{
    const int64_t count = (int64_t)SPARSE4D_ANCHORS * POINTS_PER_ANCHOR * RIG_CAMERAS * 2;
    float *locations = repeat(sparse4d_locations(), count * (int64_t)sizeof *locations, r.scale);
    for (int64_t i = 0; r.input && i < count * r.scale; i++)
        locations[i] = 0.5f;
    return aggregation_job(locations, (int64_t)SPARSE4D_ANCHORS * r.scale, LW_FLOAT32);
}

/* Sites */

static const kernel_map *scaled_map(request r)
{
    return build_map(r.input ? laid_out(r, LAYOUT_SITES) : repeat_sites(level_sites(1), r.scale), r.window);
}

static job map(request r)
{
    return map_job(scaled_map(r));
}

static job map_export(request r)
{
    return map_export_job(scaled_map(r));
}

static job conv(request r)
{
    return conv_job(scaled_map(r), SITE_CHANNELS, SITE_CHANNELS, LW_FLOAT32);
}

static job pool(request r)
{
    return max_pool_job(scaled_map(r), SITE_CHANNELS, LW_FLOAT32);
}

static job im2col(request r)
{
    return im2col_job(list_pairs(scaled_map(r)), SITE_CHANNELS, LW_FLOAT32);
}

static job to_dense(request r)
{
    const sites active = r.input ? laid_out(r, LAYOUT_SITES) : repeat_sites(second_output_sites(), r.scale);
    return to_dense_job(active, SITE_CHANNELS, LW_FLOAT32);
}

/* The table */

static const encoder_window transposed_window = {LW_CONV_TRANSPOSED, {3, 3, 3}, {2, 2, 2}, {1, 1, 1}};

enum { ALL = 1 + NUM_LAYOUTS, COMPACT = 1 + COMPACT_LAYOUTS };

static const struct {
    const char *name;
    job (*make)(request r);
    job (*backward)(job forward);
    int num_inputs;
    const char *const *input_names; /* NULL: the scan, and then the layouts */
    const encoder_window *window;
} operators[] = {
    {"ger", ger, NULL, 1, (const char *const[]){"square"}, NULL},
    {"graph_softmax", softmax, softmax_backward_job, NUM_GRAPHS, graph_names, NULL},
    {"voxelize", voxelize, NULL, ALL, NULL, NULL},
    {"dynamic_voxelize", dynamic_voxelize, NULL, 1, NULL, NULL},
    {"group_points", grouping, NULL, ALL, NULL, NULL},
    {"dynamic_scatter", scatter, scatter_backward_job, 4, NULL, NULL}, /* past the block, no layout's groups differ */
    {"deformable_aggregation", aggregation, aggregation_backward_job, COUNT_OF(camera_names), camera_names, NULL},
    {"conv_map/submanifold", map, NULL, ALL, NULL, &submanifold_window},
    {"conv_map/strided", map, NULL, ALL, NULL, &strided_window},
    {"conv_map/transposed", map, NULL, ALL, NULL, &transposed_window},
    {"conv_map_export/strided", map_export, NULL, ALL, NULL, &strided_window},
    {"sparse_conv/submanifold", conv, conv_backward_job, ALL, NULL, &submanifold_window},
    {"sparse_conv/strided", conv, conv_backward_job, ALL, NULL, &strided_window},
    {"sparse_conv/transposed", conv, conv_backward_job, ALL, NULL, &transposed_window},
    {"sparse_max_pool/submanifold", pool, max_pool_backward_job, ALL, NULL, &submanifold_window},
    {"sparse_max_pool/strided", pool, max_pool_backward_job, ALL, NULL, &strided_window},
    {"sparse_max_pool/transposed", pool, max_pool_backward_job, ALL, NULL, &transposed_window},
    {"subm_conv_grad_im2col", im2col, NULL, ALL, NULL, &submanifold_window},
    {"to_dense", to_dense, to_dense_backward_job, COMPACT, NULL, NULL},
};

const char *scaled_operator_name(int op)
{
    return op < (int)COUNT_OF(operators) ? operators[op].name : NULL;
}

const char *scaled_input_name(int op, int input)
{
    if (input >= operators[op].num_inputs)
        return NULL;
    if (operators[op].input_names)
        return operators[op].input_names[input];
    return input ? layouts[input - 1].name : "scan";
}

const job *scaled_job(int op, int input, int scale)
{
    const job made = operators[op].make((request){input, scale, operators[op].window});
    return duplicate(&made, sizeof made);
}

const job *scaled_backward_job(int op, const job *forward)
{
    if (!operators[op].backward)
        return NULL;
    const job made = operators[op].backward(*forward);
    return duplicate(&made, sizeof made);
}
