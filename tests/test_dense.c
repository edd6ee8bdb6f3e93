#include "groups.h"
#include "harness/layers.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_to_dense(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_to_dense_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_to_dense_args *args = opaque;
    expect("out", args->out, 0, ref_to_dense(args));
}

static const test_operator op = {"to_dense", call, expect_reference, workspace_size,
                                 offsetof(lw_to_dense_args, workspace)};

static lw_status backward_call(const lw_context *context, const void *args)
{
    return lw_to_dense_backward(context, args);
}

static lw_status backward_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_to_dense_backward_workspace_size(context, args, bytes);
}

static void expect_gradients(const void *opaque)
{
    const lw_to_dense_backward_args *args = opaque;
    expect("grad_features", args->grad_features, args->grad_features_stride, ref_to_dense_backward(args));
}

static const test_operator backward_op = {"to_dense_backward", backward_call, expect_gradients, backward_workspace_size,
                                          offsetof(lw_to_dense_backward_args, workspace)};

static int64_t item_elements(const lw_to_dense_args *args)
{
    return args->channels * ref_grid_sites(args->ndim, args->spatial_shape);
}

/* Axes differ in length, from `side` up. Rows come in any order, and some repeat. */
static lw_to_dense_args make(variant v, int64_t ndim, int64_t side, int64_t rows, int64_t channels, bool channels_last)
{
    lw_conv_map_args grid = cube(LW_CONV_REGULAR, ndim, side);
    for (int64_t axis = 0; axis < ndim; axis++)
        grid.spatial_shape[axis] += random_int(0, 2);
    grid = with_random_rows(v, grid, rows);
    lw_to_dense_args args = {.size = sizeof args,
                             .num_voxels = rows,
                             .channels = channels,
                             .ndim = ndim,
                             .batch_size = grid.batch_size ? grid.batch_size : 3,
                             .indices = grid.indices,
                             .indices_stride = grid.indices_stride,
                             .dtype = v.dtype,
                             .index_type = v.index_type,
                             .channels_last = channels_last};
    memcpy(args.spatial_shape, grid.spatial_shape, sizeof args.spatial_shape);
    args.features_stride = pick_stride(v, channels);
    args.features = new_input(v, rows, channels, args.features_stride);
    args.out = new_output(v.dtype, args.batch_size, item_elements(&args), 0);
    return args;
}

static lw_to_dense_backward_args make_backward(variant v, lw_to_dense_args forward)
{
    lw_to_dense_backward_args args = {.size = sizeof args,
                                      .num_voxels = forward.num_voxels,
                                      .channels = forward.channels,
                                      .ndim = forward.ndim,
                                      .batch_size = forward.batch_size,
                                      .indices = forward.indices,
                                      .indices_stride = forward.indices_stride,
                                      .dtype = v.dtype,
                                      .index_type = v.index_type,
                                      .channels_last = forward.channels_last};
    memcpy(args.spatial_shape, forward.spatial_shape, sizeof args.spatial_shape);
    args.grad_out = new_input(v, args.batch_size, item_elements(&forward), 0);
    args.grad_features_stride = pick_stride(v, args.channels);
    args.grad_features = new_output(v.dtype, args.num_voxels, args.channels, args.grad_features_stride);
    return args;
}

/* Both passes in both layouts. */
static void check_all(void (*checker)(const test_operator *, void *), variant v, int64_t ndim, int64_t side,
                      int64_t rows, int64_t channels)
{
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lw_to_dense_args args = make(v, ndim, side, rows, channels, channels_last);
        checker(&op, &args);
        lw_to_dense_backward_args backward = make_backward(v, make(v, ndim, side, rows, channels, channels_last));
        checker(&backward_op, &backward);
    }
}

static void every_width(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++)
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++)
            check_all(check, random_variant(dtype), random_int(1, 2), 1, random_int(1, 12), channels);
}

static void every_row_count(void)
{
    for (int64_t rows = 0; rows <= MAX_WIDTH; rows++)
        check_all(check, any_variant(), 1 + rows % LW_MAX_DIMS, rows % LW_MAX_DIMS ? 2 : 1 + rows, rows,
                  random_int(1, 5));
}

static void empty_grids(void)
{
    check_all(check, PLAIN, 3, 4, 0, 8);
    lw_to_dense_args args = make(PLAIN, 3, 4, 0, 8, false);
    args.batch_size = 0;
    check(&op, &args);
    args = make(PLAIN, 3, 4, 0, 8, false);
    args.spatial_shape[1] = 0;
    check(&op, &args);
}

