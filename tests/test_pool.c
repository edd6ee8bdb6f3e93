#include "groups.h"
#include "harness/layers.h"

static lw_sparse_max_pool_args args;
static lw_sparse_max_pool_backward_args backward;

#define POOL_FIELDS(a)                                                                                   \
    FIELDS(CHANNELS((a).channels), LAYER_KNOBS, LAYER_ROWS((a).num_inputs), LAYER_ROWS((a).num_outputs), \
           DTYPE((a).dtype, LW_BFLOAT16), RESERVED((a).reserved))

#define SMALL SHAPE(9, 20, LW_CONV_REGULAR, 2, 8)

static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, SMALL_LAYER(UP_TO(12))), SHAPE(UP_TO(9), EVERY, LW_CONV_REGULAR, ANY)),
    .small = SHAPES(SMALL),
    .wide = SHAPES(SHAPE(70, TWO_ROW_LAYER)),
    .large = SHAPES(SHAPE(67, 8009, LW_CONV_REGULAR, 2, 70)),
};

static void build(void)
{
    add_map(&args.map);
    args.max_pairs = layer.info.num_pairs + 1;
    fit_layer(&args.num_inputs, &args.num_outputs, NULL, false);
    afford(2 * layer.info.num_pairs * args.channels);
    INPUT(args.features, args.dtype, args.num_inputs, args.channels, &args.features_stride);
    OUTPUT(args.out, args.dtype, args.num_outputs, args.channels, &args.out_stride);
}

static void reference(const void *call)
{
    expect(&args.out, ref_sparse_max_pool(&geometry, call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(sparse_max_pool, args),
    .fields = POOL_FIELDS(args),
    .relate = draw_layer,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void build_backward(void)
{
    const int64_t channels = backward.channels;
    add_map(&backward.map);
    backward.max_pairs = layer.info.num_pairs + 1;
    fit_layer(&backward.num_inputs, &backward.num_outputs, NULL, false);
    afford(2 * layer.info.num_pairs * channels);
    INPUT(backward.grad_out, backward.dtype, backward.num_outputs, channels, &backward.grad_out_stride);
    INPUT(backward.features, backward.dtype, backward.num_inputs, channels, &backward.features_stride);
    OUTPUT(backward.grad_features, backward.dtype, backward.num_inputs, channels, &backward.grad_features_stride);
}

static void backward_reference(const void *call)
{
    expect(&backward.grad_features, ref_sparse_max_pool_backward(&geometry, call));
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(sparse_max_pool_backward, backward),
    .fields = POOL_FIELDS(backward),
    .relate = draw_layer,
    .build = build_backward,
    .expect = backward_reference,
    .shapes = &shapes,
};

/* Its three taps read the rows 2, 0 and 1. */
static void make_one_window(const test_operator *pass)
{
    draw_call(pass, PLAIN, SHAPE(1, 3, LW_CONV_REGULAR, 1, 3));
    give(&geometry.indices, VALUES(0, 1, 0, 2, 0, 0));
    geometry.padding[0] = 0;
    build_call();
}

static void check_known(value_list features, double max, value_list gradient)
{
    make_one_window(&op);
    give(&args.features, features);
    expect_values(&args.out, VALUES(max), 0);
    check();

    make_one_window(&backward_op);
    give(&backward.features, features);
    give(&backward.grad_out, VALUES(1));
    expect_values(&backward.grad_features, gradient, 0);
    check();
}

static void ties_and_nan(void)
{
    check_known(VALUES(-5, -2, -3), -2, VALUES(0, 1, 0));
    check_known(VALUES(7, 7, 1), 7, VALUES(1, 0, 0));
    check_known(VALUES(7, 7, 7), 7, VALUES(0, 0, 1));
    check_known(VALUES(NAN, NAN, INFINITY), NAN, VALUES(1, 0, 0));
    check_known(VALUES(-INFINITY, -INFINITY, -INFINITY), -INFINITY, VALUES(0, 0, 1));
}

static void bad_rows(void)
{
    make(&op, PLAIN, SMALL);
    refuse_other_rows(MEMBER(args, num_inputs), MEMBER(args, num_outputs));
    make(&backward_op, PLAIN, SMALL);
    refuse_other_rows(MEMBER_OF(backward_op, backward, num_inputs), MEMBER_OF(backward_op, backward, num_outputs));
}

static ref_array forward(void)
{
    const lw_sparse_max_pool_args call = {.num_inputs = backward.num_inputs,
                                          .num_outputs = backward.num_outputs,
                                          .channels = backward.channels,
                                          .features = backward.features};
    return ref_sparse_max_pool(&geometry, &call);
}

static void backward_finite_differences(void)
{
    for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
        make(&backward_op, PLAIN, SHAPE(2, 14, LW_CONV_REGULAR, ndim, 4));
        separate_values(backward.features, backward.num_inputs * backward.channels);
        assert_gradient(forward, backward.grad_out, backward.features,
                        ref_sparse_max_pool_backward(&geometry, &backward));
        check();
    }
}

const test_case pool_tests[] = {
    DERIVED("", op),
    TEST(ties_and_nan),
    TEST(bad_rows),
    DERIVED("backward_", backward_op),
    TEST(backward_finite_differences),
    {0},
};
