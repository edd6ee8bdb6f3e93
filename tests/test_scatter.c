#include "groups.h"

static lw_dynamic_scatter_args args;
static lw_dynamic_scatter_backward_args backward;

/* Now and then the first points are in no voxel. */
static void add_voxels(const void **prefix_sum, const void **argsort, int64_t points, int64_t voxels,
                       lw_index_type type)
{
    LIST(*prefix_sum, type, voxels, points, .flags = RISING);
    LIST(*argsort, type, points, points - 1, .flags = PERMUTATION);
    if (voxels && arrays_are_real() && !vary(2))
        set_index(*prefix_sum, type, 0, 0);
}

#define SCATTER_FIELDS(a)                                                                                          \
    FIELDS(ROWS((a).num_points), ROWS((a).num_voxels), CHANNELS((a).channels), CHOICE((a).reduce, LW_REDUCE_MEAN), \
           DTYPE((a).dtype, LW_BFLOAT16), INDEX_TYPE((a).index_type), RESERVED((a).reserved))

static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(UP_TO(20), UP_TO(6), EVERY, EVERY), SHAPE(0, 0, 9, EVERY), SHAPE(0, 3, 70, EVERY),
               SHAPE(7, 0, 9, EVERY), SHAPE(9, 900, 5, EVERY), SHAPE(70001, 1, 3, EVERY), SHAPE(9, 2, 2053, EVERY)),
    .small = SHAPES(SHAPE(20, 6, 9, EVERY)),
    .wide = SHAPES(SHAPE(2, 2, 70, EVERY)),
    .large = SHAPES(SHAPE(12007, 9, 67, LW_REDUCE_SUM), SHAPE(12007, 2003, 67, EVERY)),
};

static void build(void)
{
    add_voxels(&args.prefix_sum, &args.argsort, args.num_points, args.num_voxels, args.index_type);
    INPUT(args.feats, args.dtype, args.num_points, args.channels, &args.feats_stride);
    OUTPUT(args.voxel_feats, args.dtype, args.num_voxels, args.channels, &args.voxel_feats_stride);
    if (args.reduce == LW_REDUCE_MAX || mistake(16))
        OUTPUT(args.compare_mask, REF_UINT8, args.num_points, (args.channels + 7) / 8, .flags = OPTIONAL);
    require(args.reduce == LW_REDUCE_MAX || !args.compare_mask);
}

