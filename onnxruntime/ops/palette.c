#include "weights.h"

enum { PIXELS = WEIGHT + 1, OUT_PIXELS, FIRSTS, SCALE, BIAS, RESIDUAL };
enum { STRIDE, PADDING, DILATION, KERNEL_SIZE, RELU = KERNEL_SIZE, WINOGRAD, RESIDUAL_SCALE };

#define WINDOW_ATTRIBUTES                                                                                         \
    [STRIDE] = {"stride", AXES, .optional = true, .minimum = 1}, [PADDING] = {"padding", AXES, .optional = true}, \
    [DILATION] = {"dilation", AXES, .optional = true, .minimum = 1}

/* The geometry of both operators, and the output's [batch, height, width]. */
static OrtStatus *read_geometry(const call *run, const tensor *pixels, const int64_t *kernel_size,
                                lw_palette_map_args *args, int64_t shape[3])
{
    const attribute_value *options = run->node->attributes;
    if (run->node->ndim && run->node->ndim != 2)
        return refuse(run->op, "the attributes have %" PRId64 " entries each, but an image has 2 axes",
                      run->node->ndim);
    *args = (lw_palette_map_args){.size = sizeof *args, .batch_size = pixels->shape[0], .pixels = pixels->data};
    for (int axis = 0; axis < 2; axis++) {
        args->spatial_shape[axis] = pixels->shape[1 + axis];
        args->kernel_size[axis] = kernel_size[axis];
        args->stride[axis] = options[STRIDE].axes[axis] ? options[STRIDE].axes[axis] : 1;
        args->padding[axis] = options[PADDING].axes[axis];
        args->dilation[axis] = options[DILATION].axes[axis] ? options[DILATION].axes[axis] : 1;
    }
    /* The size query refuses a geometry that would overflow below, or leave no output. */
    TRY(checked(lw_palette_map_workspace_size(NULL, args, &args->workspace_bytes)));
    shape[0] = args->batch_size;
    for (int axis = 0; axis < 2; axis++) {
        const int64_t window = args->dilation[axis] * (kernel_size[axis] - 1) + 1;
        shape[1 + axis] = (args->spatial_shape[axis] + 2 * args->padding[axis] - window) / args->stride[axis] + 1;
    }
    return NULL;
}

static OrtStatus *compute_map(call *run)
{
    lw_palette_map_args args;
    int64_t shape[3] = {0}, rows = 0;
    TRY(read_geometry(run, &run->inputs[0], run->node->attributes[KERNEL_SIZE].axes, &args, shape));
    TRY(take_output(run, 0, shape, 3, (void **)&args.out_pixels));
    TRY(take_scratch(run, shape[0] * shape[1] * shape[2], sizeof(int32_t), (void **)&args.firsts));
    args.num_outputs = &rows;
    TRY_WITH_WORKSPACE(lw_palette_map, run, args);
    return copy_output(run, 1, SHAPE(rows), args.firsts, sizeof(int32_t));
}

const schema palette_map_schema = {
    .name = "PaletteMap",
    .inputs = {{"pixels", INT32, .shape = "BHW"}},
    .outputs = {{"out_pixels", .kind = INDICES}, {"firsts", .kind = INDICES}},
    .attributes = {WINDOW_ATTRIBUTES, [KERNEL_SIZE] = {"kernel_size", AXES, .minimum = 1}},
    .compute = compute_map,
};

static OrtStatus *prepare(kernel *node, const OrtKernelInfo *info)
{
    return pack_constant_weight(node, info, node->attributes[WINOGRAD].integer);
}

static OrtStatus *compute(call *run)
{
    const kernel *node = run->node;
    const tensor *in = run->inputs;
    lw_palette_map_args geometry;
    int64_t shape[3] = {0};
    TRY(read_geometry(run, &in[PIXELS], in[WEIGHT].shape + 1, &geometry, shape));
    for (int axis = 1; axis < 3; axis++)
        if (in[OUT_PIXELS].shape[axis] != shape[axis])
            return refuse(run->op, "out_pixels.shape[%d] is %" PRId64 ", but the layer gives %" PRId64, axis,
                          in[OUT_PIXELS].shape[axis], shape[axis]);
    lw_palette_conv_args args = {
        .num_inputs = in[FEATURES].shape[0],
        .num_outputs = in[FIRSTS].shape[0],
        .in_channels = in[FEATURES].shape[1],
        .out_channels = in[WEIGHT].shape[0],
        .pixels = in[PIXELS].data,
        .out_pixels = in[OUT_PIXELS].data,
        .features = in[FEATURES].data,
        .weight = node->packed_weight ? NULL : in[WEIGHT].data,
        .packed_weight = node->packed_weight,
        .packed_weight_bytes = node->packed_weight_bytes,
        .scale = in[SCALE].data,
        .bias = in[BIAS].data,
        .residual = in[RESIDUAL].data,
        .relu = (int32_t)node->attributes[RELU].integer,
        .winograd = (int32_t)node->attributes[WINOGRAD].integer,
        .dtype = in[FEATURES].dtype,
        .out_dtype = out_dtype(run),
    };
    _Static_assert(offsetof(lw_palette_map_args, pixels) == offsetof(lw_palette_conv_args, num_inputs),
                   "the two structs begin alike");
    memcpy(&args, &geometry, offsetof(lw_palette_map_args, pixels));
    args.size = sizeof args;
    TRY(check_layer(run, &in[RESIDUAL], args.num_outputs));
    TRY(read_residual_scale(run, node->attributes[RESIDUAL_SCALE].real, &args.residual_scale, &args.residual));
    TRY(take_output(run, 0, SHAPE(args.num_outputs, args.out_channels), &args.out));
    TRY_WITH_WORKSPACE(lw_palette_conv, run, args);
    return NULL;
}

#define SCHEMA(op, features_kind, out_kind)                                                           \
    {                                                                                                 \
        .name = (op),                                                                                 \
        .inputs = {[FEATURES] = {"features", features_kind, .shape = "NI"},                           \
                   [WEIGHT] = {"weight", VALUES, .shape = "OYXI"},                                    \
                   [PIXELS] = {"pixels", INT32, .shape = "BHW"},                                      \
                   [OUT_PIXELS] = {"out_pixels", INT32, .shape = "BJK"},                              \
                   [FIRSTS] = {"firsts", INT32, .shape = "R"},                                        \
                   [SCALE] = {"scale", FLOAT32, .shape = "O", .optional = true},                      \
                   [BIAS] = {"bias", FLOAT32, .shape = "O", .optional = true},                        \
                   [RESIDUAL] = {"residual", out_kind, .shape = "RO", .optional = true}},             \
        .outputs = {{"out", .kind = (out_kind)}},                                                     \
        .attributes = {WINDOW_ATTRIBUTES, [RELU] = {"relu", FLAG, .optional = true},                  \
                       [WINOGRAD] = {"winograd", FLAG, .optional = true},                             \
                       [RESIDUAL_SCALE] = {"residual_scale", REAL, .optional = true, .fallback = 1}}, \
        .prepare = prepare, .compute = compute                                                        \
    }

const schema palette_conv_schema = SCHEMA("PaletteConv", CONVOLVED, SUMS);
const schema quantized_palette_conv_schema = SCHEMA("QuantizedPaletteConv", INT8, VALUES);
