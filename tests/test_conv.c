#include "groups.h"
#include "harness/layers.h"

enum { PACKED_HEADER_BYTES = 64 };

static lw_sparse_conv_args args;
static const void *plain_weight; /* for the reference, if the call has it packed */

static lw_pack_weight_args right_packing(void)
{
    lw_pack_weight_args packing = {.size = sizeof packing, .weight = plain_weight, .dtype = args.dtype};
    packing.in_channels = args.in_channels;
    packing.out_channels = args.out_channels;
    memcpy(packing.kernel_size, layer.info.kernel_size, sizeof packing.kernel_size);
    return packing;
}

/* The packed weights are then moved, most likely to another alignment. */
static void pack(const lw_context *context, lw_pack_weight_args packing, int flags)
{
    succeed(lw_pack_weight_size(context, &packing, &packing.packed_weight_bytes));
    const int64_t bytes = packing.packed_weight_bytes;
    if (!afford(bytes / 4))
        return;
    packing.packed_weight = new_bytes(bytes);
    succeed(lw_pack_weight(context, &packing));
    OPAQUE_INPUT(args.packed_weight, packing.packed_weight, bytes, .flags = flags, .header_bytes = PACKED_HEADER_BYTES);
    memset(packing.packed_weight, 0xff, (size_t)bytes);
    args.weight = NULL;
}

static void pack_for_the_call(void)
{
    pack(call_context(), right_packing(), 0);
}

/* Now and then for another layer or ISA than the call's, or beside the plain weights. */
static void pack_for_the_fuzzer(bool keep_plain)
{
    const lw_pack_weight_args right = right_packing();
    lw_pack_weight_args packing = right;
    if (mistake(32)) {
        packing.in_channels = right.out_channels;
        packing.out_channels = right.in_channels;
    } else if (mistake(32)) {
        packing.kernel_size[0] = 1;
    } else if (mistake(32) && ref_dtype_bytes(right.dtype) == 2) {
        packing.dtype = right.dtype == LW_FLOAT16 ? LW_BFLOAT16 : LW_FLOAT16;
    }
    const lw_context *context = mistake(32) ? NULL : call_context();
    require(memcmp(&packing, &right, sizeof right) == 0 && lw_context_isa(context) == lw_context_isa(call_context()));
    pack(context, packing, keep_plain || !args.in_channels || !args.out_channels ? NULLABLE : 0);
    args.weight = keep_plain ? plain_weight : NULL;
    require(!args.weight);
}

/* Many special weights would make every output NaN. */
static double weight(int64_t row, int64_t col)
{
    if (args.dtype == LW_INT8)
        return int8_value(row, col);
    return args.in_channels < 4 || fuzzing() ? any_value(row, col) : random_real(-4, 4);
}

static void build(void)
{
    const int64_t in = args.in_channels, out = args.out_channels;
    const bool both_weights = mistake(32), is_int8 = args.dtype == LW_INT8;
    const lw_dtype out_dtype = ref_out_dtype(args.dtype, args.out_dtype);
    add_map(&args.map);
    fit_layer(&args.num_inputs, &args.num_outputs, args.kernel_size, args.inverse);
    afford(times(layer.info.num_pairs, in * out));
    INPUT(args.features, args.dtype, args.num_inputs, in, &args.features_stride,
          .element = is_int8 ? int8_value : NULL);
    INPUT(args.weight, args.dtype, out * layer.info.taps, in, .flags = both_weights ? NULLABLE : 0, .element = weight);
    INPUT(args.scale, LW_FLOAT32, 1, out, .flags = OPTIONAL, .element = is_int8 ? int8_scale : NULL);
    INPUT(args.bias, LW_FLOAT32, 1, out, .flags = OPTIONAL);
    INPUT(args.residual, out_dtype, args.num_outputs, out, &args.residual_stride, OPTIONAL | IN_PLACE);
    OUTPUT(args.out, out_dtype, args.num_outputs, out, &args.out_stride, IN_PLACE);
    plain_weight = args.weight;
    /* Near the limit of its sums, repeated rows decide whether a layer is refused. */
    if (is_int8 && times(layer.info.taps + layer.info.num_duplicates, in) > MAX_INT8_TERMS)
        afford(INT64_MAX);
    if (fuzzing() && arrays_are_real() && (both_weights || vary(2)))
        pack_for_the_fuzzer(both_weights);
}

