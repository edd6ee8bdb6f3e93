#include "groups.h"
#include "harness/layers.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_sparse_max_pool(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_sparse_max_pool_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_sparse_max_pool_args *args = opaque;
    expect("out", args->out, args->out_stride, ref_sparse_max_pool(&layer.geometry, args));
}

static const test_operator op = {"sparse_max_pool", call, expect_reference, workspace_size,
                                 offsetof(lw_sparse_max_pool_args, workspace)};

static lw_status backward_call(const lw_context *context, const void *args)
{
    return lw_sparse_max_pool_backward(context, args);
}

static lw_status backward_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_sparse_max_pool_backward_workspace_size(context, args, bytes);
}

static void expect_gradients(const void *opaque)
{
    const lw_sparse_max_pool_backward_args *args = opaque;
    expect("grad_features", args->grad_features, args->grad_features_stride,
           ref_sparse_max_pool_backward(&layer.geometry, args));
}

static const test_operator backward_op = {"sparse_max_pool_backward", backward_call, expect_gradients,
                                          backward_workspace_size,
                                          offsetof(lw_sparse_max_pool_backward_args, workspace)};

static lw_sparse_max_pool_args make(variant v, lw_conv_map_args geometry, int64_t channels)
{
    build_layer(geometry);
    lw_sparse_max_pool_args args = {.size = sizeof args,
                                    .num_inputs = layer.info.num_inputs,
                                    .num_outputs = layer.info.num_outputs,
                                    .channels = channels,
                                    .map = layer.map,
                                    .map_bytes = layer.info.map_bytes,
                                    .dtype = v.dtype};
    args.features_stride = pick_stride(v, channels);
    args.out_stride = pick_stride(v, channels);
    args.features = new_input(v, args.num_inputs, channels, args.features_stride);
    args.out = new_output(v.dtype, args.num_outputs, channels, args.out_stride);
    return args;
}

static lw_sparse_max_pool_backward_args make_backward(variant v, lw_sparse_max_pool_args forward)
{
    lw_sparse_max_pool_backward_args args = {.size = sizeof args,
                                             .num_inputs = forward.num_inputs,
                                             .num_outputs = forward.num_outputs,
                                             .channels = forward.channels,
                                             .map = forward.map,
                                             .map_bytes = forward.map_bytes,
                                             .features = forward.features,
                                             .features_stride = forward.features_stride,
                                             .dtype = v.dtype};
    args.grad_out_stride = pick_stride(v, args.channels);
    args.grad_features_stride = pick_stride(v, args.channels);
    args.grad_out = new_input(v, args.num_outputs, args.channels, args.grad_out_stride);
    args.grad_features = new_output(v.dtype, args.num_inputs, args.channels, args.grad_features_stride);
    return args;
}

static void check_pass(bool backward, void (*checker)(const test_operator *, void *), variant v,
                       lw_conv_map_args geometry, int64_t channels)
{
    lw_sparse_max_pool_args args = make(v, geometry, channels);
    if (backward) {
        lw_sparse_max_pool_backward_args backward_args = make_backward(v, args);
        checker(&backward_op, &backward_args);
    } else {
        checker(&op, &args);
    }
}

static void every_width(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++)
        for (int i = 0; i < 6; i++)
            check_pass(i % 2, check, random_variant((lw_dtype)(i / 2)), small_layer(random_int(1, 12)), channels);
}

static void every_row_count(void)
{
    for (int64_t i = 0; i <= 2 * MAX_WIDTH + 1; i++) {
        const lw_conv_map_args geometry = random_geometry(LW_CONV_REGULAR, random_int(1, LW_MAX_DIMS));
        check_pass(i % 2, check, any_variant(), with_random_rows(any_variant(), geometry, i / 2), random_int(1, 9));
    }
}

