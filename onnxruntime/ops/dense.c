#include "call.h"

enum { FEATURES, SITES };
enum { SPATIAL_SHAPE, BATCH_SIZE, CHANNELS_LAST, MERGE_DEPTH };

static OrtStatus *check_layout(kernel *node, const OrtKernelInfo *info)
{
    (void)info;
    if (node->attributes[CHANNELS_LAST].integer && node->attributes[MERGE_DEPTH].integer)
        return refuse(node->schema->name, "channels_last and merge_depth are both set, but only one may be");
    return NULL;
}

static OrtStatus *compute(call *run)
{
    const tensor *in = run->inputs;
    const attribute_value *options = run->node->attributes;
    TRY(check_site_columns(run, &in[SITES]));
    lw_to_dense_args args = {
        .size = sizeof args,
        .num_voxels = in[FEATURES].shape[0],
        .channels = in[FEATURES].shape[1],
        .ndim = run->node->ndim,
        .batch_size = options[BATCH_SIZE].integer,
        .features = in[FEATURES].data,
        .indices = in[SITES].data,
        .dtype = in[FEATURES].dtype,
        .index_type = in[SITES].index_type,
        .channels_last = (int32_t)options[CHANNELS_LAST].integer,
    };
    memcpy(args.spatial_shape, options[SPATIAL_SHAPE].axes, sizeof args.spatial_shape);

    int64_t shape[2 + LW_MAX_DIMS] = {args.batch_size};
    memcpy(shape + (args.channels_last ? 1 : 2), args.spatial_shape, sizeof args.spatial_shape);
    shape[args.channels_last ? 1 + args.ndim : 1] = args.channels;
    /* A bird's-eye map without a Reshape, which the runtime copies when it gives a graph's output. */
    const bool merged = options[MERGE_DEPTH].integer;
    if (merged) {
        if (__builtin_mul_overflow(shape[1], shape[2], &shape[2]))
            return refuse(run->op, "features.shape[1] times spatial_shape[0] does not fit in int64");
        shape[1] = shape[0];
    }
    TRY(take_output(run, 0, shape + merged, 2 + args.ndim - merged, &args.out));
    TRY_WITH_WORKSPACE(lw_to_dense, run, args);
    return NULL;
}

const schema to_dense_schema = {
    .name = "ToDense",
    .inputs = {[FEATURES] = {"features", ANY_FLOAT, .shape = "NC"}, [SITES] = {"indices", INDICES, .shape = "ND"}},
    .outputs = {{"out", .kind = VALUES}},
    .attributes =
        {
            [SPATIAL_SHAPE] = {"spatial_shape", AXES, .minimum = 1},
            [BATCH_SIZE] = {"batch_size", .kind = INTEGER},
            [CHANNELS_LAST] = {"channels_last", FLAG, .optional = true},
            [MERGE_DEPTH] = {"merge_depth", FLAG, .optional = true},
        },
    .prepare = check_layout,
    .compute = compute,
};
