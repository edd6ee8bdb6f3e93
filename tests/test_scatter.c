#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_dynamic_scatter(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_dynamic_scatter_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_dynamic_scatter_args *args = opaque;
    ref_array mask;
    expect("voxel_feats", args->voxel_feats, args->voxel_feats_stride, ref_dynamic_scatter(args, &mask));
    expect("compare_mask", args->compare_mask, 0, mask);
}

static const test_operator op = {"dynamic_scatter", call, expect_reference, workspace_size,
                                 offsetof(lw_dynamic_scatter_args, workspace)};

/* Beside the values of lw_reduce. */
enum { MAX_WITH_MASK = LW_REDUCE_MEAN + 1 };

static lw_dynamic_scatter_args make(variant v, int64_t points, int64_t voxels, int64_t channels, int reduce)
{
    lw_dynamic_scatter_args args = {.size = sizeof args,
                                    .num_points = points,
                                    .num_voxels = voxels,
                                    .channels = channels,
                                    .dtype = v.dtype,
                                    .index_type = v.index_type};
    args.feats_stride = pick_stride(v, channels);
    args.voxel_feats_stride = pick_stride(v, channels);
    args.feats = new_input(v, points, channels, args.feats_stride);
    args.voxel_feats = new_output(v.dtype, voxels, channels, args.voxel_feats_stride);
    args.prefix_sum = new_offsets(v, voxels, 0, points);
    if (voxels > 0 && (v.layout != STRIDED || one_in(2)))
        set_index(args.prefix_sum, v.index_type, 0, 0);
    void *argsort = new_indices(v, points, 1, 0, 0, 0);
    for (int64_t i = 0; i < points; i++)
        set_index(argsort, v.index_type, i, i);
    shuffle(argsort, v.index_type, points);
    args.argsort = argsort;
    if (reduce == MAX_WITH_MASK)
        args.compare_mask = new_output(REF_UINT8, points, (channels + 7) / 8, 0);
    else
        args.reduce = reduce;
    return args;
}

static void every_width(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            for (int reduce = 0; reduce <= MAX_WITH_MASK; reduce++) {
                lw_dynamic_scatter_args args =
                    make(random_variant(dtype), random_int(1, 20), random_int(1, 6), channels, reduce);
                check(&op, &args);
            }
        }
    }
}

static void odd_shapes(void)
{
    /* Points, voxels and channels: none of each, mostly empty voxels, one crowded voxel, long rows. */
    static const int64_t shapes[][3] = {{0, 0, 9}, {0, 4, 9}, {7, 0, 9}, {9, 900, 5}, {70001, 1, 3}, {9, 2, 2053}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (int reduce = 0; reduce <= MAX_WITH_MASK; reduce++) {
            lw_dynamic_scatter_args args = make(any_variant(), shapes[i][0], shapes[i][1], shapes[i][2], reduce);
            check(&op, &args);
        }
    }
}

/* Clang's UBSan reports an offset from NULL, even one of 0. */
static void no_points_may_be_null(void)
{
    for (int reduce = 0; reduce <= MAX_WITH_MASK; reduce++) {
        lw_dynamic_scatter_args args = make(any_variant(), 0, 3, 70, reduce);
        args.feats = args.argsort = NULL;
        check(&op, &args);
    }
}

static void check_known_max(value_list feats, value_list prefix_sum, value_list argsort, value_list max,
                            value_list mask)
{
    lw_dynamic_scatter_args args = make(PLAIN, feats.count, prefix_sum.count, 1, MAX_WITH_MASK);
    args.feats = array_of(LW_FLOAT32, feats);
    args.prefix_sum = array_of(LW_INT32, prefix_sum);
    args.argsort = array_of(LW_INT32, argsort);
    expect_values(args.voxel_feats, LW_FLOAT32, max, 0);
    expect_values(args.compare_mask, REF_UINT8, mask, 0);
    check(&op, &args);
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
    lw_dynamic_scatter_args args = make(PLAIN, 2, 1, 2, LW_REDUCE_MEAN);
    args.feats = array_of(LW_FLOAT32, VALUES(1, 2, 3, 6));
    expect_values(args.voxel_feats, LW_FLOAT32, VALUES(2, 4), 0);
    check(&op, &args);
}

static void halves_accumulate_in_fp32(void)
{
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        lw_dynamic_scatter_args args = make((variant){.dtype = dtype}, 4096, 1, 1, LW_REDUCE_MEAN);
        for (int64_t i = 0; i < args.num_points; i++)
            set_value(args.feats, dtype, i, 1);
        expect_values(args.voxel_feats, dtype, VALUES(1), 0);
        check(&op, &args);
    }
    lw_dynamic_scatter_args args = make((variant){.dtype = LW_FLOAT16}, 3, 1, 1, LW_REDUCE_SUM);
    args.feats = array_of(LW_FLOAT16, VALUES(60000, 60000, -60000));
    args.argsort = array_of(LW_INT32, VALUES(0, 1, 2));
    expect_values(args.voxel_feats, LW_FLOAT16, VALUES(60000), 0);
    check(&op, &args);
}

