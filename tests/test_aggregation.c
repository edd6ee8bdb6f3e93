#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_deformable_aggregation(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_deformable_aggregation_workspace_size(context, args, bytes);
}

typedef lw_deformable_aggregation_args aggregation_args;

static void expect_reference(const void *opaque)
{
    const aggregation_args *args = opaque;
    expect("out", args->out, 0, ref_deformable_aggregation(args));
}

static const test_operator op = {"deformable_aggregation", call, expect_reference, workspace_size,
                                 offsetof(aggregation_args, workspace)};

static aggregation_args sizes(int64_t channels, int64_t groups, int64_t others)
{
    return (aggregation_args){.size = sizeof(aggregation_args),
                              .batch_size = others,
                              .pixels = 30,
                              .channels = channels,
                              .anchors = others,
                              .points = others,
                              .cameras = others,
                              .levels = others,
                              .groups = groups};
}

/* Mostly in view; else on the border, on a pixel's centre, outside or not finite. */
static double random_location(void)
{
    static const double edges[] = {0, 1, -0.0, 0.5, 0.25, 0.125, 0x1p-20, 1 - 0x1p-24, -0.3, 1.5, 1e30, NAN, -INFINITY};
    return one_in(5) ? edges[random_int(0, COUNT(edges) - 1)] : random_real(0, 1);
}

/* Maps lie anywhere in the features, and may share pixels. */
static void place_maps(variant v, aggregation_args *args)
{
    const int64_t maps = args->cameras * args->levels, side = (int64_t)sqrt((double)args->pixels);
    args->spatial_shape = new_indices(v, maps, 2, 0, 1, side);
    args->scale_start_index = new_indices(v, maps, 1, 0, 0, 0);
    for (int64_t map = 0; map < maps; map++) {
        const int64_t last = args->pixels - ref_load_index(args->spatial_shape, v.index_type, 2 * map) *
                                                ref_load_index(args->spatial_shape, v.index_type, 2 * map + 1);
        set_index(args->scale_start_index, v.index_type, map,
                  one_in(2) ? last * random_int(0, 1) : random_int(0, last));
    }
}

static aggregation_args make(variant v, aggregation_args args)
{
    const int64_t samples = args.batch_size * args.anchors * args.points * args.cameras;
    const int64_t weights = args.levels * args.groups;
    args.dtype = v.dtype;
    args.index_type = v.index_type;
    args.location_dtype = one_in(2) ? v.dtype : LW_FLOAT32;
    args.weights_dtype = one_in(2) ? v.dtype : LW_FLOAT32;
    args.features_stride = pick_stride(v, args.channels);
    args.features = new_input(v, args.batch_size * args.pixels, args.channels, args.features_stride);
    args.weights = new_input((variant){.dtype = args.weights_dtype}, samples, weights, 0);
    args.sampling_location = new_output(args.location_dtype, samples, 2, 0);
    for (int64_t i = 0; i < 2 * samples; i++) {
        set_value(args.sampling_location, args.location_dtype, i, random_location());
        /* A skipped sample's weights must not show. */
        const double location = ref_load(args.sampling_location, args.location_dtype, i);
        for (int64_t w = 0; w < weights && !(location > 0 && location < 1); w++)
            set_value(args.weights, args.weights_dtype, i / 2 * weights + w, NAN);
    }
    place_maps(v, &args);
    args.out = new_output(v.dtype, args.batch_size * args.anchors, args.channels, 0);
    return args;
}

static aggregation_args random_sizes(int64_t channels, int64_t groups)
{
    aggregation_args args = sizes(channels, groups, 1);
    args.batch_size = random_int(1, 2);
    args.pixels = random_int(1, 20);
    args.anchors = random_int(1, 2);
    args.points = random_int(1, 3);
    args.cameras = random_int(1, 2);
    args.levels = random_int(1, 3);
    return args;
}

static void check_random_sizes(variant v, int64_t channels, int64_t groups)
{
    aggregation_args args = make(v, random_sizes(channels, groups));
    check(&op, &args);
}

static void every_width_and_grouping(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++)
            check_random_sizes(random_variant(dtype), channels, 1);
        for (int64_t groups = 2; groups <= channels; groups++)
            if (channels % groups == 0)
                check_random_sizes(any_variant(), channels, groups);
    }
    for (int64_t groups = 1; groups <= 768; groups *= 2)
        check_random_sizes(any_variant(), groups < 512 ? 768 : 512, groups);
}

