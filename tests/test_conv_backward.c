#include "groups.h"
#include "harness/layers.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_sparse_conv_backward(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_sparse_conv_backward_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_sparse_conv_backward_args *args = opaque;
    const ref_conv_gradients want = ref_sparse_conv_backward(&layer.geometry, args);
    expect("grad_features", args->grad_features, args->grad_features_stride, want.features);
    expect("grad_weight", args->grad_weight, 0, want.weight);
    expect("grad_bias", args->grad_bias, 0, want.bias);
}

static const test_operator op = {"sparse_conv_backward", call, expect_reference, workspace_size,
                                 offsetof(lw_sparse_conv_backward_args, workspace)};

typedef lw_sparse_conv_backward_args backward_args;

enum { FEATURES = 1, WEIGHT = 2, BIAS = 4, ALL_GRADIENTS = 7 };

/* An input that no wanted gradient needs is left out. */
static backward_args make(variant v, lw_conv_map_args geometry, int64_t in, int64_t out, int wanted, bool inverse)
{
    build_layer(geometry);
    backward_args args = {.size = sizeof args,
                          .in_channels = in,
                          .out_channels = out,
                          .map = layer.map,
                          .map_bytes = layer.info.map_bytes,
                          .dtype = v.dtype,
                          .inverse = inverse};
    args.num_inputs = inverse ? layer.info.num_outputs : layer.info.num_inputs;
    args.num_outputs = inverse ? layer.info.num_inputs : layer.info.num_outputs;
    memcpy(args.kernel_size, layer.info.kernel_size, sizeof args.kernel_size);
    args.grad_out_stride = pick_stride(v, out);
    args.grad_out = new_input(v, args.num_outputs, out, args.grad_out_stride);
    if (wanted & FEATURES) {
        args.weight = new_input(v, out * layer.info.taps, in, 0);
        args.grad_features_stride = pick_stride(v, in);
        args.grad_features = new_output(v.dtype, args.num_inputs, in, args.grad_features_stride);
    }
    if (wanted & WEIGHT) {
        args.features_stride = pick_stride(v, in);
        args.features = new_input(v, args.num_inputs, in, args.features_stride);
        args.grad_weight = new_output(v.dtype, out * layer.info.taps, in, 0);
    }
    if (wanted & BIAS)
        args.grad_bias = new_output(LW_FLOAT32, 1, out, 0);
    return args;
}

static void check_all(variant v, lw_conv_map_args geometry, int64_t in, int64_t out)
{
    backward_args args = make(v, geometry, in, out, ALL_GRADIENTS, one_in(2));
    check(&op, &args);
}

static void every_width(void)
{
    for (int64_t width = 0; width <= MAX_WIDTH; width++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            check_all(random_variant(dtype), small_layer(random_int(1, 12)), width, random_int(1, 14));
            check_all(random_variant(dtype), small_layer(random_int(1, 12)), random_int(1, 14), width);
        }
    }
    check_all(PLAIN, small_layer(41), 128, 128);
    check_all(PLAIN, small_layer(9), 1031, 3);
    check_all(PLAIN, small_layer(9), 3, 1031);
}

static void every_row_count(void)
{
    for (int64_t rows = 0; rows <= MAX_WIDTH; rows++) {
        const lw_conv_map_args geometry = random_geometry((lw_conv_kind)(rows % 3), 1 + rows % LW_MAX_DIMS);
        check_all(any_variant(), with_random_rows(any_variant(), geometry, rows), random_int(1, 9), random_int(1, 9));
    }
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++)
        check_all(PLAIN, with_random_rows(PLAIN, cube(kind, 1, 2), 3001), 3, 5);
}

static void each_gradient_is_optional(void)
{
    for (int i = 0; i < 6 * (ALL_GRADIENTS + 1); i++) {
        backward_args args = make(random_variant((lw_dtype)(i % 3)), small_layer(20), 5, 18, i / 6, i % 2);
        check(&op, &args);
    }
}

static void no_voxels_give_zero_gradients(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        backward_args args = make(PLAIN, with_random_rows(PLAIN, cube(kind, 3, 8), 0), 4, 8, ALL_GRADIENTS, false);
        expect_values(args.grad_weight, LW_FLOAT32, VALUES(0, 0, 0, 0), 0);
        check(&op, &args);
    }
}

static ref_array forward_reference(const void *args)
{
    return ref_sparse_conv(&layer.geometry, args);
}

static void finite_differences(void)
{
    for (int i = 0; i < 18; i++) {
        lw_conv_map_args geometry;
        do {
            geometry = with_random_rows(PLAIN, random_geometry((lw_conv_kind)(i % 3), 1 + i / 6), 8);
            build_layer(geometry);
        } while (layer.info.num_pairs == 0);
        backward_args args = make(PLAIN, geometry, 2, 3, ALL_GRADIENTS, i % 2);
        const lw_sparse_conv_args forward = {.num_inputs = args.num_inputs,
                                             .num_outputs = args.num_outputs,
                                             .in_channels = 2,
                                             .out_channels = 3,
                                             .features = args.features,
                                             .weight = args.weight,
                                             .bias = new_input(PLAIN, 1, 3, 0),
                                             .inverse = args.inverse};
        const differentiable f = {forward_reference, &forward, args.grad_out};
        const ref_conv_gradients gradients = ref_sparse_conv_backward(&geometry, &args);
        assert_gradient(f, "features", forward.features, gradients.features);
        assert_gradient(f, "weight", forward.weight, gradients.weight);
        assert_gradient(f, "bias", forward.bias, gradients.bias);
        check(&op, &args);
    }
}

