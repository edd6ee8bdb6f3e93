#include "maps.h"

/* The backward pass makes its inputs in `args` too. */
static lw_deformable_aggregation_args args;
static lw_deformable_aggregation_backward_args backward;

static int64_t samples(void)
{
    return times(args.batch_size * args.anchors, args.points * args.cameras);
}

/* A skipped sample's weights must not show. */
static double weight(int64_t sample, int64_t col)
{
    for (int axis = 0; axis < 2 && arrays_are_real(); axis++) {
        const double at = ref_load(args.sampling_location, args.location_dtype, 2 * sample + axis);
        if (!(at > 0 && at < 1))
            return NAN;
    }
    return fuzzing() ? not_infinite(sample, col) : random_real(-4, 4);
}

static int64_t in_whole_groups(int64_t channels, int64_t groups)
{
    return groups ? (channels + groups - 1) / groups * groups : 0;
}

static void add_samples(const void **sampling_location, const void **weights)
{
    afford(times(times(samples(), 32 * args.levels), args.channels + 1));
    INPUT(*sampling_location, args.location_dtype, samples(), 2, .element = location);
    args.sampling_location = *sampling_location;
    INPUT(*weights, args.weights_dtype, samples(), args.levels * args.groups, .element = weight);
}

#define AGGREGATION_FIELDS(a)                                                                                       \
    FIELDS(CHANNELS((a).channels), SIZE((a).groups, 0, LW_MAX_CHANNELS, 8), FEW((a).pixels, 60),                    \
           FEW((a).batch_size, 2), ROWS((a).anchors), FEW((a).points, 32), FEW((a).cameras, 3), FEW((a).levels, 3), \
           TYPE_FIELDS(a))

#define FEW_SAMPLES UP_TO(20), UP_TO(2), UP_TO(2), UP_TO(3), UP_TO(2), UP_TO(3)
#define SMALL SHAPE(6, 2, 30, 2, 2, 2, 2, 2)

static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(EVERY, 1, FEW_SAMPLES), SHAPE(768, 3, FEW_SAMPLES), SHAPE(0, 0, 30, 2, 2, 2, 2, 2),
               SHAPE(8, 2, 30, 1, 0, 0, 0, 0), SHAPE(24, 3, 30, 0, 2, 2, 2, 2), SHAPE(24, 3, 30, 131, 2, 2, 2, 2),
               SHAPE(24, 3, 30, 2, 0, 2, 2, 2), SHAPE(24, 3, 30, 2, 131, 2, 2, 2), SHAPE(24, 3, 30, 2, 2, 0, 2, 2),
               SHAPE(24, 3, 30, 2, 2, 131, 2, 2), SHAPE(24, 3, 30, 2, 2, 2, 0, 2), SHAPE(24, 3, 30, 2, 2, 2, 131, 2),
               SHAPE(24, 3, 30, 2, 2, 2, 2, 0), SHAPE(24, 3, 30, 2, 2, 2, 2, 131)),
    .small = SHAPES(SMALL),
    .wide = SHAPES(SHAPE(70, 2, 2, 1, 3, 3, 3, 3), SHAPE(70, 2, 1, 2, 3, 3, 3, 3)),
    .large = SHAPES(SHAPE(128, 4, 909, 2, 101, 7, 2, 2), SHAPE(128, 4, 9, 2, 101, 7, 2, 2)),
};

static void relate(void)
{
    args.channels = in_whole_groups(args.channels, args.groups);
    relate_types(args.dtype, &args.location_dtype, &args.weights_dtype);
}

/* A test's weights are never 0, so its features may be infinite. */
static void build(void)
{
    ADD_MAPS(args, spatial_shape, scale_start_index, args.cameras * args.levels);
    add_samples(&args.sampling_location, &args.weights);
    INPUT(args.features, args.dtype, args.batch_size * args.pixels, args.channels, &args.features_stride,
          .element = fuzzing() ? not_infinite : any_value);
    OUTPUT(args.out, args.dtype, args.batch_size * args.anchors, args.channels);
}

