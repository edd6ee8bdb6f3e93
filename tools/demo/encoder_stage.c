/* An encoder as a row of the table. The plain loop and the reference walk its layers over maps that are built here. */
#include "stages.h"

#include <math.h>
#include <string.h>

#include "reference/internal.h"
#include "support.h"

/* The plain loop and the reference take about a second for each GFLOP, and far longer under an emulator. */
enum { CROP_VOXELS = 300 };
static const float crop_metres = 6.4f;

typedef struct unrolled {
    job library;
    job layers[ENCODER_MAX_LAYERS];
    const kernel_map *maps[ENCODER_MAX_LAYERS];
    int num_layers;
    int64_t channels; /* of the last layer */
    sites active;     /* likewise */
} unrolled;

/* Where element i of the last layer's output lies in the dense map. */
static int64_t dense_offset(const unrolled *net, int64_t i)
{
    const int32_t *site = net->active.indices + i / net->channels * SITE_COLUMNS;
    int64_t offset = i % net->channels;
    for (int axis = 0; axis < 3; axis++)
        offset = offset * net->active.shape[axis] + site[1 + axis];
    return offset;
}

static void run(const lw_context *context, void *data)
{
    const unrolled *net = data;
    net->library.run(context, net->library.args);
}

static void run_plain(const void *data)
{
    const unrolled *net = data;
    for (int i = 0; i < net->num_layers; i++)
        net->layers[i].run_plain(net->layers[i].args);
    const float *rows = net->layers[net->num_layers - 1].output;
    float *dense = memset(net->library.output, 0, net->library.output_bytes);
    for (int64_t i = 0; i < net->active.count * net->channels; i++)
        dense[dense_offset(net, i)] = rows[i];
}

static void unroll(unrolled *net, scan cloud, const encoder_model *model)
{
    const encoder_parameters *parameters = net->library.args;
    const voxel_grid grid = grid_of(model);
    net->active = find_sites(cloud, &grid);
    net->active.count = net->active.count < model->max_voxels ? net->active.count : model->max_voxels;
    require(encoder_input_shape(model, net->active.shape));

    const void *inputs[ENCODER_MAX_LAYERS + 1] = {net->active.means};
    for (int i = 0; model->layers[i].window; i++) {
        const encoder_layer *layer = &model->layers[i];
        const lw_sparse_conv_args args = {
            .in_channels = encoder_in_channels(model, i),
            .out_channels = layer->channels,
            .features = inputs[i],
            .weight = parameters[i].weight,
            .scale = parameters[i].scale,
            .bias = parameters[i].bias,
            .residual = layer->residual && i > 0 ? inputs[i - 1] : NULL,
            .relu = 1,
        };
        net->maps[i] = build_map(net->active, layer->window);
        net->layers[i] = conv_layer_job(net->maps[i], args);
        inputs[i + 1] = net->layers[i].output;
        net->active = output_sites(net->maps[i]);
        net->channels = layer->channels;
        net->num_layers++;
    }
}

/* Each layer's result is rounded to fp32 for the next. Errors pass from layer to layer, so the tolerance is that of
 * the last one, once for each. */
static ref_array run_reference(const unrolled *net)
{
    ref_array rows = {0};
    for (int i = 0; i < net->num_layers; i++) {
        ref_free(&rows);
        rows = ref_sparse_conv(&net->maps[i]->args, net->layers[i].args);
        for (int64_t j = 0; j < rows.rows * rows.cols; j++)
            ref_store(net->layers[i].output, LW_FLOAT32, j, rows.value[j]);
    }
    const int64_t *shape = net->active.shape;
    ref_array dense = ref_inexact(net->channels * shape[0], shape[1] * shape[2], LW_FLOAT32);
    for (int64_t i = 0; i < rows.rows * rows.cols; i++)
        ref_set(&dense, dense_offset(net, i), rows.value[i], net->num_layers * rows.bound[i]);
    ref_free(&rows);
    return dense;
}

/* Points get the model's columns, of which any that the scan lacks are 0. */
static scan with_columns(scan cloud, int64_t columns)
{
    float *points = allocate(cloud.num_points * columns, sizeof *points);
    const int64_t kept = cloud.columns < columns ? cloud.columns : columns;
    for (int64_t i = 0; i < cloud.num_points; i++)
        memcpy(points + i * columns, cloud.points + i * cloud.columns, kept * sizeof *points);
    return (scan){points, cloud.num_points, columns};
}

stage cropped_encoder(const char *name, const encoder_model *whole, scan cloud, const float centre[3])
{
    encoder_model model = *whole;
    model.max_voxels = CROP_VOXELS;
    for (int axis = 0; axis < 3; axis++) {
        const float extent = axis < 2 ? crop_metres : whole->point_range[5] - whole->point_range[2];
        model.point_range[axis] = roundf(centre[axis]) - extent / 2;
        model.point_range[3 + axis] = model.point_range[axis] + extent;
    }
    cloud = with_columns(cloud, model.columns);

    unrolled *net = allocate(1, sizeof *net);
    net->library = encoder_job(cloud, &model);
    unroll(net, cloud, &model);
    job work = with_call(net->library, run, net);
    work.run_plain = run_plain;
    return (stage){name, "points to the dense map, on a crop of the scan; plain C is given its voxels and maps", work,
                   .expected = run_reference(net)};
}
