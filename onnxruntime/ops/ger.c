#include "call.h"

enum { X, Y, A };
enum { ALPHA };

static OrtStatus *compute(call *run)
{
    const tensor *in = run->inputs;
    lw_ger_args args = {
        .size = sizeof args,
        .rows = in[X].shape[0],
        .cols = in[Y].shape[0],
        .alpha = run->node->attributes[ALPHA].real,
        .x = in[X].data,
        .y = in[Y].data,
        .a = in[A].data,
        .dtype = in[X].dtype,
    };
    TRY(take_output(run, 0, SHAPE(args.rows, args.cols), &args.out));
    return checked(lw_ger(run->context, &args));
}

const schema ger_schema = {
    .name = "Ger",
    .inputs =
        {
            [X] = {"x", NUMBERS, .shape = "M"},
            [Y] = {"y", VALUES, .shape = "N"},
            [A] = {"a", VALUES, .shape = "MN", .optional = true},
        },
    .outputs = {{"out", .kind = VALUES}},
    .attributes = {[ALPHA] = {"alpha", REAL, .optional = true, .fallback = 1}},
    .compute = compute,
};