static void reference(const void *call)
{
    lw_sparse_conv_args plain = *(const lw_sparse_conv_args *)call;
    plain.weight = plain.weight ? plain.weight : plain_weight;
    expect(&args.out, ref_sparse_conv(&geometry, &plain));
}

static const char *multiplier(const lw_context *context)
{
    return lw_conv_multiplier(context, args.dtype, args.in_channels);
}

/* in_channels, out_channels, the layer's rows, kind, ndim and side, inverse, relu */
static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(EVERY, UP_TO(20), SMALL_LAYER(UP_TO(12))), SHAPE(UP_TO(9), EVERY, SMALL_LAYER(UP_TO(12))),
               SHAPE(UP_TO(5), UP_TO(18), EVERY, ANY, ANY), SHAPE(16, 16, SMALL_LAYER(41)),
               SHAPE(32, 64, SMALL_LAYER(41)), SHAPE(64, 64, SMALL_LAYER(41)), SHAPE(128, 128, SMALL_LAYER(41)),
               SHAPE(137, 137, SMALL_LAYER(41)), SHAPE(1031, 3, SMALL_LAYER(41)), SHAPE(3, 1031, SMALL_LAYER(41)),
               SHAPE(0, 0, SMALL_LAYER(41)), SHAPE(3, 5, 3001, EVERY, 1, 2, EVERY), SHAPE(4, 8, 0, EVERY, 3, 8, EVERY)),
    .small = SHAPES(SHAPE(5, 37, 3, LW_CONV_TRANSPOSED, 2, 4, EVERY, EVERY)),
    .wide = SHAPES(SHAPE(19, 70, TWO_ROW_LAYER)),
    .large = SHAPES(
        SHAPE(21, 19, 8009, LW_CONV_SUBMANIFOLD, 2, 70, 0), SHAPE(21, 19, 8009, LW_CONV_SUBMANIFOLD, 2, 70, 1),
        SHAPE(21, 19, 8009, LW_CONV_REGULAR, 2, 70, EVERY), SHAPE(21, 19, 2503, LW_CONV_TRANSPOSED, 2, 70, EVERY)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(sparse_conv, args),
    .fields = FIELDS(CHANNELS(args.in_channels), CHANNELS(args.out_channels), LAYER_KNOBS, CHOICE(args.inverse, 1),
                     CHOICE(args.relu, 1), LAYER_ROWS(args.num_inputs), LAYER_ROWS(args.num_outputs),
                     AXES(args.kernel_size), DTYPE(args.dtype, LW_BFLOAT16), RESERVED(args.reserved)),
    .relate = draw_layer,
    .build = build,
    .expect = reference,
    .restate = pack_for_the_call,
    .multiplier = multiplier,
    .nan_sign_varies = true,
    .shapes = &shapes,
};

static void relate_int8(void)
{
    draw_layer();
    args.dtype = LW_INT8;
    draw_int8_output(&args.out_dtype, &args.residual_scale, args.in_channels);
}

static const shape_lists int8_shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(20), SMALL_LAYER(UP_TO(12))), SHAPE(UP_TO(19), EVERY, SMALL_LAYER(UP_TO(12))),
                      SHAPE(UP_TO(9), UP_TO(18), EVERY, ANY, ANY), SHAPE(128, 128, SMALL_LAYER(23)),
                      SHAPE(4099, 3, 9, ANY, 1, 5)),
    .small = SHAPES(SHAPE(5, 37, 3, LW_CONV_TRANSPOSED, 2, 4, EVERY, EVERY)),
    .wide = SHAPES(SHAPE(19, 70, TWO_ROW_LAYER)),
    .large = SHAPES(SHAPE(21, 19, 8009, LW_CONV_SUBMANIFOLD, 2, 70, 0)),
};

