#include "encoder.h"

#include <stdlib.h>
#include <string.h>

#define TRY(call)                         \
    do {                                  \
        const lw_status outcome = (call); \
        if (outcome != LW_OK)             \
            return outcome;               \
    } while (0)

enum { CACHE_LINE_BYTES = 64, INDEX_COLUMNS = 4 };

typedef struct buffer {
    void *block, *data; /* as allocated, and from its first whole cache line */
    int64_t bytes;
} buffer;

/* A layer reads one of the two feature buffers and writes the other. So the second layer of a residual block writes
 * over the block's input, which is the residual that it adds. Maps alternate likewise, since each is built from the
 * coordinates in the one before. */
enum { FEATURES, MAPS = FEATURES + 2, WORKSPACE = MAPS + 2, NUM_BUFFERS };

struct encoder {
    encoder_model model;
    int64_t in_shape[3], out_shape[3];
    int64_t out_channels;
    struct {
        buffer weight, scale, bias;
    } layers[ENCODER_MAX_LAYERS];
    buffer buffers[NUM_BUFFERS];
};

/* The sparse tensor between two layers. */
typedef struct tensor {
    int64_t num_voxels;
    int64_t shape[3];
    const int32_t *indices;
    int features, map; /* which buffer of each pair holds it */
    int64_t num_pairs; /* in that map */
} tensor;

/* Growing loses the contents. */
static lw_status reserve(buffer *room, int64_t bytes)
{
    if (room->data && bytes <= room->bytes)
        return LW_OK;
    free(room->block);
    char *block = malloc(bytes + CACHE_LINE_BYTES);
    *room = (buffer){block, block ? block + -(uintptr_t)block % CACHE_LINE_BYTES : NULL, bytes};
    return room->data ? LW_OK : LW_ERROR_MEMORY;
}

/* With an eighth to spare, so that a slightly larger frame fits too. */
static lw_status reserve_for_frames(buffer *room, int64_t bytes)
{
    return reserve(room, bytes > room->bytes ? bytes + bytes / 8 : bytes);
}