static void each_count_zero_or_large(void)
{
    for (int i = 0; i < 10; i++) {
        aggregation_args args = sizes(24, 3, 2);
        int64_t *const counts[] = {&args.batch_size, &args.anchors, &args.points, &args.cameras, &args.levels};
        *counts[i / 2] = i % 2 ? 131 : 0;
        args = make(any_variant(), args);
        check(&op, &args);
    }
}

static void known_samples(void)
{
    aggregation_args args = sizes(1, 1, 1);
    args.pixels = 4;
    args.anchors = 4;
    args = make(PLAIN, args);
    args.features = array_of(LW_FLOAT32, VALUES(1, 2, 3, 4));
    args.spatial_shape = array_of(LW_INT32, VALUES(2, 2));
    args.scale_start_index = array_of(LW_INT32, VALUES(0));
    args.sampling_location = array_of(LW_FLOAT32, VALUES(0.5, 0.5, 0.75, 0.25, 0, 0.5, 0.125, 0.25));
    args.weights = array_of(LW_FLOAT32, VALUES(1, 1, 1, 1));
    expect_values(args.out, LW_FLOAT32, VALUES(2.5, 2, 0, 0.75), 0);
    check(&op, &args);
}

/* On a long map an FMA in the position moves a sample by far more than the bound. */
static void positions_are_plain_fp32(void)
{
    aggregation_args args = sizes(1, 1, 1);
    args.pixels = 30011;
    args.anchors = 500;
    args = make(PLAIN, args);
    args.spatial_shape = array_of(LW_INT32, VALUES(1, 30011));
    args.scale_start_index = array_of(LW_INT32, VALUES(0));
    check(&op, &args);
}

static void offsets_past_int32(void)
{
    for (int64_t batch_size = 1; batch_size <= 2; batch_size++) {
        aggregation_args args = sizes(70, 2, 3);
        args.batch_size = batch_size;
        args.pixels = 2 / batch_size;
        args = make((variant){.layout = WIDE}, args);
        check(&op, &args);
    }
}

static void threads(void)
{
    aggregation_args args = sizes(128, 4, 2);
    args.pixels = 500;
    args.anchors = 101;
    args.points = 7;
    args = make((variant){.layout = STRIDED}, args);
    check_threaded(&op, &args);
}

static void bad_maps(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        aggregation_args args = make((variant){.index_type = type}, sizes(6, 2, 2));
        const int64_t huge = type == LW_INDEX_INT64 ? (INT64_C(1) << 62) + 1 : (1 << 30) + 1;
        args.spatial_shape = array_of(ref_index_dtype(type), VALUES(4, 4, 0, 3, 2, 2, 2, 5));
        args.scale_start_index = array_of(ref_index_dtype(type), VALUES(0, 16, 16, 20));
        refuse_index(MEMBER(args, spatial_shape), type, 5, -2, "spatial_shape[");
        refuse_index(MEMBER(args, spatial_shape), type, 0, huge, "spatial_shape");
        refuse_index(MEMBER(args, scale_start_index), type, 0, -1, "scale_start_index[");
        refuse_index(MEMBER(args, scale_start_index), type, 3, 21, "scale_start_index[");
        refuse_index(MEMBER(args, scale_start_index), type, 3, (huge - 2) * 2 + 1, "scale_start_index[");
        check(&op, &args);
    }
}

static void refusals(void)
{
    aggregation_args args = make(PLAIN, sizes(6, 2, 2));
    refuse_count(MEMBER(args, batch_size), LW_MAX_ROWS);
    refuse_count(MEMBER(args, pixels), LW_MAX_ROWS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_count(MEMBER(args, anchors), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, points), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, cameras), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, levels), LW_MAX_ROWS / 32);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, location_dtype), LW_FLOAT16);
    refuse_enum(MEMBER(args, weights_dtype), LW_BFLOAT16);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_value(MEMBER(args, groups), -2, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, groups), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, groups), 4, LW_ERROR_ARGUMENT);
    refuse_array(MEMBER(args, features));
    refuse_array(MEMBER(args, spatial_shape));
    refuse_array(MEMBER(args, scale_start_index));
    refuse_array(MEMBER(args, sampling_location));
    refuse_array(MEMBER(args, weights));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, out), args.features);
    refuse_pointer(MEMBER(args, out), args.weights);
    refuse_stride(MEMBER(args, features_stride));
    check_conventions(&op, &args);
}