/* [voxels, taps, channels], by the library's own export and im2col. */
static const float *gradient_im2col(const backward_args *conv)
{
    const lw_conv_map_info *info = &layer.info;
    lw_conv_map_export_args lists = {.size = sizeof lists, .map = layer.map, .map_bytes = info->map_bytes};
    lists.outidx_offset = new_output(LW_INT32, info->num_pairs, 1, 0);
    lists.valid_indices = new_output(LW_INT32, info->num_pairs, 1, 0);
    assert_int_equal(lw_conv_map_export_workspace_size(NULL, &lists, &lists.workspace_bytes), LW_OK);
    lists.workspace = new_output(REF_UINT8, lists.workspace_bytes, 1, 0);
    assert_int_equal(lw_conv_map_export(NULL, &lists), LW_OK);

    lw_subm_conv_grad_im2col_args args = {.size = sizeof args,
                                          .num_voxels = info->num_inputs,
                                          .num_pairs = info->num_pairs,
                                          .taps = info->taps,
                                          .channels = conv->out_channels,
                                          .outidx_offset = lists.outidx_offset,
                                          .valid_indices = lists.valid_indices,
                                          .grad_out = conv->grad_out};
    args.out = new_output(LW_FLOAT32, info->num_inputs * info->taps, conv->out_channels, 0);
    assert_int_equal(lw_subm_conv_grad_im2col_workspace_size(NULL, &args, &args.workspace_bytes), LW_OK);
    args.workspace = new_output(REF_UINT8, args.workspace_bytes, 1, 0);
    assert_int_equal(lw_subm_conv_grad_im2col(NULL, &args), LW_OK);
    return args.out;
}

static void equals_im2col_times_the_weights(void)
{
    for (int64_t i = 0; i < 4 * LW_MAX_DIMS; i++) {
        const int64_t in = random_int(1, 20), out = random_int(1, 20);
        const lw_conv_map_args geometry = with_random_rows(PLAIN, random_geometry(LW_CONV_SUBMANIFOLD, 1 + i / 4), 60);
        backward_args args = make(PLAIN, without_repeats(geometry), in, out, FEATURES, false);
        const float *columns = gradient_im2col(&args), *weight = args.weight;
        const int64_t taps = layer.info.taps;
        /* The reference lends its bounds; the values are replaced. */
        const ref_array product = ref_sparse_conv_backward(&layer.geometry, &args).features;
        for (int64_t at = 0; at < args.num_inputs * in; at++) {
            product.value[at] = 0;
            for (int64_t k = 0; k < taps * out; k++)
                product.value[at] +=
                    (double)columns[at / in * taps * out + k] * weight[(k % out * taps + k / out) * in + at % in];
        }
        expect("im2col times the weights", args.grad_features, 0, product);
        check(&op, &args);
    }
}

static void offsets_past_int32(void)
{
    for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++)
        check_all((variant){.dtype = dtype, .layout = WIDE}, two_row_layer(), 19, 70);
}

static void threads(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        const lw_conv_map_args geometry =
            with_random_rows(PLAIN, cube(kind, 2, 70), kind == LW_CONV_TRANSPOSED ? 2503 : 8009);
        const variant v = {.dtype = kind == LW_CONV_TRANSPOSED ? LW_FLOAT16 : LW_FLOAT32, .layout = STRIDED};
        backward_args args = make(v, geometry, 21, 19, ALL_GRADIENTS, one_in(2));
        check_threaded(&op, &args);
    }
}

static void refusals(void)
{
    backward_args args =
        make(PLAIN, with_random_rows(PLAIN, cube(LW_CONV_REGULAR, 2, 8), 20), 5, 6, ALL_GRADIENTS, false);
    refuse_wrong_map(MEMBER(args, map), MEMBER(args, map_bytes), MEMBER(args, num_inputs), MEMBER(args, num_outputs));
    refuse_count(MEMBER(args, in_channels), LW_MAX_CHANNELS);
    refuse_count(MEMBER(args, out_channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, inverse), 2);
    refuse_array(MEMBER(args, grad_out));
    refuse_array(MEMBER(args, features));
    refuse_array(MEMBER(args, weight));
    refuse_pointer(MEMBER(args, grad_features), args.features);
    refuse_pointer(MEMBER(args, grad_weight), args.weight);
    refuse_pointer(MEMBER(args, grad_bias), args.grad_weight);
    refuse_pointer(MEMBER(args, grad_bias), (char *)args.grad_bias + 1);
    refuse_stride(MEMBER(args, grad_out_stride));
    refuse_stride(MEMBER(args, features_stride));
    refuse_output_stride(MEMBER(args, grad_features_stride), args.in_channels);
    args.kernel_size[1]--;
    refuse(&op, &args, LW_ERROR_ARGUMENT, "kernel_size");
    args.kernel_size[1]++;
    check_conventions(&op, &args);
}

const test_case conv_backward_tests[] = {
    TEST(every_width),
    TEST(every_row_count),
    TEST(each_gradient_is_optional),
    TEST(no_voxels_give_zero_gradients),
    TEST(finite_differences),
    TEST(equals_im2col_times_the_weights),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(refusals),
    {0},
};
