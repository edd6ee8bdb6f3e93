#include "weights.h"

#include <stdlib.h>

enum { CACHE_LINE_BYTES = 64 };

OrtStatus *read_kernel_size(const char *op, const tensor *weight, int64_t kernel_size[LW_MAX_DIMS])
{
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

OrtStatus *pack_constant_weight(kernel *node, const OrtKernelInfo *info, bool winograd)
{
    int is_constant = 0;
    const OrtValue *value = NULL;
    TRY(ort->KernelInfoGetConstantInput_tensor(info, WEIGHT, &is_constant, &value));
    if (!is_constant)
        return NULL;

    const port any_weight = {"weight", .kind = CONVOLVED};
    tensor weight = {0};
    TRY(view_tensor(node->schema->name, &any_weight, value, NULL, &weight));
    lw_pack_weight_args args = {
        .size = sizeof args, .weight = weight.data, .dtype = weight.dtype, .winograd = winograd};
    TRY(read_kernel_size(node->schema->name, &weight, args.kernel_size));
    args.out_channels = weight.shape[0];
    args.in_channels = weight.shape[weight.rank - 1];
    TRY(checked(lw_pack_weight_size(NULL, &args, &args.packed_weight_bytes)));
    char *room = node->weight_room = malloc(args.packed_weight_bytes + CACHE_LINE_BYTES);
    if (!room)
        return refuse(node->schema->name, "out of memory for the packed weight");
    node->packed_weight = args.packed_weight = room + -(uintptr_t)room % CACHE_LINE_BYTES;
    node->packed_weight_bytes = args.packed_weight_bytes;
    return checked(lw_pack_weight(NULL, &args));
}

OrtStatus *check_layer(const call *run, const tensor *residual, int64_t num_outputs)
{
    const tensor *in = run->inputs;
    const size_t last = in[WEIGHT].rank - 1;
    if (in[WEIGHT].shape[last] != in[FEATURES].shape[1])
        return refuse(run->op, "weight.shape[%zu] is %" PRId64 ", but features.shape[1] is %" PRId64, last,
                      in[WEIGHT].shape[last], in[FEATURES].shape[1]);
    if (residual->given && residual->shape[0] != num_outputs)
        return refuse(run->op, "residual.shape[0] is %" PRId64 ", but the output has %" PRId64 " rows",
                      residual->shape[0], num_outputs);
    return NULL;
}

lw_dtype out_dtype(const call *run)
{
    return run->node->schema->outputs[0].kind == VALUES ? LW_INT8 : 0;
}

OrtStatus *read_residual_scale(const call *run, float given, float *scale, const void **residual)
{
    const bool is_int8 = run->inputs[FEATURES].dtype == LW_INT8;
    if (!is_int8 && given != 1)
        return refuse(run->op, "residual_scale is %g, but only int8 layers have one", given);
    *scale = is_int8 ? given : 0;
    *residual = given == 0 ? NULL : *residual;
    return NULL;
}
