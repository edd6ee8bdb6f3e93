#include "call.h"

enum { FEATURES, SHAPES, STARTS, LOCATION, WEIGHTS };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    TRY(match_index_types(run, &in[SHAPES], &in[STARTS]));
    lw_deformable_aggregation_args args = {
        .size = sizeof args,
        .batch_size = in[FEATURES].shape[0],
        .pixels = in[FEATURES].shape[1],
        .channels = in[FEATURES].shape[2],
        .anchors = in[WEIGHTS].shape[1],
        .points = in[WEIGHTS].shape[2],
        .cameras = in[WEIGHTS].shape[3],
        .levels = in[WEIGHTS].shape[4],
        .groups = in[WEIGHTS].shape[5],
        .features = in[FEATURES].data,
        .spatial_shape = in[SHAPES].data,
        .scale_start_index = in[STARTS].data,
        .sampling_location = in[LOCATION].data,
        .weights = in[WEIGHTS].data,
        .dtype = in[FEATURES].dtype,
        .location_dtype = in[LOCATION].dtype,
        .weights_dtype = in[WEIGHTS].dtype,
        .index_type = in[SHAPES].index_type,
    };
    TRY(take_output(run, 0, SHAPE(args.batch_size, args.anchors, args.channels), &args.out));
    TRY_WITH_WORKSPACE(lw_deformable_aggregation, run, args);
    return NULL;
}

/* V counts the cameras (views). */
const schema aggregation_schema = {
    .name = "DeformableAggregation",
    .inputs =
        {
            [FEATURES] = {"features", ANY_FLOAT, .shape = "BFC"},
            [SHAPES] = {"spatial_shape", INDICES, .shape = "VL2"},
            [STARTS] = {"scale_start_index", INDICES, .shape = "VL"},
            [LOCATION] = {"sampling_location", ANY_FLOAT, .shape = "BAPV2"},
            [WEIGHTS] = {"weights", ANY_FLOAT, .shape = "BAPVLG"},
        },
    .outputs = {{"out", .kind = VALUES}},
    .compute = compute,
};