static void first_of_repeated_rows(void)
{
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        lw_to_dense_args args = make(PLAIN, 1, 3, 3, 2, channels_last);
        args.batch_size = 1;
        args.spatial_shape[0] = 3;
        args.indices = array_of(LW_INT32, VALUES(0, 2, 0, 0, 0, 2));
        args.features = array_of(LW_FLOAT32, VALUES(1, 2, 3, 4, 5, 6));
        expect_values(args.out, LW_FLOAT32, channels_last ? VALUES(3, 4, 0, 0, 1, 2) : VALUES(3, 0, 1, 4, 0, 2), 0);
        check(&op, &args);
    }
}

static ref_array forward_reference(const void *args)
{
    return ref_to_dense(args);
}

static void finite_differences(void)
{
    for (int i = 0; i < 2 * LW_MAX_DIMS; i++) {
        const lw_to_dense_args forward = make(PLAIN, 1 + i / 2, 1, 14, 3, i % 2);
        lw_to_dense_backward_args args = make_backward(PLAIN, forward);
        assert_gradient((differentiable){forward_reference, &forward, args.grad_out}, "features", forward.features,
                        ref_to_dense_backward(&args));
        check(&backward_op, &args);
    }
}

static void offsets_past_int32(void)
{
    check_all(check, (variant){.layout = WIDE}, 2, 2, 2, 70);
}

static void threads(void)
{
    check_all(check_threaded, (variant){.layout = STRIDED}, 2, 100, 8009, 67);
}

static void refuse_coordinates(member indices, lw_to_dense_args grid)
{
    refuse_index(indices, grid.index_type, 0, -1, "indices[0");
    refuse_index(indices, grid.index_type, 68, grid.batch_size, "indices[17");
    refuse_index(indices, grid.index_type, 69, -1, "indices[17");
    refuse_index(indices, grid.index_type, 79, grid.spatial_shape[2], "indices[19");
    refuse_index(indices, grid.index_type, 22, (INT64_C(1) << 32) + 1, "indices[5");
    refuse_array(indices);
}

static void refusals(void)
{
    lw_to_dense_args args = make((variant){.index_type = LW_INDEX_INT64}, 3, 2, 20, 5, false);
    refuse_coordinates(MEMBER(args, indices), args);
    refuse_count(MEMBER(args, num_voxels), LW_MAX_ROWS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_count(MEMBER(args, ndim), LW_MAX_DIMS);
    refuse_count(MEMBER(args, batch_size), LW_MAX_ROWS);
    refuse_count(MEMBER(args, spatial_shape[1]), INT32_MAX);
    refuse_value(MEMBER(args, ndim), 0, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_enum(MEMBER(args, channels_last), 2);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, features));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, features), args.out);
    refuse_stride(MEMBER(args, features_stride));
    refuse_stride(MEMBER(args, indices_stride));

    lw_to_dense_args vast = args;
    vast.spatial_shape[0] = vast.spatial_shape[1] = vast.spatial_shape[2] = 1 << 21;
    refuse(&op, &vast, LW_ERROR_LIMIT, "");
    check_conventions(&op, &args);
}

static void backward_refusals(void)
{
    const variant v = {.index_type = LW_INDEX_INT64};
    const lw_to_dense_args forward = make(v, 3, 2, 20, 5, true);
    lw_to_dense_backward_args args = make_backward(v, forward);
    refuse_coordinates(BACKWARD(args, indices), forward);
    refuse_count(BACKWARD(args, num_voxels), LW_MAX_ROWS);
    refuse_count(BACKWARD(args, channels), LW_MAX_CHANNELS);
    refuse_count(BACKWARD(args, ndim), LW_MAX_DIMS);
    refuse_enum(BACKWARD(args, dtype), LW_INT32);
    refuse_enum(BACKWARD(args, channels_last), 2);
    refuse_enum(BACKWARD(args, reserved), 1);
    refuse_array(BACKWARD(args, grad_out));
    refuse_array(BACKWARD(args, grad_features));
    refuse_pointer(BACKWARD(args, grad_features), args.grad_out);
    refuse_output_stride(BACKWARD(args, grad_features_stride), args.channels);
    check_conventions(&backward_op, &args);
}

const test_case dense_tests[] = {
    TEST(every_width),
    TEST(every_row_count),
    TEST(empty_grids),
    TEST(first_of_repeated_rows),
    TEST(finite_differences),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(refusals),
    TEST(backward_refusals),
    {0},
};
