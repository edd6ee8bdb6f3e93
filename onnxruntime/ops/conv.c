#include <stdlib.h>

#include "map.h"

enum { FEATURES, WEIGHT, MAP, SCALE, BIAS, RESIDUAL };
enum { RELU, INVERSE };
enum { CACHE_LINE_BYTES = 64 };

static OrtStatus *read_kernel_size(const tensor *weight, int64_t kernel_size[LW_MAX_DIMS])
{
    const char *op = sparse_conv_schema.name;
    if (weight->rank < 3 || weight->rank > 2 + LW_MAX_DIMS)
        return refuse(op, "weight has %zu axes, but must have 3 to %d", weight->rank, 2 + LW_MAX_DIMS);
    for (size_t axis = 1; axis < weight->rank - 1; axis++) {
        /* To the C API, 0 would end the kernel's axes. */
        if (!weight->shape[axis])
            return refuse(op, "weight.shape[%zu] is 0, but a kernel's size is at least 1", axis);
        kernel_size[axis - 1] = weight->shape[axis];
    }
    return NULL;
}

/* A weight that a run can replace is not constant. lw_sparse_conv() packs that one on each call. */
static OrtStatus *pack_constant_weight(kernel *node, const OrtKernelInfo *info)
{
    int is_constant = 0;
    const OrtValue *value = NULL;
    TRY(ort->KernelInfoGetConstantInput_tensor(info, WEIGHT, &is_constant, &value));
    if (!is_constant)
        return NULL;

    const port any_weight = {"weight", .kind = ANY_FLOAT};
    tensor weight = {0};
    TRY(view_tensor(node->schema->name, &any_weight, value, NULL, &weight));
    lw_pack_weight_args args = {.size = sizeof args, .weight = weight.data, .dtype = weight.dtype};
    TRY(read_kernel_size(&weight, args.kernel_size));
    args.out_channels = weight.shape[0];
    args.in_channels = weight.shape[weight.rank - 1];
    TRY(checked(lw_pack_weight_size(NULL, &args, &args.packed_weight_bytes)));
    if (posix_memalign(&args.packed_weight, CACHE_LINE_BYTES, args.packed_weight_bytes))
        return refuse(node->schema->name, "out of memory for the packed weight");
    node->packed_weight = args.packed_weight;
    node->packed_weight_bytes = args.packed_weight_bytes;
    return checked(lw_pack_weight(NULL, &args));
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
    };
    TRY(read_kernel_size(&in[WEIGHT], args.kernel_size));
    const size_t last = in[WEIGHT].rank - 1;
    if (in[WEIGHT].shape[last] != args.in_channels)
        return refuse(run->op, "weight.shape[%zu] is %" PRId64 ", but features.shape[1] is %" PRId64, last,
                      in[WEIGHT].shape[last], args.in_channels);
    if (in[RESIDUAL].given && in[RESIDUAL].shape[0] != args.num_outputs)
        return refuse(run->op, "residual.shape[0] is %" PRId64 ", but the output has %" PRId64 " rows",
                      in[RESIDUAL].shape[0], args.num_outputs);

    TRY(take_output(run, 0, SHAPE(args.num_outputs, args.out_channels), &args.out));
    TRY_WITH_WORKSPACE(lw_sparse_conv, run, args);
    return NULL;
}

const schema sparse_conv_schema = {
    .name = "SparseConv",
    .inputs =
        {
            [FEATURES] = {"features", ANY_FLOAT, .shape = "NI"},
            [WEIGHT] = {"weight", VALUES, .shape = "O*"},
            [MAP] = {"map", BYTES, .shape = "M"},
            [SCALE] = {"scale", FLOAT32, .shape = "O", .optional = true},
            [BIAS] = {"bias", FLOAT32, .shape = "O", .optional = true},
            [RESIDUAL] = {"residual", VALUES, .shape = "RO", .optional = true},
        },
    .outputs = {{"out", .kind = VALUES}},
    .attributes = {[RELU] = {"relu", FLAG, .optional = true}, [INVERSE] = {"inverse", FLAG, .optional = true}},
    .prepare = pack_constant_weight,
    .compute = compute,
};
