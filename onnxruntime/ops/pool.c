#include "map.h"

enum { FEATURES, MAP };

static OrtStatus *compute(call *run)
{
    const tensor *in = run->inputs;
    lw_conv_map_info map;
    TRY(open_map(run, &in[MAP], &map));
    lw_sparse_max_pool_args args = {
        .size = sizeof args,
        .num_inputs = in[FEATURES].shape[0],
        .num_outputs = map.num_outputs,
        .channels = in[FEATURES].shape[1],
        .map = in[MAP].data,
        .map_bytes = map.map_bytes,
        .features = in[FEATURES].data,
        .dtype = in[FEATURES].dtype,
    };
    TRY(take_output(run, 0, SHAPE(args.num_outputs, args.channels), &args.out));
    TRY_WITH_WORKSPACE(lw_sparse_max_pool, run, args);
    return NULL;
}

const schema max_pool_schema = {
    .name = "SparseMaxPool",
    .inputs = {[FEATURES] = {"features", ANY_FLOAT, .shape = "NC"}, [MAP] = {"map", BYTES, .shape = "M"}},
    .outputs = {{"out", .kind = VALUES}},
    .compute = compute,
};
