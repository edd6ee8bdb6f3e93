#include "groups.h"
#include "harness/layers.h"

static lw_sparse_conv_backward_args args;

/* An input that no wanted gradient needs is left out. */
static void build(void)
{
    const int64_t in = args.in_channels, out = args.out_channels;
    add_map(&args.map);
    fit_layer(&args.num_inputs, &args.num_outputs, args.kernel_size, args.inverse);
    afford(times(layer.info.num_pairs, 2 * in * out));
    INPUT(args.grad_out, args.dtype, args.num_outputs, out, &args.grad_out_stride);
    OUTPUT(args.grad_features, args.dtype, args.num_inputs, in, &args.grad_features_stride, OPTIONAL);
    OUTPUT(args.grad_weight, args.dtype, out * layer.info.taps, in, .flags = OPTIONAL);
    OUTPUT(args.grad_bias, LW_FLOAT32, 1, out, .flags = OPTIONAL);
    if (args.grad_features)
        INPUT(args.weight, args.dtype, out * layer.info.taps, in);
    if (args.grad_weight)
        INPUT(args.features, args.dtype, args.num_inputs, in, &args.features_stride);
}

static void reference(const void *call)
{
    const ref_conv_gradients want = ref_sparse_conv_backward(&geometry, call);
    expect(&args.grad_features, want.features);
    expect(&args.grad_weight, want.weight);
    expect(&args.grad_bias, want.bias);
}

/* in_channels, out_channels, the layer's rows, kind, ndim and side, inverse */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(14), SMALL_LAYER(UP_TO(12))), SHAPE(UP_TO(14), EVERY, SMALL_LAYER(UP_TO(12))),
                      SHAPE(UP_TO(9), UP_TO(9), EVERY, ANY, ANY), SHAPE(128, 128, SMALL_LAYER(41)),
                      SHAPE(1031, 3, SMALL_LAYER(9)), SHAPE(3, 1031, SMALL_LAYER(9)), SHAPE(3, 5, 3001, EVERY, 1, 2)),
    .small = SHAPES(SHAPE(5, 18, 20, LW_CONV_REGULAR, 2, 8, EVERY)),
    .wide = SHAPES(SHAPE(19, 70, TWO_ROW_LAYER)),
    .large = SHAPES(SHAPE(21, 19, 8009, LW_CONV_SUBMANIFOLD, 2, 70), SHAPE(21, 19, 8009, LW_CONV_REGULAR, 2, 70),
                    SHAPE(21, 19, 2503, LW_CONV_TRANSPOSED, 2, 70)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(sparse_conv_backward, args),
    .fields = FIELDS(CHANNELS(args.in_channels), CHANNELS(args.out_channels), LAYER_KNOBS, CHOICE(args.inverse, 1),
                     LAYER_ROWS(args.num_inputs), LAYER_ROWS(args.num_outputs), AXES(args.kernel_size),
                     DTYPE(args.dtype, LW_BFLOAT16)),
    .relate = draw_layer,
    .build = build,
    .expect = reference,
    .nan_sign_varies = true,
    .shapes = &shapes,
};

static void no_voxels_give_zero_gradients(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        make(&op, PLAIN, SHAPE(4, 8, 0, kind, 3, 8));
        expect_values(&args.grad_weight, VALUES(0, 0, 0, 0), 0);
        check();
    }
}

/* With so many taps a task takes two at a time, and these rows fill three blocks. */
static void taps_share_blocks(void)
{
    draw_call(&op, PLAIN, SHAPE(2, 93, 1100, LW_CONV_SUBMANIFOLD, 2, 200));
    geometry.kernel_size[0] = 11;
    geometry.kernel_size[1] = 13;
    build_call();
    check();
}

static float bias[] = {1, -2, 3};

static ref_array forward(void)
{
    const lw_sparse_conv_args call = {.num_inputs = args.num_inputs,
                                      .num_outputs = args.num_outputs,
                                      .in_channels = args.in_channels,
                                      .out_channels = args.out_channels,
                                      .features = args.features,
                                      .weight = args.weight,
                                      .bias = bias,
                                      .inverse = args.inverse};
    return ref_sparse_conv(&geometry, &call);
}

static void finite_differences(void)
{
    for (int i = 0; i < 18; i++) {
        do
            make(&op, PLAIN, SHAPE(2, COUNT(bias), 8, i % 3, 1 + i / 6, 0, i % 2));
        while (layer.info.num_pairs == 0);
        const ref_conv_gradients gradients = ref_sparse_conv_backward(&geometry, &args);
        assert_gradient(forward, args.grad_out, args.features, gradients.features);
        assert_gradient(forward, args.grad_out, args.weight, gradients.weight);
        assert_gradient(forward, args.grad_out, bias, gradients.bias);
        check();
    }
}

/* [voxels, taps, channels], by the library's own export and im2col. */
static const float *gradient_im2col(void)
{
    const lw_conv_map_export_args lists = export_pairs(args.map, &layer.info, LW_INDEX_INT32);
    lw_subm_conv_grad_im2col_args call = {.size = sizeof call,
                                          .num_voxels = args.num_inputs,
                                          .num_pairs = layer.info.num_pairs,
                                          .taps = layer.info.taps,
                                          .channels = args.out_channels,
                                          .outidx_offset = lists.outidx_offset,
                                          .valid_indices = lists.valid_indices,
                                          .grad_out = args.grad_out};
    call.out = new_bytes(call.num_voxels * call.taps * call.channels * (int64_t)sizeof(float));
    succeed(lw_subm_conv_grad_im2col_workspace_size(NULL, &call, &call.workspace_bytes));
    call.workspace = new_bytes(call.workspace_bytes);
    succeed(lw_subm_conv_grad_im2col(NULL, &call));
    return call.out;
}

static void equals_im2col_times_the_weights(void)
{
    enum { ONLY_GRAD_FEATURES = 2 | 4 };
    for (int64_t i = 0; i < 4 * LW_MAX_DIMS; i++) {
        const int64_t in = random_int(1, 20), out = random_int(1, 20);
        draw_call(&op, (variant){.absent = ONLY_GRAD_FEATURES}, SHAPE(in, out, 60, LW_CONV_SUBMANIFOLD, 1 + i / 4));
        drop_repeated_sites();
        build_call();
        const float *columns = gradient_im2col(), *weight = args.weight;
        const int64_t taps = layer.info.taps;
        /* The reference lends its bounds; the values are replaced. */
        const ref_array product = ref_sparse_conv_backward(&geometry, &args).features;
        for (int64_t at = 0; at < args.num_inputs * in; at++) {
            product.value[at] = 0;
            for (int64_t k = 0; k < taps * out; k++)
                product.value[at] +=
                    (double)columns[at / in * taps * out + k] * weight[(k % out * taps + k / out) * in + at % in];
        }
        expect(&args.grad_features, product);
        check();
    }
}

static void bad_layers(void)
{
    make(&op, PLAIN, SHAPE(5, 6, 20, LW_CONV_REGULAR, 2, 8));
    refuse_other_rows(MEMBER(args, num_inputs), MEMBER(args, num_outputs));
    args.kernel_size[1]--;
    refuse(LW_ERROR_ARGUMENT, "kernel_size");
}

const test_case conv_backward_tests[] = {
    DERIVED("", op),
    TEST(no_voxels_give_zero_gradients),
    TEST(taps_share_blocks),
    TEST(finite_differences),
    TEST(equals_im2col_times_the_weights),
    TEST(bad_layers),
    {0},
};