static void offsets_past_int32(void)
{
    for (int reduce = 0; reduce <= MAX_WITH_MASK; reduce++) {
        lw_dynamic_scatter_args args = make((variant){.layout = WIDE}, 2, 2, 70, reduce);
        check(&op, &args);
    }
}

static void threads(void)
{
    for (int reduce = LW_REDUCE_SUM; reduce <= MAX_WITH_MASK; reduce++) {
        lw_dynamic_scatter_args args = make(any_variant(), 12007, reduce == LW_REDUCE_SUM ? 9 : 2003, 67, reduce);
        check_threaded(&op, &args);
    }
}

static void bad_indices(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        lw_dynamic_scatter_args args = make((variant){.index_type = type}, 20, 4, 9, MAX_WITH_MASK);
        args.prefix_sum = array_of(ref_index_dtype(type), VALUES(2, 5, 9, 12));
        refuse_index(MEMBER(args, prefix_sum), type, 0, -1, "prefix_sum[0]");
        refuse_index(MEMBER(args, prefix_sum), type, 2, 4, "prefix_sum[2]");
        refuse_index(MEMBER(args, prefix_sum), type, 3, 21, "prefix_sum[3]");
        refuse_index(MEMBER(args, argsort), type, 0, -1, "argsort[0]");
        refuse_index(MEMBER(args, argsort), type, 19, 20, "argsort[19]");
        refuse_index(MEMBER(args, argsort), type, 17, ref_load_index(args.argsort, type, 1), "argsort[17]");
        if (type == LW_INDEX_INT64) {
            const int64_t wrap = INT64_C(1) << 32;
            refuse_index(MEMBER(args, argsort), type, 6, wrap + ref_load_index(args.argsort, type, 6), "argsort[6]");
            refuse_index(MEMBER(args, prefix_sum), type, 3, wrap + 12, "prefix_sum[3]");
        }
        check(&op, &args);
    }
}

static void refusals(void)
{
    lw_dynamic_scatter_args args = make(PLAIN, 20, 4, 9, MAX_WITH_MASK);
    refuse_count(MEMBER(args, num_points), LW_MAX_ROWS);
    refuse_count(MEMBER(args, num_voxels), LW_MAX_ROWS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER(args, reduce), LW_REDUCE_MEAN + 1);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, feats));
    refuse_array(MEMBER(args, prefix_sum));
    refuse_array(MEMBER(args, argsort));
    refuse_array(MEMBER(args, voxel_feats));
    refuse_pointer(MEMBER(args, voxel_feats), args.feats);
    refuse_pointer(MEMBER(args, compare_mask), args.voxel_feats);
    refuse_pointer(MEMBER(args, compare_mask), args.argsort);
    refuse_stride(MEMBER(args, feats_stride));
    refuse_output_stride(MEMBER(args, voxel_feats_stride), args.channels);
    args.reduce = LW_REDUCE_SUM;
    refuse(&op, &args, LW_ERROR_ARGUMENT, "compare_mask");
    args.reduce = LW_REDUCE_MAX;
    check_conventions(&op, &args);
}

/* Roundings cancel among mixed signs. They do not here, least of all when every value is the same. */
static void crowded_sums_stay_accurate(void)
{
    for (int i = 0; i < 4; i++) {
        lw_dynamic_scatter_args args = make(PLAIN, 100003, 1, i < 2 ? 1 : 9, i % 2 ? LW_REDUCE_SUM : LW_REDUCE_MEAN);
        for (int64_t at = 0; at < args.num_points * args.channels; at++)
            set_value(args.feats, LW_FLOAT32, at, at % args.channels % 2 ? random_real(0.5, 1) : 0.1);
        check(&op, &args);
    }
}

static lw_status backward_call(const lw_context *context, const void *args)
{
    return lw_dynamic_scatter_backward(context, args);
}

static lw_status backward_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_dynamic_scatter_backward_workspace_size(context, args, bytes);
}

static void expect_gradients(const void *opaque)
{
    const lw_dynamic_scatter_backward_args *args = opaque;
    expect("grad_feats", args->grad_feats, args->grad_feats_stride, ref_dynamic_scatter_backward(args));
}

static const test_operator backward_op = {"dynamic_scatter_backward", backward_call, expect_gradients,
                                          backward_workspace_size,
                                          offsetof(lw_dynamic_scatter_backward_args, workspace)};

/* Runs the forward call for its mask. */
static lw_dynamic_scatter_backward_args make_backward(variant v, lw_dynamic_scatter_args forward)
{
    run(&op, &forward);
    lw_dynamic_scatter_backward_args args = {.size = sizeof args,
                                             .num_points = forward.num_points,
                                             .num_voxels = forward.num_voxels,
                                             .channels = forward.channels,
                                             .prefix_sum = forward.prefix_sum,
                                             .argsort = forward.argsort,
                                             .compare_mask = forward.compare_mask,
                                             .reduce = forward.reduce,
                                             .dtype = v.dtype,
                                             .index_type = v.index_type};
    args.grad_out_stride = pick_stride(v, args.channels);
    args.grad_feats_stride = pick_stride(v, args.channels);
    args.grad_out = new_input(v, args.num_voxels, args.channels, args.grad_out_stride);
    args.grad_feats = new_output(v.dtype, args.num_points, args.channels, args.grad_feats_stride);
    return args;
}