static void reference(const void *call)
{
    ref_array mask;
    expect(&args.voxel_feats, ref_dynamic_scatter(call, &mask));
    expect(&args.compare_mask, mask);
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(dynamic_scatter, args),
    .fields = SCATTER_FIELDS(args),
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

/* The formula holds for any mask. */
static void build_backward(void)
{
    const int64_t points = backward.num_points, channels = backward.channels;
    const bool max = backward.reduce == LW_REDUCE_MAX;
    add_voxels(&backward.prefix_sum, &backward.argsort, points, backward.num_voxels, backward.index_type);
    INPUT(backward.grad_out, backward.dtype, backward.num_voxels, channels, &backward.grad_out_stride);
    OUTPUT(backward.grad_feats, backward.dtype, points, channels, &backward.grad_feats_stride);
    if (max || mistake(16))
        INPUT(backward.compare_mask, REF_UINT8, points, (channels + 7) / 8, .flags = max ? 0 : NULLABLE);
    require(max || !backward.compare_mask);
}

static void backward_reference(const void *call)
{
    expect(&backward.grad_feats, ref_dynamic_scatter_backward(call));
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(dynamic_scatter_backward, backward),
    .fields = SCATTER_FIELDS(backward),
    .build = build_backward,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void check_known_max(value_list feats, value_list prefix_sum, value_list argsort, value_list max,
                            value_list mask)
{
    make(&op, PLAIN, SHAPE(feats.count, prefix_sum.count, 1, LW_REDUCE_MAX));
    give(&args.feats, feats);
    give(&args.prefix_sum, prefix_sum);
    give(&args.argsort, argsort);
    expect_values(&args.voxel_feats, max, 0);
    expect_values(&args.compare_mask, mask, 0);
    check();
}

static void known_maxima(void)
{
    check_known_max(VALUES(-5, -2, -3), VALUES(0, 2), VALUES(0, 2, 1), VALUES(-3, -2), VALUES(0, 1, 1));
    check_known_max(VALUES(7, 7, 1), VALUES(0), VALUES(0, 1, 2), VALUES(7), VALUES(1, 0, 0));
    check_known_max(VALUES(7, 7, 9), VALUES(1, 3), VALUES(2, 1, 0), VALUES(7, 0), VALUES(0, 1, 0));
    check_known_max(VALUES(INFINITY, NAN, NAN, 1), VALUES(0), VALUES(0, 1, 2, 3), VALUES(NAN), VALUES(0, 1, 0, 0));
    check_known_max(VALUES(-INFINITY, -INFINITY), VALUES(0), VALUES(1, 0), VALUES(-INFINITY), VALUES(0, 1));
    check_known_max(VALUES(-0.0, 0.0), VALUES(0), VALUES(0, 1), VALUES(0), VALUES(1, 0));
}

static void known_mean(void)
{
    make(&op, PLAIN, SHAPE(2, 1, 2, LW_REDUCE_MEAN));
    give(&args.feats, VALUES(1, 2, 3, 6));
    expect_values(&args.voxel_feats, VALUES(2, 4), 0);
    check();
}

static void halves_accumulate_in_fp32(void)
{
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        make(&op, (variant){.dtype = dtype}, SHAPE(4096, 1, 1, LW_REDUCE_MEAN));
        for (int64_t i = 0; i < args.num_points; i++)
            set_value(args.feats, dtype, i, 1);
        expect_values(&args.voxel_feats, VALUES(1), 0);
        check();
    }
    make(&op, (variant){.dtype = LW_FLOAT16}, SHAPE(3, 1, 1, LW_REDUCE_SUM));
    give(&args.feats, VALUES(60000, 60000, -60000));
    give(&args.argsort, VALUES(0, 1, 2));
    expect_values(&args.voxel_feats, VALUES(60000), 0);
    check();
}

/* Roundings cancel among mixed signs. They do not here, least of all when every value is the same. */
static double positive(int64_t row, int64_t col)
{
    (void)row;
    return col % 2 ? random_real(0.5, 1) : 0.1;
}

static void crowded_sums_stay_accurate(void)
{
    for (int i = 0; i < 4; i++) {
        make(&op, PLAIN, SHAPE(100003, 1, i < 2 ? 1 : 9, i % 2 ? LW_REDUCE_SUM : LW_REDUCE_MEAN));
        fill(&args.feats, positive);
        check();
    }
}

static void bad_masks(void)
{
    make(&op, PLAIN, SHAPE(20, 4, 9, LW_REDUCE_MAX));
    args.reduce = LW_REDUCE_SUM;
    refuse(LW_ERROR_ARGUMENT, "compare_mask");
    make(&backward_op, PLAIN, SHAPE(20, 4, 9, LW_REDUCE_MAX));
    backward.reduce = LW_REDUCE_MEAN;
    refuse(LW_ERROR_ARGUMENT, "compare_mask");
}

/* Runs the forward call for its mask. */
static void make_backward_of_call(void)
{
    run();
    make(&backward_op, PLAIN, SHAPE(args.num_points, args.num_voxels, args.channels, args.reduce));
    backward.prefix_sum = args.prefix_sum;
    backward.argsort = args.argsort;
    backward.compare_mask = args.compare_mask;
}

static void backward_gives_a_tie_to_the_first(void)
{
    make(&op, PLAIN, SHAPE(3, 1, 1, LW_REDUCE_MAX));
    give(&args.feats, VALUES(7, 7, 1));
    give(&args.argsort, VALUES(0, 1, 2));
    make_backward_of_call();
    give(&backward.grad_out, VALUES(1));
    expect_values(&backward.grad_feats, VALUES(1, 0, 0), 0);
    check();
}

static ref_array forward(void)
{
    return ref_dynamic_scatter(&args, NULL);
}

static void backward_finite_differences(void)
{
    for (lw_reduce reduce = LW_REDUCE_MAX; reduce <= LW_REDUCE_MEAN; reduce++) {
        make(&op, PLAIN, SHAPE(20, 4, 9, reduce));
        give(&args.prefix_sum, VALUES(2, 5, 5, 12));
        separate_values(args.feats, args.num_points * args.channels);
        make_backward_of_call();
        assert_gradient(forward, backward.grad_out, args.feats, ref_dynamic_scatter_backward(&backward));
        check();
    }
}

const test_case scatter_tests[] = {
    DERIVED("", op),
    TEST(known_maxima),
    TEST(known_mean),
    TEST(halves_accumulate_in_fp32),
    TEST(crowded_sums_stay_accurate),
    TEST(bad_masks),
    DERIVED("backward_", backward_op),
    TEST(backward_gives_a_tie_to_the_first),
    TEST(backward_finite_differences),
    {0},
};