static lw_status backward_call(const lw_context *context, const void *args)
{
    return lw_deformable_aggregation_backward(context, args);
}

static lw_status backward_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_deformable_aggregation_backward_workspace_size(context, args, bytes);
}

static void expect_gradients(const void *opaque)
{
    const lw_deformable_aggregation_backward_args *args = opaque;
    const ref_aggregation_gradients want = ref_deformable_aggregation_backward(args);
    expect("grad_features", args->grad_features, 0, want.features);
    expect("grad_location", args->grad_location, 0, want.location);
    expect("grad_weights", args->grad_weights, 0, want.weights);
}

static const test_operator backward_op = {"deformable_aggregation_backward", backward_call, expect_gradients,
                                          backward_workspace_size,
                                          offsetof(lw_deformable_aggregation_backward_args, workspace)};

typedef lw_deformable_aggregation_backward_args backward_args;

enum { FEATURES = 1, LOCATION = 2, WEIGHTS = 4, ALL_GRADIENTS = 7 };

static backward_args make_backward(aggregation_args forward, int wanted)
{
    backward_args args = {.size = sizeof args,
                          .batch_size = forward.batch_size,
                          .pixels = forward.pixels,
                          .channels = forward.channels,
                          .anchors = forward.anchors,
                          .points = forward.points,
                          .cameras = forward.cameras,
                          .levels = forward.levels,
                          .groups = forward.groups,
                          .features = forward.features,
                          .spatial_shape = forward.spatial_shape,
                          .scale_start_index = forward.scale_start_index,
                          .sampling_location = forward.sampling_location,
                          .weights = forward.weights,
                          .features_stride = forward.features_stride,
                          .dtype = forward.dtype,
                          .location_dtype = forward.location_dtype,
                          .weights_dtype = forward.weights_dtype,
                          .index_type = forward.index_type};
    const int64_t samples = args.batch_size * args.anchors * args.points * args.cameras;
    args.grad_out = new_input((variant){.dtype = args.dtype}, args.batch_size * args.anchors, args.channels, 0);
    if (wanted & FEATURES)
        args.grad_features = new_output(args.dtype, args.batch_size * args.pixels, args.channels, 0);
    if (wanted & LOCATION)
        args.grad_location = new_output(args.location_dtype, samples, 2, 0);
    if (wanted & WEIGHTS)
        args.grad_weights = new_output(args.weights_dtype, samples, args.levels * args.groups, 0);
    return args;
}

/* Features stay finite: whether an infinite one gives infinity or NaN depends on how the products are grouped. */
static void check_backward(variant v, aggregation_args shape, int wanted)
{
    v.specials = false;
    backward_args args = make_backward(make(v, shape), wanted);
    check(&backward_op, &args);
}

static void backward_every_width_and_grouping(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++)
            check_backward(random_variant(dtype), random_sizes(channels, 1), ALL_GRADIENTS);
        for (int64_t groups = 2; groups <= channels; groups++)
            if (channels % groups == 0)
                check_backward(any_variant(), random_sizes(channels, groups), (int)random_int(0, ALL_GRADIENTS));
    }
    check_backward(any_variant(), random_sizes(768, 3), ALL_GRADIENTS);
}

static void backward_odd_shapes(void)
{
    for (int i = 0; i < 10; i++) {
        aggregation_args shape = sizes(24, 3, 2);
        int64_t *const counts[] = {&shape.batch_size, &shape.anchors, &shape.points, &shape.cameras, &shape.levels};
        *counts[i / 2] = i % 2 ? 131 : 0;
        check_backward(any_variant(), shape, ALL_GRADIENTS);
    }
    /* Every map lies on the same two pixels. */
    aggregation_args shape = sizes(70, 2, 3);
    shape.batch_size = 1;
    shape.pixels = 2;
    check_backward((variant){.layout = WIDE}, shape, ALL_GRADIENTS);
}

static ref_array forward_reference(const void *args)
{
    return ref_deformable_aggregation(args);
}

