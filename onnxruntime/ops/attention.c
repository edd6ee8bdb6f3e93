#include "call.h"

enum { VALUE, SHAPES, STARTS, LOCATIONS, WEIGHTS };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    TRY(match_index_types(run, &in[SHAPES], &in[STARTS]));
    lw_deformable_attention_args args = {
        .size = sizeof args,
        .batch_size = in[VALUE].shape[0],
        .pixels = in[VALUE].shape[1],
        .heads = in[VALUE].shape[2],
        .channels = in[VALUE].shape[3],
        .queries = in[WEIGHTS].shape[1],
        .levels = in[WEIGHTS].shape[3],
        .points = in[WEIGHTS].shape[4],
        .value = in[VALUE].data,
        .spatial_shapes = in[SHAPES].data,
        .level_start_index = in[STARTS].data,
        .sampling_locations = in[LOCATIONS].data,
        .attention_weights = in[WEIGHTS].data,
        .dtype = in[VALUE].dtype,
        .location_dtype = in[LOCATIONS].dtype,
        .weights_dtype = in[WEIGHTS].dtype,
        .index_type = in[SHAPES].index_type,
    };
    /* The size query refuses a heads * channels that would overflow below. */
    TRY(checked(lw_deformable_attention_workspace_size(run->context, &args, &args.workspace_bytes)));
    TRY(take_output(run, 0, SHAPE(args.batch_size, args.queries, args.heads * args.channels), &args.out));
    TRY_WITH_WORKSPACE(lw_deformable_attention, run, args);
    return NULL;
}

const schema attention_schema = {
    .name = "DeformableAttention",
    .inputs =
        {
            [VALUE] = {"value", ANY_FLOAT, .shape = "BKHD"},
            [SHAPES] = {"spatial_shapes", INDICES, .shape = "L2"},
            [STARTS] = {"level_start_index", INDICES, .shape = "L"},
            [LOCATIONS] = {"sampling_locations", ANY_FLOAT, .shape = "BQHLP2"},
            [WEIGHTS] = {"attention_weights", ANY_FLOAT, .shape = "BQHLP"},
        },
    .outputs = {{"out", .kind = VALUES}},
    .compute = compute,
};