static void check_backward(void (*checker)(const test_operator *, void *), variant v, int64_t points, int64_t voxels,
                           int64_t channels)
{
    for (int reduce = LW_REDUCE_SUM; reduce <= MAX_WITH_MASK; reduce++) {
        lw_dynamic_scatter_backward_args args = make_backward(v, make(v, points, voxels, channels, reduce));
        checker(&backward_op, &args);
    }
}

static void backward_every_shape(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++)
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++)
            check_backward(check, random_variant(dtype), random_int(1, 14), random_int(1, 6), channels);
    for (int64_t i = 0; i < 4; i++)
        check_backward(check, any_variant(), i % 2 * 9, i / 2 * 900, 9);
    check_backward(check, (variant){.layout = WIDE}, 2, 2, 70);
}

static void backward_gives_a_tie_to_the_first(void)
{
    lw_dynamic_scatter_args forward = make(PLAIN, 3, 1, 1, MAX_WITH_MASK);
    forward.feats = array_of(LW_FLOAT32, VALUES(7, 7, 1));
    forward.argsort = array_of(LW_INT32, VALUES(0, 1, 2));
    lw_dynamic_scatter_backward_args args = make_backward(PLAIN, forward);
    args.grad_out = array_of(LW_FLOAT32, VALUES(1));
    expect_values(args.grad_feats, LW_FLOAT32, VALUES(1, 0, 0), 0);
    check(&backward_op, &args);
}

static ref_array forward_reference(const void *args)
{
    return ref_dynamic_scatter(args, NULL);
}

static void backward_finite_differences(void)
{
    for (int reduce = LW_REDUCE_SUM; reduce <= MAX_WITH_MASK; reduce++) {
        lw_dynamic_scatter_args forward = make(PLAIN, 20, 4, 9, reduce);
        forward.prefix_sum = array_of(LW_INT32, VALUES(2, 5, 5, 12));
        separate_values(forward.feats, forward.num_points * forward.channels);
        lw_dynamic_scatter_backward_args args = make_backward(PLAIN, forward);
        assert_gradient((differentiable){forward_reference, &forward, args.grad_out}, "feats", forward.feats,
                        ref_dynamic_scatter_backward(&args));
        check(&backward_op, &args);
    }
}

static void backward_threads(void)
{
    check_backward(check_threaded, any_variant(), 8009, 2003, 67);
}

static void backward_refusals(void)
{
    lw_dynamic_scatter_backward_args args = make_backward(PLAIN, make(PLAIN, 20, 4, 9, MAX_WITH_MASK));
    refuse_index(BACKWARD(args, prefix_sum), args.index_type, 3, 21, "prefix_sum[3]");
    refuse_index(BACKWARD(args, argsort), args.index_type, 17, ref_load_index(args.argsort, args.index_type, 1),
                 "argsort[17]");
    refuse_count(BACKWARD(args, num_points), LW_MAX_ROWS);
    refuse_count(BACKWARD(args, num_voxels), LW_MAX_ROWS);
    refuse_count(BACKWARD(args, channels), LW_MAX_CHANNELS);
    refuse_enum(BACKWARD(args, reduce), LW_REDUCE_MEAN + 1);
    refuse_enum(BACKWARD(args, dtype), LW_INT32);
    refuse_enum(BACKWARD(args, reserved), 1);
    refuse_array(BACKWARD(args, grad_out));
    refuse_array(BACKWARD(args, grad_feats));
    refuse_pointer(BACKWARD(args, compare_mask), NULL);
    refuse_pointer(BACKWARD(args, grad_out), args.grad_feats);
    refuse_stride(BACKWARD(args, grad_out_stride));
    refuse_output_stride(BACKWARD(args, grad_feats_stride), args.channels);
    args.reduce = LW_REDUCE_MEAN;
    refuse(&backward_op, &args, LW_ERROR_ARGUMENT, "compare_mask");
    args.reduce = LW_REDUCE_MAX;
    check_conventions(&backward_op, &args);
}

const test_case scatter_tests[] = {
    TEST(every_width),
    TEST(odd_shapes),
    TEST(no_points_may_be_null),
    TEST(known_maxima),
    TEST(known_mean),
    TEST(halves_accumulate_in_fp32),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(bad_indices),
    TEST(refusals),
    TEST(crowded_sums_stay_accurate),
    TEST(backward_every_shape),
    TEST(backward_gives_a_tie_to_the_first),
    TEST(backward_finite_differences),
    TEST(backward_threads),
    TEST(backward_refusals),
    {0},
};