static const test_operator int8_op = {
    CALL_WITH_WORKSPACE(sparse_conv, args),
    .fields = FIELDS(CHANNELS(args.in_channels), CHANNELS(args.out_channels), LAYER_KNOBS, CHOICE(args.inverse, 1),
                     CHOICE(args.relu, 1), LAYER_ROWS(args.num_inputs), LAYER_ROWS(args.num_outputs),
                     AXES(args.kernel_size), RESERVED(args.reserved)),
    .relate = relate_int8,
    .build = build,
    .expect = reference,
    .restate = pack_for_the_call,
    .multiplier = multiplier,
    .nan_sign_varies = true,
    .shapes = &int8_shapes,
};

/* Packing goes to the pool only when the weights are large. */
static void packing_threads(void)
{
    make(&op, (variant){.absent = WITHOUT_EPILOGUE}, SHAPE(70, 90, 9, LW_CONV_SUBMANIFOLD, 3, 4));
    check_threaded(0);
}

static void partial_epilogue_threads(void)
{
    const variant v = {.layout = STRIDED, .absent = WITHOUT_RESIDUAL | random_int(0, WITHOUT_SCALE | WITHOUT_BIAS)};
    make(&op, v, SHAPE(21, 19, 8009, ANY, 2, 70));
    check_threaded(0);
}

static void equals_a_dense_convolution(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t i = 0; i < 24 * LW_MAX_DIMS; i++) {
            draw_call(&op, (variant){.layout = STRIDED, .absent = WITHOUT_EPILOGUE},
                      SHAPE(UP_TO(3), UP_TO(3), UP_TO(40), kind, 1 + i / 24, 0, i % 2, 0));
            if (kind == LW_CONV_SUBMANIFOLD)
                drop_repeated_sites();
            build_call();
            const ref_array dense = ref_dense_conv(&geometry, &args);
            assert_int_equal(dense.rows, args.num_outputs);
            expect(&args.out, dense);
            check();
        }
    }
}

/* A submanifold 3x3x3 layer of one channel, all of whose taps are `tap`. */
static void make_known(lw_dtype dtype, int64_t side, value_list indices, value_list features, double tap)
{
    draw_call(&op, (variant){.dtype = dtype, .absent = WITHOUT_EPILOGUE},
              SHAPE(1, 1, features.count, LW_CONV_SUBMANIFOLD, 3, side));
    give(&geometry.indices, indices);
    build_call();
    give(&args.features, features);
    for (int64_t i = 0; i < 27; i++)
        set_value(args.weight, dtype, i, tap);
}

static void check_known(value_list out)
{
    expect_values(&args.out, out, 0);
    check();
}

static void keys_do_not_wrap(void)
{
    make_known(LW_FLOAT32, 2048, VALUES(0, 0, 0, 0, 0, 1024, 0, 1), VALUES(1, 10), 1);
    check_known(VALUES(1, 10));
    make_known(LW_FLOAT32, 4, VALUES(0, 0, 0, 3, 0, 0, 1, 0, 0, 3, 3, 3, 1, 0, 0, 0), VALUES(1, 2, 4, 8), 1);
    check_known(VALUES(1, 2, 4, 8));
}

static void taps_are_not_flipped(void)
{
    make_known(LW_FLOAT32, 4, VALUES(0, 0, 0, 0, 0, 0, 0, 1), VALUES(1, 10), 0);
    for (int64_t x = 0; x < 3; x++)
        set_value(args.weight, LW_FLOAT32, 12 + x, (double)(1 + x));
    check_known(VALUES(32, 21));
}

static void unused_taps_do_not_show(void)
{
    for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
        make_known(dtype, 4, VALUES(0, 1, 1, 1), VALUES(2), NAN);
        set_value(args.weight, dtype, 13, 3);
        args.bias = (const float[]){5};
        check_known(VALUES(11));
    }
}