/* Clang's UBSan reports an offset from NULL, even one of 0. */
static void backward_takes_null_for_empty_arrays(void)
{
    for (int i = 0; i < 2; i++) {
        backward_args args = make_backward(make(PLAIN, i ? sizes(8, 2, 0) : sizes(0, 0, 2)), 0);
        args.grad_out = args.weights = NULL;
        if (i) {
            args.batch_size = 1;
            args.features = new_input(PLAIN, args.pixels, args.channels, 0);
            args.grad_features = new_output(LW_FLOAT32, args.pixels, args.channels, 0);
        } else {
            args.grad_location = new_output(LW_FLOAT32, 16, 2, 0);
        }
        check(&backward_op, &args);
    }
}

static void backward_workspace_of_vast_anchors(void)
{
    float unused;
    backward_args args = {.size = sizeof args,
                          .pixels = LW_MAX_ROWS,
                          .anchors = 1,
                          .points = LW_MAX_ROWS,
                          .cameras = LW_MAX_ROWS,
                          .grad_features = &unused};
    int64_t bytes = -1;
    assert_int_equal(lw_deformable_aggregation_backward_workspace_size(NULL, &args, &bytes), LW_OK);
    assert_in_range(bytes, 0, 1 << 16);
    args.batch_size = 1;
    assert_int_equal(lw_deformable_aggregation_backward_workspace_size(NULL, &args, &bytes), LW_ERROR_LIMIT);
    assert_error_names("workspace");
}

static void backward_finite_differences(void)
{
    const aggregation_args forward = make(PLAIN, sizes(4, 2, 2));
    backward_args args = make_backward(forward, ALL_GRADIENTS);
    /* On maps this small an odd number of 64ths is exact in fp32, and more than a step from any kink. */
    for (int64_t i = 0; i < 32; i++)
        set_value(forward.sampling_location, LW_FLOAT32, i, (double)(2 * random_int(-2, 33) + 1) / 64);
    for (int64_t i = 0; i < 64; i++)
        set_value(forward.weights, LW_FLOAT32, i, random_real(-1, 1));
    const differentiable f = {forward_reference, &forward, args.grad_out};
    const ref_aggregation_gradients gradients = ref_deformable_aggregation_backward(&args);
    assert_gradient(f, "features", forward.features, gradients.features);
    assert_gradient(f, "sampling_location", forward.sampling_location, gradients.location);
    assert_gradient(f, "weights", forward.weights, gradients.weights);
    check(&backward_op, &args);
}

static void backward_threads(void)
{
    for (int64_t pixels = 9; pixels <= 909; pixels += 900) {
        aggregation_args shape = sizes(128, 4, 2);
        shape.pixels = pixels;
        shape.anchors = 101;
        shape.points = 7;
        backward_args args = make_backward(make((variant){.layout = STRIDED}, shape), ALL_GRADIENTS);
        check_threaded(&backward_op, &args);
    }
}

static void backward_refusals(void)
{
    backward_args args = make_backward(make(PLAIN, sizes(6, 2, 2)), ALL_GRADIENTS);
    refuse_index(BACKWARD(args, scale_start_index), args.index_type, 3, 30, "scale_start_index[");
    refuse_count(BACKWARD(args, pixels), LW_MAX_ROWS);
    refuse_count(BACKWARD(args, anchors), LW_MAX_ROWS / 32);
    refuse_value(BACKWARD(args, groups), 4, LW_ERROR_ARGUMENT);
    refuse_enum(BACKWARD(args, dtype), LW_INT32);
    refuse_enum(BACKWARD(args, location_dtype), LW_FLOAT16);
    refuse_array(BACKWARD(args, grad_out));
    refuse_array(BACKWARD(args, features));
    refuse_array(BACKWARD(args, sampling_location));
    refuse_array(BACKWARD(args, weights));
    refuse_pointer(BACKWARD(args, grad_features), args.features);
    refuse_pointer(BACKWARD(args, grad_location), args.sampling_location);
    refuse_pointer(BACKWARD(args, grad_weights), args.grad_features);
    refuse_stride(BACKWARD(args, features_stride));
    check_conventions(&backward_op, &args);
}

const test_case aggregation_tests[] = {
    TEST(every_width_and_grouping),
    TEST(each_count_zero_or_large),
    TEST(known_samples),
    TEST(positions_are_plain_fp32),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(bad_maps),
    TEST(refusals),
    TEST(backward_every_width_and_grouping),
    TEST(backward_odd_shapes),
    TEST(backward_takes_null_for_empty_arrays),
    TEST(backward_workspace_of_vast_anchors),
    TEST(backward_finite_differences),
    TEST(backward_threads),
    TEST(backward_refusals),
    {0},
};