/* One window, whose three taps read the rows 2, 0 and 1. */
static void check_known(value_list features, double max, value_list gradient)
{
    for (int backward = 0; backward < 2; backward++) {
        lw_conv_map_args geometry = with_rows(cube(LW_CONV_REGULAR, 1, 3), VALUES(0, 1, 0, 2, 0, 0));
        geometry.padding[0] = 0;
        lw_sparse_max_pool_args args = make(PLAIN, geometry, 1);
        args.features = array_of(LW_FLOAT32, features);
        lw_sparse_max_pool_backward_args backward_args = make_backward(PLAIN, args);
        backward_args.grad_out = array_of(LW_FLOAT32, VALUES(1));
        if (backward) {
            expect_values(backward_args.grad_features, LW_FLOAT32, gradient, 0);
            check(&backward_op, &backward_args);
        } else {
            expect_values(args.out, LW_FLOAT32, VALUES(max), 0);
            check(&op, &args);
        }
    }
}

static void ties_and_nan(void)
{
    check_known(VALUES(-5, -2, -3), -2, VALUES(0, 1, 0));
    check_known(VALUES(7, 7, 1), 7, VALUES(1, 0, 0));
    check_known(VALUES(7, 7, 7), 7, VALUES(0, 0, 1));
    check_known(VALUES(NAN, NAN, INFINITY), NAN, VALUES(1, 0, 0));
    check_known(VALUES(-INFINITY, -INFINITY, -INFINITY), -INFINITY, VALUES(0, 0, 1));
}

static ref_array forward_reference(const void *args)
{
    return ref_sparse_max_pool(&layer.geometry, args);
}

static void finite_differences(void)
{
    for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
        const lw_sparse_max_pool_args forward =
            make(PLAIN, with_random_rows(PLAIN, cube(LW_CONV_REGULAR, ndim, 4), 14), 2);
        separate_values(forward.features, forward.num_inputs * forward.channels);
        lw_sparse_max_pool_backward_args args = make_backward(PLAIN, forward);
        assert_gradient((differentiable){forward_reference, &forward, args.grad_out}, "features", forward.features,
                        ref_sparse_max_pool_backward(&layer.geometry, &args));
        check(&backward_op, &args);
    }
}

static void offsets_past_int32(void)
{
    for (int backward = 0; backward < 2; backward++)
        check_pass(backward, check, (variant){.layout = WIDE}, two_row_layer(), 70);
}

static void threads(void)
{
    for (int backward = 0; backward < 2; backward++)
        check_pass(backward, check_threaded, any_variant(), with_random_rows(PLAIN, cube(LW_CONV_REGULAR, 2, 70), 8009),
                   67);
}

static void refusals(void)
{
    lw_sparse_max_pool_args args = make(PLAIN, with_random_rows(PLAIN, cube(LW_CONV_REGULAR, 2, 8), 20), 9);
    refuse_wrong_map(MEMBER(args, map), MEMBER(args, map_bytes), MEMBER(args, num_inputs), MEMBER(args, num_outputs));
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, features));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, out), args.features);
    refuse_pointer(MEMBER(args, out), args.map);
    refuse_stride(MEMBER(args, features_stride));
    refuse_output_stride(MEMBER(args, out_stride), args.channels);
    check_conventions(&op, &args);
}

static void backward_refusals(void)
{
    lw_sparse_max_pool_backward_args args =
        make_backward(PLAIN, make(PLAIN, with_random_rows(PLAIN, cube(LW_CONV_REGULAR, 2, 8), 20), 9));
    refuse_wrong_map(BACKWARD(args, map), BACKWARD(args, map_bytes), BACKWARD(args, num_inputs),
                     BACKWARD(args, num_outputs));
    refuse_count(BACKWARD(args, channels), LW_MAX_CHANNELS);
    refuse_enum(BACKWARD(args, dtype), LW_INT32);
    refuse_enum(BACKWARD(args, reserved), 1);
    refuse_array(BACKWARD(args, grad_out));
    refuse_array(BACKWARD(args, features));
    refuse_array(BACKWARD(args, grad_features));
    refuse_pointer(BACKWARD(args, grad_features), args.features);
    refuse_stride(BACKWARD(args, grad_out_stride));
    refuse_stride(BACKWARD(args, features_stride));
    refuse_output_stride(BACKWARD(args, grad_features_stride), args.channels);
    check_conventions(&backward_op, &args);
}

const test_case pool_tests[] = {
    TEST(every_width),        TEST(every_row_count),    TEST(ties_and_nan),
    TEST(finite_differences), TEST(offsets_past_int32), TEST(threads),
    TEST(refusals),           TEST(backward_refusals),  {0},
};