#define TRY_WITH_WORKSPACE(function, context, net, args)                   \
    do {                                                                   \
        int64_t needed_bytes = 0;                                          \
        TRY(function##_workspace_size((context), &(args), &needed_bytes)); \
        TRY(reserve_for_frames(&(net)->buffers[WORKSPACE], needed_bytes)); \
        (args).workspace = (net)->buffers[WORKSPACE].data;                 \
        (args).workspace_bytes = needed_bytes;                             \
        TRY(function((context), &(args)));                                 \
    } while (0)

static lw_status copy_floats(buffer *room, const float *values, int64_t count)
{
    TRY(reserve(room, count * (int64_t)sizeof *values));
    memcpy(room->data, values, count * sizeof *values);
    return LW_OK;
}

static lw_status load_layer(const lw_context *context, encoder *net, int i, const encoder_parameters *parameters)
{
    const encoder_layer *layer = &net->model.layers[i];
    lw_pack_weight_args args = {.size = sizeof args,
                                .in_channels = encoder_in_channels(&net->model, i),
                                .out_channels = layer->channels,
                                .weight = parameters->weight};
    memcpy(args.kernel_size, layer->window->kernel_size, sizeof layer->window->kernel_size);
    int64_t bytes = 0;
    TRY(lw_pack_weight_size(context, &args, &bytes));
    TRY(reserve(&net->layers[i].weight, bytes));
    args.packed_weight = net->layers[i].weight.data;
    args.packed_weight_bytes = bytes;
    TRY(lw_pack_weight(context, &args));
    TRY(copy_floats(&net->layers[i].scale, parameters->scale, layer->channels));
    return copy_floats(&net->layers[i].bias, parameters->bias, layer->channels);
}

static lw_status load(const lw_context *context, encoder *net, const encoder_parameters *parameters)
{
    TRY(encoder_input_shape(&net->model, net->in_shape));
    int64_t shape[LW_MAX_DIMS] = {net->in_shape[0], net->in_shape[1], net->in_shape[2]};
    for (int i = 0; net->model.layers[i].window; i++) {
        TRY(load_layer(context, net, i, &parameters[i]));
        const lw_conv_map_args geometry = encoder_geometry(net->model.layers[i].window, shape, NULL, 0);
        TRY(lw_conv_out_shape(&geometry, shape));
        net->out_channels = net->model.layers[i].channels;
    }
    memcpy(net->out_shape, shape, sizeof net->out_shape);
    return LW_OK;
}

lw_status encoder_create(const lw_context *context, const encoder_model *model, const encoder_parameters *parameters,
                         encoder **result)
{
    encoder *net = calloc(1, sizeof *net);
    if (!net)
        return LW_ERROR_MEMORY;
    net->model = *model;
    const lw_status status = load(context, net, parameters);
    if (status == LW_OK)
        *result = net;
    else
        encoder_destroy(net);
    return status;
}

void encoder_destroy(encoder *net)
{
    if (!net)
        return;
    for (int i = 0; i < ENCODER_MAX_LAYERS; i++) {
        free(net->layers[i].weight.block);
        free(net->layers[i].scale.block);
        free(net->layers[i].bias.block);
    }
    for (int i = 0; i < NUM_BUFFERS; i++)
        free(net->buffers[i].block);
    free(net);
}

void encoder_output_shape(const encoder *net, int64_t shape[3])
{
    memcpy(shape, net->out_shape, sizeof net->out_shape);
    shape[0] *= net->out_channels;
}

/* The first coordinates take the place of a map. */
static lw_status voxelize(const lw_context *context, encoder *net, const float *points, int64_t num_points, tensor *x)
{
    const encoder_model *model = &net->model;
    const int64_t room = num_points < model->max_voxels ? num_points : model->max_voxels;
    TRY(reserve_for_frames(&net->buffers[FEATURES], room * model->columns * (int64_t)sizeof(float)));
    TRY(reserve_for_frames(&net->buffers[MAPS], (room + 1) * INDEX_COLUMNS * (int64_t)sizeof(int32_t)));
    int32_t *indices = net->buffers[MAPS].data;
    *x = (tensor){.indices = indices};
    memcpy(x->shape, net->in_shape, sizeof x->shape);

    lw_voxelize_args args = {
        .size = sizeof args,
        .num_points = num_points,
        .channels = model->columns,
        .max_points = model->max_points,
        .max_voxels = model->max_voxels,
        .points = points,
        .means = net->buffers[FEATURES].data,
        .coors = indices + 1, /* past the batch column */
        .coors_stride = INDEX_COLUMNS,
        .num_voxels = &x->num_voxels,
    };
    memcpy(args.voxel_size, model->voxel_size, sizeof args.voxel_size);
    memcpy(args.point_range, model->point_range, sizeof args.point_range);
    TRY_WITH_WORKSPACE(lw_voxelize, context, net, args);
    for (int64_t voxel = 0; voxel < x->num_voxels; voxel++)
        indices[voxel * INDEX_COLUMNS] = 0;
    return LW_OK;
}

/* Moves `x` to the sites of the layer's output. */
static lw_status build_map(const lw_context *context, encoder *net, const encoder_window *window, tensor *x)
{
    x->map ^= 1;
    buffer *map = &net->buffers[MAPS + x->map];
    lw_conv_map_args args = encoder_geometry(window, x->shape, x->indices, x->num_voxels);
    int64_t bytes = 0;
    TRY(lw_conv_map_size(&args, &bytes));
    TRY(reserve_for_frames(map, bytes));
    args.map = map->data;
    args.map_bytes = map->bytes;
    TRY_WITH_WORKSPACE(lw_conv_map, context, net, args);

    lw_conv_map_info info = {.size = sizeof info};
    TRY(lw_conv_map_get_info(map->data, map->bytes, &info));
    x->num_voxels = info.num_outputs;
    x->num_pairs = info.num_pairs;
    x->indices = info.out_indices;
    memcpy(x->shape, info.out_shape, sizeof x->shape);
    return LW_OK;
}

static lw_status run_layer(const lw_context *context, encoder *net, int i, tensor *x)
{
    const encoder_layer *layer = &net->model.layers[i];
    const int64_t num_inputs = x->num_voxels;
    if (i == 0 || layer->window != layer[-1].window || layer->window->kind != LW_CONV_SUBMANIFOLD)
        TRY(build_map(context, net, layer->window, x));

    const buffer *in = &net->buffers[FEATURES + x->features];
    x->features ^= 1;
    buffer *out = &net->buffers[FEATURES + x->features];
    TRY(reserve_for_frames(out, x->num_voxels * layer->channels * (int64_t)sizeof(float)));
    lw_sparse_conv_args args = {
        .size = sizeof args,
        .num_inputs = num_inputs,
        .num_outputs = x->num_voxels,
        .in_channels = encoder_in_channels(&net->model, i),
        .out_channels = layer->channels,
        .map = net->buffers[MAPS + x->map].data,
        .map_bytes = net->buffers[MAPS + x->map].bytes,
        .features = in->data,
        .packed_weight = net->layers[i].weight.data,
        .packed_weight_bytes = net->layers[i].weight.bytes,
        .out = out->data,
        .scale = net->layers[i].scale.data,
        .bias = net->layers[i].bias.data,
        .residual = layer->residual ? out->data : NULL,
        .relu = 1,
    };
    memcpy(args.kernel_size, layer->window->kernel_size, sizeof layer->window->kernel_size);
    TRY_WITH_WORKSPACE(lw_sparse_conv, context, net, args);
    return LW_OK;
}

lw_status encoder_run(const lw_context *context, encoder *net, const float *points, int64_t num_points, float *dense,
                      encoder_report *report)
{
    tensor x;
    TRY(voxelize(context, net, points, num_points, &x));
    *report = (encoder_report){.num_stages = 1, .voxels = {x.num_voxels}};

    for (int i = 0; net->model.layers[i].window; i++) {
        const encoder_layer *layer = &net->model.layers[i];
        TRY(run_layer(context, net, i, &x));
        report->pairs += x.num_pairs;
        report->flops += 2 * x.num_pairs * encoder_in_channels(&net->model, i) * layer->channels;
        if (layer->window->kind != LW_CONV_SUBMANIFOLD)
            report->voxels[report->num_stages++] = x.num_voxels;
    }

    lw_to_dense_args args = {
        .size = sizeof args,
        .num_voxels = x.num_voxels,
        .channels = net->out_channels,
        .ndim = 3,
        .batch_size = 1,
        .spatial_shape = {x.shape[0], x.shape[1], x.shape[2]},
        .features = net->buffers[FEATURES + x.features].data,
        .indices = x.indices,
    };
    args.out = dense;
    TRY_WITH_WORKSPACE(lw_to_dense, context, net, args);
    for (int i = 0; i < NUM_BUFFERS; i++)
        report->working_bytes += net->buffers[i].bytes;
    return LW_OK;
}
