#include "call.h"

enum { FEATS, PREFIX_SUM, ARGSORT };
enum { VOXEL_FEATS, COMPARE_MASK };
enum { REDUCE };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    TRY(match_index_types(run, &in[PREFIX_SUM], &in[ARGSORT]));
    lw_dynamic_scatter_args args = {
        .size = sizeof args,
        .num_points = in[FEATS].shape[0],
        .num_voxels = in[PREFIX_SUM].shape[0],
        .channels = in[FEATS].shape[1],
        .feats = in[FEATS].data,
        .prefix_sum = in[PREFIX_SUM].data,
        .argsort = in[ARGSORT].data,
        .reduce = (lw_reduce)run->node->attributes[REDUCE].integer,
        .dtype = in[FEATS].dtype,
        .index_type = in[ARGSORT].index_type,
    };
    void *mask = NULL;
    TRY(take_output(run, VOXEL_FEATS, SHAPE(args.num_voxels, args.channels), &args.voxel_feats));
    TRY(take_output(run, COMPARE_MASK, SHAPE(args.num_points, args.channels / 8 + (args.channels % 8 != 0)), &mask));
    args.compare_mask = mask;
    TRY_WITH_WORKSPACE(lw_dynamic_scatter, run, args);
    return NULL;
}

const schema dynamic_scatter_schema = {
    .name = "DynamicScatter",
    .inputs =
        {
            [FEATS] = {"feats", ANY_FLOAT, .shape = "NC"},
            [PREFIX_SUM] = {"prefix_sum", INDICES, .shape = "V"},
            [ARGSORT] = {"argsort", INDICES, .shape = "N"},
        },
    .outputs =
        {
            [VOXEL_FEATS] = {"voxel_feats", .kind = VALUES},
            [COMPARE_MASK] = {"compare_mask", BYTES, .optional = true},
        },
    .attributes =
        {
            [REDUCE] = {"reduce", CHOICE, .optional = true,
                        .choices = {[LW_REDUCE_MAX] = "max", [LW_REDUCE_SUM] = "sum", [LW_REDUCE_MEAN] = "mean"}},
        },
    .compute = compute,
};