static void rules(void)
{
    require(times(times(4 * args.anchors, args.points), maps.count) <= LW_MAX_ROWS);
    require(args.groups ? args.channels % args.groups == 0 : args.channels == 0);
    require_maps();
}

static void reference(const void *call)
{
    expect(&args.out, ref_deformable_aggregation(call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(deformable_aggregation, args),
    .fields = AGGREGATION_FIELDS(args),
    .relate = relate,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

static void relate_backward(void)
{
    backward.channels = in_whole_groups(backward.channels, backward.groups);
    relate_types(backward.dtype, &backward.location_dtype, &backward.weights_dtype);
}

static void copy_to_forward(void)
{
    memcpy(&args, &backward, offsetof(lw_deformable_aggregation_args, features)); /* both begin with the sizes */
    args.features = backward.features;
    args.spatial_shape = backward.spatial_shape;
    args.scale_start_index = backward.scale_start_index;
    args.weights = backward.weights;
    args.features_stride = backward.features_stride;
    args.dtype = backward.dtype;
    args.location_dtype = backward.location_dtype;
    args.weights_dtype = backward.weights_dtype;
    args.index_type = backward.index_type;
}

static void build_backward(void)
{
    copy_to_forward();
    const int64_t pixels = args.batch_size * args.pixels;
    ADD_MAPS(backward, spatial_shape, scale_start_index, args.cameras * args.levels);
    add_samples(&backward.sampling_location, &backward.weights);
    INPUT(backward.features, args.dtype, pixels, args.channels, &backward.features_stride, .element = not_infinite);
    INPUT(backward.grad_out, args.dtype, args.batch_size * args.anchors, args.channels, .element = not_infinite);
    OUTPUT(backward.grad_features, args.dtype, pixels, args.channels, .flags = OPTIONAL);
    OUTPUT(backward.grad_location, args.location_dtype, samples(), 2, .flags = OPTIONAL);
    OUTPUT(backward.grad_weights, args.weights_dtype, samples(), args.levels * args.groups, .flags = OPTIONAL);
    copy_to_forward();
}

static void backward_reference(const void *call)
{
    const ref_sampling_gradients want = ref_deformable_aggregation_backward(call);
    expect(&backward.grad_features, want.features);
    expect(&backward.grad_location, want.location);
    expect(&backward.grad_weights, want.weights);
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(deformable_aggregation_backward, backward),
    .fields = AGGREGATION_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void check_both(shape sizes)
{
    variant v = any_variant();
    check_shape(&op, v, sizes);
    v.absent = one_in(2) ? 0 : random_int(1, 7);
    check_shape(&backward_op, v, sizes);
}

static void every_grouping(void)
{
    for (int64_t groups = 2; groups <= MAX_WIDTH; groups++)
        for (int64_t channels = groups; channels <= MAX_WIDTH; channels += groups)
            check_both(SHAPE(channels, groups, FEW_SAMPLES));
    for (int64_t groups = 1; groups <= 768; groups *= 2)
        check_both(SHAPE(groups < 512 ? 768 : 512, groups, FEW_SAMPLES));
}

static void make_one_map(int64_t height, int64_t width, int64_t anchors)
{
    make(&op, PLAIN, SHAPE(1, 1, height * width, 1, anchors, 1, 1, 1));
    give(&args.spatial_shape, VALUES((double)height, (double)width));
    give(&args.scale_start_index, VALUES(0));
}

static void known_samples(void)
{
    make_one_map(2, 2, 4);
    give(&args.features, VALUES(1, 2, 3, 4));
    give(&args.sampling_location, VALUES(0.5, 0.5, 0.75, 0.25, 0, 0.5, 0.125, 0.25));
    give(&args.weights, VALUES(1, 1, 1, 1));
    expect_values(&args.out, VALUES(2.5, 2, 0, 0.75), 0);
    check();
}

/* On a long map an FMA in the position moves a sample by far more than the bound. */
static void positions_are_plain_fp32(void)
{
    make_one_map(1, 30011, 500);
    check();
}

static void bad_maps(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        const int64_t huge = type == LW_INDEX_INT64 ? (INT64_C(1) << 62) + 1 : (1 << 30) + 1;
        make(&op, (variant){.index_type = type}, SMALL);
        give(&args.spatial_shape, VALUES(4, 4, 0, 3, 2, 2, 2, 5));
        give(&args.scale_start_index, VALUES(0, 16, 16, 20));
        refuse_index(&args.spatial_shape, 5, -2, "spatial_shape[");
        refuse_index(&args.spatial_shape, 0, huge, "spatial_shape");
        refuse_index(&args.scale_start_index, 0, -1, "scale_start_index[");
        refuse_index(&args.scale_start_index, 3, 21, "scale_start_index[");
        refuse_index(&args.scale_start_index, 3, (huge - 2) * 2 + 1, "scale_start_index[");
        check();
    }
    make(&backward_op, PLAIN, SMALL);
    refuse_index(&backward.scale_start_index, 3, 30, "scale_start_index[");
}

static void bad_scalars(void)
{
    make(&op, PLAIN, SMALL);
    refuse_count(MEMBER(args, anchors), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, points), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, cameras), LW_MAX_ROWS / 32);
    refuse_count(MEMBER(args, levels), LW_MAX_ROWS / 32);
    refuse_enum(MEMBER(args, location_dtype), LW_FLOAT16);
    refuse_enum(MEMBER(args, weights_dtype), LW_BFLOAT16);
    refuse_value(MEMBER(args, groups), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, groups), 4, LW_ERROR_ARGUMENT);
    make(&backward_op, PLAIN, SMALL);
    refuse_count(MEMBER_OF(backward_op, backward, anchors), LW_MAX_ROWS / 32);
    refuse_enum(MEMBER_OF(backward_op, backward, location_dtype), LW_FLOAT16);
    refuse_value(MEMBER_OF(backward_op, backward, groups), 4, LW_ERROR_ARGUMENT);
}

