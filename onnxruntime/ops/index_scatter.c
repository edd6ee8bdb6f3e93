#include "call.h"

enum { SRC, INDEX, SIZE };
enum { OUT, ARG };
enum { REDUCE };

static OrtStatus *compute(call *run)
{
    tensor *in = run->inputs;
    lw_scatter_args args = {
        .size = sizeof args,
        .num_rows = in[SRC].shape[0],
        .channels = 1,
        .src = in[SRC].data,
        .index = in[INDEX].data,
        .reduce = (lw_reduce)run->node->attributes[REDUCE].integer,
        .dtype = in[SRC].dtype,
        .index_type = in[INDEX].index_type,
    };
    for (size_t axis = 1; axis < in[SRC].rank; axis++)
        if (__builtin_mul_overflow(args.channels, in[SRC].shape[axis], &args.channels))
            return refuse(run->op, "src has more channels than an int64 holds");
    TRY(count_targets(run, &in[SIZE], &in[INDEX], &args.num_targets));

    tensor out = in[SRC];
    out.shape[0] = args.num_targets;
    void *arg = NULL;
    TRY(take_output(run, OUT, out.shape, out.rank, &args.out));
    TRY(take_output(run, ARG, out.shape, out.rank, &arg));
    args.arg = arg;
    TRY_WITH_WORKSPACE(lw_scatter, run, args);
    return NULL;
}

const schema scatter_schema = {
    .name = "Scatter",
    .inputs =
        {
            [SRC] = {"src", ANY_FLOAT, .shape = "N*"},
            [INDEX] = {"index", INDICES, .shape = "N"},
            [SIZE] = {"size", INDICES, .shape = "", .optional = true},
        },
    .outputs = {[OUT] = {"out", .kind = VALUES}, [ARG] = {"arg", INDICES, .optional = true}},
    .attributes =
        {
            [REDUCE] = {"reduce", CHOICE,
                        .choices = {[LW_REDUCE_MAX] = "max",
                                    [LW_REDUCE_SUM] = "sum",
                                    [LW_REDUCE_MEAN] = "mean",
                                    [LW_REDUCE_MIN] = "min"}},
        },
    .compute = compute,
};
