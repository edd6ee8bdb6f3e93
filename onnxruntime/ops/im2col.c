#include "call.h"

enum { OFFSETS, VALID, GRAD_OUT };
enum { KERNEL_SIZE };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    int64_t taps = 1;
    for (int axis = 0; axis < run->node->ndim; axis++)
        if ((taps *= run->node->attributes[KERNEL_SIZE].axes[axis]) > LW_MAX_TAPS)
            return refuse(run->op, "the volume of kernel_size is above %d", LW_MAX_TAPS);

    TRY(match_index_types(run, &in[OFFSETS], &in[VALID]));
    lw_subm_conv_grad_im2col_args args = {
        .size = sizeof args,
        .num_voxels = in[GRAD_OUT].shape[0],
        .num_pairs = in[OFFSETS].shape[0],
        .taps = taps,
        .channels = in[GRAD_OUT].shape[1],
        .outidx_offset = in[OFFSETS].data,
        .valid_indices = in[VALID].data,
        .grad_out = in[GRAD_OUT].data,
        .dtype = in[GRAD_OUT].dtype,
        .index_type = in[OFFSETS].index_type,
    };
    TRY(take_output(run, 0, SHAPE(args.num_voxels, taps, args.channels), &args.out));
    TRY_WITH_WORKSPACE(lw_subm_conv_grad_im2col, run, args);
    return NULL;
}

const schema im2col_schema = {
    .name = "SubmConvGradIm2col",
    .inputs =
        {
            [OFFSETS] = {"outidx_offset", INDICES, .shape = "M"},
            [VALID] = {"valid_indices", INDICES, .shape = "M"},
            [GRAD_OUT] = {"grad_out", ANY_FLOAT, .shape = "NC"},
        },
    .lead = GRAD_OUT,
    .outputs = {{"out", .kind = VALUES}},
    .attributes = {[KERNEL_SIZE] = {"kernel_size", AXES, .minimum = 1}},
    .compute = compute,
};