static void backward_workspace_of_vast_anchors(void)
{
    float unused;
    lw_deformable_aggregation_backward_args vast = {.size = sizeof vast, .anchors = 1, .grad_features = &unused};
    vast.pixels = vast.points = vast.cameras = LW_MAX_ROWS;
    int64_t bytes = -1;
    assert_int_equal(lw_deformable_aggregation_backward_workspace_size(NULL, &vast, &bytes), LW_OK);
    assert_in_range(bytes, 0, 1 << 16);
    vast.batch_size = 1;
    assert_int_equal(lw_deformable_aggregation_backward_workspace_size(NULL, &vast, &bytes), LW_ERROR_LIMIT);
    assert_error_names("workspace");
}

static ref_array forward(void)
{
    return ref_deformable_aggregation(&args);
}

static void backward_finite_differences(void)
{
    make(&backward_op, PLAIN, SHAPE(4, 2, 30, 2, 2, 2, 2, 2));
    /* On maps this small an odd number of 64ths is exact in fp32, and more than a step from any kink. */
    for (int64_t i = 0; i < 8; i++)
        set_index(args.spatial_shape, LW_INDEX_INT32, i, random_int(1, 5));
    give(&backward.scale_start_index, VALUES(0, 5, 2, 3));
    for (int64_t i = 0; i < 32; i++)
        set_value(args.sampling_location, LW_FLOAT32, i, (double)(2 * random_int(-2, 33) + 1) / 64);
    for (int64_t i = 0; i < 64; i++)
        set_value(args.weights, LW_FLOAT32, i, random_real(-1, 1));
    const ref_sampling_gradients gradients = ref_deformable_aggregation_backward(&backward);
    assert_gradient(forward, backward.grad_out, args.features, gradients.features);
    assert_gradient(forward, backward.grad_out, args.sampling_location, gradients.location);
    assert_gradient(forward, backward.grad_out, args.weights, gradients.weights);
    check();
}

const test_case aggregation_tests[] = {
    DERIVED("", op),
    TEST(every_grouping),
    TEST(known_samples),
    TEST(positions_are_plain_fp32),
    TEST(bad_maps),
    TEST(bad_scalars),
    DERIVED("backward_", backward_op),
    TEST(backward_workspace_of_vast_anchors),
    TEST(backward_finite_differences),
    {0},
};
