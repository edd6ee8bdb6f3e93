#include "call.h"

enum { FEATURES, SOURCE, TARGET, WEIGHTS, NUM_TARGETS, PTR };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    if (in[TARGET].given == in[PTR].given || (in[PTR].given && in[NUM_TARGETS].given))
        return refuse(run->op, "give either target, with or without num_targets, or ptr");
    if (in[PTR].given && !in[PTR].count)
        return refuse(run->op, "ptr is empty, but must start with 0");
    if (in[WEIGHTS].rank > 2 || (in[WEIGHTS].rank == 2 && !in[WEIGHTS].shape[1]))
        return refuse(run->op, "weights must be [edges] or [edges, heads], with at least one head");
    TRY(match_index_types(run, &in[SOURCE], &in[in[PTR].given ? PTR : TARGET]));
    lw_gather_sum_args args = {
        .size = sizeof args,
        .num_edges = in[SOURCE].shape[0],
        .num_sources = in[FEATURES].shape[0],
        .num_targets = in[PTR].shape[0] - 1,
        .channels = in[FEATURES].shape[1],
        .heads = in[WEIGHTS].rank == 2 ? in[WEIGHTS].shape[1] : 1,
        .features = in[FEATURES].data,
        .source = in[SOURCE].data,
        .target = in[TARGET].data,
        .ptr = in[PTR].data,
        .weights = in[WEIGHTS].data,
        .dtype = in[FEATURES].dtype,
        .index_type = in[SOURCE].index_type,
    };
    if (in[TARGET].given)
        TRY(count_targets(run, &in[NUM_TARGETS], &in[TARGET], &args.num_targets));
    TRY(take_output(run, 0, SHAPE(args.num_targets, args.channels), &args.out));
    TRY_WITH_WORKSPACE(lw_gather_sum, run, args);
    return NULL;
}

const schema gather_sum_schema = {
    .name = "GatherSum",
    .inputs =
        {
            [FEATURES] = {"features", ANY_FLOAT, .shape = "NC"},
            [SOURCE] = {"source", INDICES, .shape = "E"},
            [TARGET] = {"target", INDICES, .shape = "E", .optional = true},
            [WEIGHTS] = {"weights", VALUES, .shape = "E*", .optional = true},
            [NUM_TARGETS] = {"num_targets", INDICES, .shape = "", .optional = true},
            [PTR] = {"ptr", INDICES, .shape = "P", .optional = true},
        },
    .outputs = {{"out", .kind = VALUES}},
    .compute = compute,
};