static void halves_accumulate_in_fp32(void)
{
    make_known(LW_FLOAT16, 4, VALUES(0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0), VALUES(60000, 60000, -60000), 1);
    check_known(VALUES(60000, 60000, 60000));
}

static void relu_comes_last_and_keeps_nan(void)
{
    make_known(LW_FLOAT32, 9, VALUES(0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 6), VALUES(NAN, 4, 1), 1);
    args.scale = (const float[]){-2};
    args.bias = (const float[]){1};
    args.residual = (const float[]){0, 6, 3};
    args.relu = 1;
    check_known(VALUES(NAN, 0, 2));
}

static void no_voxels_give_no_outputs(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        make(&op, PLAIN, SHAPE(4, 8, 0, kind, 3, 8));
        assert_int_equal(args.num_outputs, 0);
    }
}

static void make_with_3x2_kernel(bool inverse)
{
    draw_call(&op, PLAIN, SHAPE(5, 6, 3, LW_CONV_TRANSPOSED, 2, 4, inverse));
    geometry.kernel_size[1] = 2;
    build_call();
}

static void bad_layers(void)
{
    for (int inverse = 0; inverse < 2; inverse++) {
        make_with_3x2_kernel(inverse);
        refuse_other_rows(MEMBER(args, num_inputs), MEMBER(args, num_outputs));
        args.inverse = !inverse;
        refuse(LW_ERROR_ARGUMENT, "num_inputs");
        args.inverse = inverse;
        args.kernel_size[2] = 1;
        refuse(LW_ERROR_ARGUMENT, "kernel_size");
        memcpy(args.kernel_size, (int64_t[LW_MAX_DIMS]){2, 3}, sizeof args.kernel_size);
        refuse(LW_ERROR_ARGUMENT, "kernel_size");
    }
}

static void bad_packed_weights(void)
{
    make_with_3x2_kernel(false);
    const lw_pack_weight_args right = right_packing();
    pack(NULL, right, NULLABLE);
    refuse_array(&args.packed_weight);
    refuse_pointer(MEMBER(args, packed_weight), args.map);
    refuse_pointer(MEMBER(args, weight), plain_weight);

    lw_pack_weight_args others[] = {right, right, right, right};
    others[0].in_channels--;
    others[1].out_channels--;
    others[2].dtype = LW_BFLOAT16;
    memcpy(others[3].kernel_size, (int64_t[LW_MAX_DIMS]){2, 3}, sizeof args.kernel_size);
    for (size_t i = 0; i < COUNT(others); i++) {
        pack(NULL, others[i], 0);
        refuse(LW_ERROR_ARGUMENT, "packed_weight");
    }
}

static void weights_packed_for_another_isa(void)
{
    if (lw_context_isa(NULL) == LW_ISA_GENERIC)
        skip_because("only one ISA is available");
    make_with_3x2_kernel(false);
    lw_context *generic = NULL;
    succeed(lw_context_create(&(lw_context_args){.size = sizeof(lw_context_args), .isa = LW_ISA_GENERIC}, &generic));
    pack(generic, right_packing(), 0);
    lw_context_destroy(generic);
    refuse(LW_ERROR_ARGUMENT, "packed_weight");
}

static void weights_packed_for_another_multiplier(void)
{
    for (lw_features disabled = 1; lw_feature_name(disabled); disabled *= 2) {
        for (int is_int8 = 0; is_int8 < 2; is_int8++) {
            make(is_int8 ? &int8_op : &op, (variant){.dtype = LW_BFLOAT16}, SHAPE(64, 64, SMALL_LAYER(9)));
            lw_context *other = NULL;
            succeed(
                lw_context_create(&(lw_context_args){sizeof(lw_context_args), .disabled_features = disabled}, &other));
            pack(other, right_packing(), 0);
            if (strcmp(multiplier(other), multiplier(NULL)) != 0)
                refuse(LW_ERROR_ARGUMENT, "packed_weight was packed on another kind of CPU");
            else
                run();
            lw_context_destroy(other);
        }
    }
}

