#include "map.h"
#include "weights.h"

enum { MAP = WEIGHT + 1, SCALE, BIAS, RESIDUAL };
enum { RELU, INVERSE, RESIDUAL_SCALE };

static OrtStatus *prepare(kernel *node, const OrtKernelInfo *info)
{
    return pack_constant_weight(node, info, false);
}

static OrtStatus *compute(call *run)
{
    const kernel *node = run->node;
    const tensor *in = run->inputs;
    lw_conv_map_info map;
    TRY(open_map(run, &in[MAP], &map));
    lw_sparse_conv_args args = {
        .size = sizeof args,
        .num_inputs = in[FEATURES].shape[0],
        .num_outputs = node->attributes[INVERSE].integer ? map.num_inputs : map.num_outputs,
        .in_channels = in[FEATURES].shape[1],
        .out_channels = in[WEIGHT].shape[0],
        .map = in[MAP].data,
        .map_bytes = map.map_bytes,
        .features = in[FEATURES].data,
        .weight = node->packed_weight ? NULL : in[WEIGHT].data,
        .packed_weight = node->packed_weight,
        .packed_weight_bytes = node->packed_weight_bytes,
        .scale = in[SCALE].data,
        .bias = in[BIAS].data,
        .residual = in[RESIDUAL].data,
        .dtype = in[FEATURES].dtype,
        .relu = (int32_t)node->attributes[RELU].integer,
        .inverse = (int32_t)node->attributes[INVERSE].integer,
        .out_dtype = out_dtype(run),
    };
    TRY(read_kernel_size(run->op, &in[WEIGHT], args.kernel_size));
    TRY(check_layer(run, &in[RESIDUAL], args.num_outputs));
    TRY(read_residual_scale(run, node->attributes[RESIDUAL_SCALE].real, &args.residual_scale, &args.residual));
    TRY(take_output(run, 0, SHAPE(args.num_outputs, args.out_channels), &args.out));
    TRY_WITH_WORKSPACE(lw_sparse_conv, run, args);
    return NULL;
}

#define SCHEMA(op, features_kind, out_kind)                                                           \
    {                                                                                                 \
        .name = (op),                                                                                 \
        .inputs = {[FEATURES] = {"features", features_kind, .shape = "NI"},                           \
                   [WEIGHT] = {"weight", VALUES, .shape = "O*"},                                      \
                   [MAP] = {"map", BYTES, .shape = "M"},                                              \
                   [SCALE] = {"scale", FLOAT32, .shape = "O", .optional = true},                      \
                   [BIAS] = {"bias", FLOAT32, .shape = "O", .optional = true},                        \
                   [RESIDUAL] = {"residual", out_kind, .shape = "RO", .optional = true}},             \
        .outputs = {{"out", .kind = (out_kind)}},                                                     \
        .attributes = {[RELU] = {"relu", FLAG, .optional = true},                                     \
                       [INVERSE] = {"inverse", FLAG, .optional = true},                               \
                       [RESIDUAL_SCALE] = {"residual_scale", REAL, .optional = true, .fallback = 1}}, \
        .prepare = prepare, .compute = compute                                                        \
    }

/* The runtime takes an output's type from the operator's name and its lead input alone. */
const schema sparse_conv_schema = SCHEMA("SparseConv", CONVOLVED, SUMS);
const schema quantized_sparse_conv_schema = SCHEMA("QuantizedSparseConv", INT8, VALUES);
