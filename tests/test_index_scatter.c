#include "groups.h"

static lw_scatter_args args;
static lw_scatter_backward_args backward;

#define SCATTER_FIELDS(a)                                                                                        \
    FIELDS(ROWS((a).num_rows), ROWS((a).num_targets), CHANNELS((a).channels), CHOICE((a).reduce, LW_REDUCE_MIN), \
           DTYPE((a).dtype, LW_BFLOAT16), INDEX_TYPE((a).index_type), RESERVED((a).reserved))

static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(UP_TO(20), UP_TO(6), EVERY, EVERY), SHAPE(0, 0, 9, EVERY), SHAPE(0, 3, 70, EVERY),
                      SHAPE(9, 900, 5, EVERY), SHAPE(7001, 1, 3, EVERY)),
    .small = SHAPES(SHAPE(20, 6, 9, EVERY)),
    .wide = SHAPES(SHAPE(2, 2, 70, EVERY)),
    .large = SHAPES(SHAPE(12007, 2003, 67, EVERY)),
};

static bool picks(lw_reduce reduce)
{
    return reduce == LW_REDUCE_MAX || reduce == LW_REDUCE_MIN;
}

static void build(void)
{
    LIST(args.index, args.index_type, args.num_rows, args.num_targets - 1, .flags = vary(4) ? SORTED : 0);
    INPUT(args.src, args.dtype, args.num_rows, args.channels, &args.src_stride);
    OUTPUT(args.out, args.dtype, args.num_targets, args.channels, &args.out_stride);
    if (picks(args.reduce) || mistake(16))
        OUTPUT(args.arg, LW_INT32, args.num_targets, args.channels, .flags = OPTIONAL);
    require(picks(args.reduce) || !args.arg);
}

static void reference(const void *call)
{
    ref_array arg;
    expect(&args.out, ref_scatter(call, &arg));
    expect(&args.arg, arg);
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(scatter, args),
    .fields = SCATTER_FIELDS(args),
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

/* An arg that names no row of its target selects nothing. */
static int64_t any_row(int64_t target, int64_t channel)
{
    (void)target, (void)channel;
    return random_int(-1, backward.num_rows);
}

static void build_backward(void)
{
    const int64_t targets = backward.num_targets, channels = backward.channels;
    LIST(backward.index, backward.index_type, backward.num_rows, targets - 1);
    INPUT(backward.grad_out, backward.dtype, targets, channels, &backward.grad_out_stride);
    OUTPUT(backward.grad_src, backward.dtype, backward.num_rows, channels, &backward.grad_src_stride);
    if (picks(backward.reduce))
        INDICES(backward.arg, LW_INDEX_INT32, targets, channels, .index = any_row);
}

static void backward_reference(const void *call)
{
    expect(&backward.grad_src, ref_scatter_backward(call));
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(scatter_backward, backward),
    .fields = SCATTER_FIELDS(backward),
    .build = build_backward,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void known_extremes(void)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        make(&op, PLAIN, SHAPE(3, 3, 1, sign < 0 ? LW_REDUCE_MAX : LW_REDUCE_MIN));
        give(&args.src, VALUES(sign * 3, sign, sign * HUGE_VAL));
        give(&args.index, VALUES(0, 0, 2));
        expect_values(&args.out, VALUES(sign, 0, sign * HUGE_VAL), 0);
        expect_values(&args.arg, VALUES(1, 3, 2), 0);
        refuse_value(MEMBER(args, reduce), LW_REDUCE_SUM, LW_ERROR_ARGUMENT);
        check();
    }
}

const test_case index_scatter_tests[] = {DERIVED("", op), DERIVED("backward_", backward_op), TEST(known_extremes), {0}};