/* One output from rows at one site, all of whose features and weights are `value`. */
static void make_int8(int64_t rows, int64_t channels, int64_t outputs, int8_t value, lw_dtype out_dtype)
{
    draw_call(&int8_op, (variant){.absent = WITHOUT_EPILOGUE}, SHAPE(channels, outputs, rows, LW_CONV_REGULAR, 1, 1));
    geometry.kernel_size[0] = 1;
    geometry.padding[0] = 0;
    memset((void *)geometry.indices, 0, (size_t)rows * 2 * sizeof(int32_t));
    args.out_dtype = out_dtype;
    args.residual_scale = 0;
    build_call();
    memset((void *)args.features, value, (size_t)(rows * channels));
    memset((void *)args.weight, value, (size_t)(outputs * channels));
}

static void int8_sums_are_exact(void)
{
    make_int8(1, 2, 1, INT8_MIN, LW_FLOAT32);
    check_known(VALUES(32768));
    make_int8(1, 2, 1, INT8_MAX, LW_FLOAT32);
    check_known(VALUES(32258));
    make_int8(1, MAX_INT8_TERMS, 1, INT8_MIN, LW_FLOAT32);
    check_known(VALUES(16384.0 * MAX_INT8_TERMS));
}

static void int8_rounds_to_even_and_saturates(void)
{
    make_int8(1, 1, 8, 1, LW_INT8);
    args.scale = (const float[]){0.5F, 1.5F, -2.5F, 127.5F, -129, 3e38F, 1, 1};
    args.bias = (const float[]){0, 0, 0, 0, 0, 3e38F, NAN, -INFINITY};
    check_known(VALUES(0, 2, -2, 127, -128, 127, 0, -128));
}

static void bad_int8_layers(void)
{
    make_int8(1, MAX_INT8_TERMS, 1, 1, LW_FLOAT32);
    args.in_channels++;
    assert_int_equal(lw_sparse_conv_workspace_size(NULL, &args, &(int64_t){0}), LW_ERROR_LIMIT);
    assert_error_names("could overflow");
    make_int8(3, MAX_INT8_TERMS / 2, 1, 1, LW_FLOAT32);
    refuse(LW_ERROR_LIMIT, "an output's number of inputs is 3");

    make_int8(1, 1, 2, 1, LW_INT8);
    refuse_value(MEMBER_OF(int8_op, args, out_dtype), LW_FLOAT16, LW_ERROR_ARGUMENT);
    args.scale = (const float[]){1, INFINITY};
    refuse(LW_ERROR_ARGUMENT, "scale[1] is inf");
    args.residual_scale = NAN;
    refuse(LW_ERROR_ARGUMENT, "residual_scale is nan");

    make(&op, PLAIN, SHAPE(1, 1, SMALL_LAYER(3)));
    refuse_value(MEMBER(args, out_dtype), LW_INT8, LW_ERROR_ARGUMENT);
    args.residual_scale = 2;
    refuse(LW_ERROR_ARGUMENT, "residual_scale is 2");
    assert_null(lw_conv_multiplier(NULL, LW_INT32, 8));
}

const test_case conv_tests[] = {
    DERIVED("", op),
    DERIVED("int8_", int8_op),
    TEST(int8_sums_are_exact),
    TEST(int8_rounds_to_even_and_saturates),
    TEST(bad_int8_layers),
    TEST(packing_threads),
    TEST(partial_epilogue_threads),
    TEST(equals_a_dense_convolution),
    TEST(keys_do_not_wrap),
    TEST(taps_are_not_flipped),
    TEST(unused_taps_do_not_show),
    TEST(halves_accumulate_in_fp32),
    TEST(relu_comes_last_and_keeps_nan),
    TEST(no_voxels_give_no_outputs),
    TEST(bad_layers),
    TEST(bad_packed_weights),
    TEST(weights_packed_for_another_isa),
    TEST(weights_packed_for_another_multiplier),
    {0},
};
