#include "groups.h"
#include "harness/layers.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_sparse_conv(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_sparse_conv_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_sparse_conv_args *args = opaque;
    expect("out", args->out, args->out_stride, ref_sparse_conv(&layer.geometry, args));
}

static const test_operator op = {"sparse_conv", call, expect_reference, workspace_size,
                                 offsetof(lw_sparse_conv_args, workspace)};

static lw_pack_weight_args pack_args(const lw_context *context, const lw_sparse_conv_args *conv)
{
    lw_pack_weight_args args = {.size = sizeof args,
                                .in_channels = conv->in_channels,
                                .out_channels = conv->out_channels,
                                .weight = conv->weight,
                                .dtype = conv->dtype};
    memcpy(args.kernel_size, conv->kernel_size, sizeof args.kernel_size);
    assert_int_equal(lw_pack_weight_size(context, &args, &args.packed_weight_bytes), LW_OK);
    args.packed_weight = new_output(REF_INT64, (args.packed_weight_bytes + 7) / 8, 1, 0);
    return args;
}

/* The same call with packed weights, which are then moved, most likely to another alignment. */
static lw_sparse_conv_args with_packed_weight(const lw_context *context, lw_sparse_conv_args args)
{
    const lw_pack_weight_args pack = pack_args(context, &args);
    const size_t bytes = (size_t)pack.packed_weight_bytes;
    assert_int_equal(lw_pack_weight(context, &pack), LW_OK);
    args.weight = NULL;
    args.packed_weight =
        memcpy(new_output(REF_INT64, (pack.packed_weight_bytes + 7) / 8, 1, 0), pack.packed_weight, bytes);
    args.packed_weight_bytes = pack.packed_weight_bytes;
    memset(pack.packed_weight, 0xff, bytes);
    return args;
}

/* Runs with plain weights into an array of its own, and then with packed ones, which must give the same bits. */
static lw_status call_both_ways(const lw_context *context, const void *opaque)
{
    const lw_sparse_conv_args *args = opaque;
    lw_sparse_conv_args plain = *args, packed = with_packed_weight(context, *args);
    plain.out = new_output(args->dtype, args->num_outputs, args->out_channels, 0);
    plain.out_stride = 0;
    assert_int_equal(call(context, &plain), LW_OK);
    assert_int_equal(workspace_size(context, &packed, &packed.workspace_bytes), LW_OK);
    packed.workspace = new_output(REF_UINT8, packed.workspace_bytes, 1, 0);
    const lw_status status = call(context, &packed);

    const int64_t item = ref_dtype_bytes(args->dtype), bytes = args->out_channels * item;
    const int64_t step = args->out_stride ? args->out_stride * item : bytes;
    for (int64_t row = 0; row < args->num_outputs && bytes > 0 && status == LW_OK; row++)
        assert_memory_equal((char *)plain.out + row * bytes, (char *)args->out + row * step, (size_t)bytes);
    return status;
}

static const test_operator packed_op = {"sparse_conv", call_both_ways, expect_reference, workspace_size,
                                        offsetof(lw_sparse_conv_args, workspace)};

enum { SCALE = 1, BIAS = 2, RESIDUAL = 4, RELU = 8, INVERSE = 16, IN_PLACE = 32, ALL_OPTIONS = 63 };

static int any_options(void)
{
    return (int)random_int(0, ALL_OPTIONS);
}

static lw_sparse_conv_args make(variant v, lw_conv_map_args geometry, int64_t in, int64_t out, int options)
{
    build_layer(geometry);
    lw_sparse_conv_args args = {.size = sizeof args,
                                .in_channels = in,
                                .out_channels = out,
                                .map = layer.map,
                                .map_bytes = layer.info.map_bytes,
                                .dtype = v.dtype,
                                .relu = !!(options & RELU),
                                .inverse = !!(options & INVERSE)};
    args.num_inputs = args.inverse ? layer.info.num_outputs : layer.info.num_inputs;
    args.num_outputs = args.inverse ? layer.info.num_inputs : layer.info.num_outputs;
    memcpy(args.kernel_size, layer.info.kernel_size, sizeof args.kernel_size);
    args.features_stride = pick_stride(v, in);
    args.out_stride = pick_stride(v, out);
    args.features = new_input(v, args.num_inputs, in, args.features_stride);
    args.weight =
        new_input((variant){.dtype = v.dtype, .specials = v.specials && in < 4}, out * layer.info.taps, in, 0);
    args.scale = options & SCALE ? new_input((variant){.specials = v.specials}, 1, out, 0) : NULL;
    args.bias = options & BIAS ? new_input((variant){.specials = v.specials}, 1, out, 0) : NULL;
    if (options & RESIDUAL) {
        args.residual_stride = options & IN_PLACE ? args.out_stride : pick_stride(v, out);
        args.residual = new_input(v, args.num_outputs, out, args.residual_stride);
    }
    args.out = options & RESIDUAL && options & IN_PLACE ? (void *)args.residual
                                                        : new_output(v.dtype, args.num_outputs, out, args.out_stride);
    return args;
}

static void every_width(void)
{
    for (int64_t width = 0; width <= MAX_WIDTH; width++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            lw_sparse_conv_args args =
                make(random_variant(dtype), small_layer(random_int(1, 12)), width, random_int(1, 20), any_options());
            check(one_in(3) ? &packed_op : &op, &args);
            args = make(random_variant(dtype), small_layer(random_int(1, 12)), random_int(1, 9), width, any_options());
            check(one_in(3) ? &packed_op : &op, &args);
        }
    }
}

static void wide_layers(void)
{
    static const int64_t widths[][2] = {{16, 16},   {32, 64},  {64, 64},  {128, 128},
                                        {137, 137}, {1031, 3}, {3, 1031}, {0, 0}};
    for (size_t i = 0; i < COUNT(widths); i++) {
        const variant v = {.dtype = (lw_dtype)random_int(LW_FLOAT32, LW_BFLOAT16), .layout = STRIDED};
        lw_sparse_conv_args args = make(v, small_layer(41), widths[i][0], widths[i][1], any_options());
        check(&packed_op, &args);
    }
}

static void every_epilogue(void)
{
    for (int options = 0; options <= ALL_OPTIONS; options++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            lw_sparse_conv_args args =
                make(random_variant(dtype), small_layer(9), random_int(1, 5), random_int(1, 40), options);
            check(&op, &args);
        }
    }
}

static void every_row_count(void)
{
    for (int64_t rows = 0; rows <= MAX_WIDTH; rows++) {
        const lw_conv_map_args geometry =
            random_geometry((lw_conv_kind)random_int(0, LW_CONV_TRANSPOSED), random_int(1, LW_MAX_DIMS));
        lw_sparse_conv_args args = make(any_variant(), with_random_rows(any_variant(), geometry, rows),
                                        random_int(1, 5), random_int(1, 18), any_options());
        check(&op, &args);
    }
}

static void equals_a_dense_convolution(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t i = 0; i < 24 * LW_MAX_DIMS; i++) {
            lw_conv_map_args geometry =
                with_random_rows(any_variant(), random_geometry(kind, 1 + i / 24), random_int(1, 40));
            if (kind == LW_CONV_SUBMANIFOLD)
                geometry = without_repeats(geometry);
            lw_sparse_conv_args args =
                make((variant){.layout = STRIDED}, geometry, random_int(1, 3), random_int(1, 3), i % 2 ? INVERSE : 0);
            const ref_array dense = ref_dense_conv(&geometry, &args);
            assert_int_equal(dense.rows, args.num_outputs);
            expect("the dense convolution", args.out, args.out_stride, dense);
            check(&op, &args);
        }
    }
}

static void one_site_repeated(void)
{
    for (int i = 0; i < 6; i++) {
        const lw_conv_map_args geometry = with_random_rows(PLAIN, cube((lw_conv_kind)(i / 2), 1, 2), 3001);
        lw_sparse_conv_args args = make(PLAIN, geometry, 3, 5, i % 2 ? INVERSE : 0);
        check(&op, &args);
    }
}

/* A submanifold 3x3x3 layer of one channel, all of whose taps are `weight`. */
static lw_sparse_conv_args make_known(lw_dtype dtype, int64_t side, value_list indices, value_list features,
                                      double weight)
{
    lw_sparse_conv_args args =
        make((variant){.dtype = dtype}, with_rows(cube(LW_CONV_SUBMANIFOLD, 3, side), indices), 1, 1, 0);
    args.features = array_of(dtype, features);
    for (int64_t tap = 0; tap < 27; tap++)
        set_value(args.weight, dtype, tap, weight);
    return args;
}

static void check_known(lw_sparse_conv_args args, value_list out)
{
    expect_values(args.out, args.dtype, out, 0);
    check(&packed_op, &args);
}

static void keys_do_not_wrap(void)
{
    check_known(make_known(LW_FLOAT32, 2048, VALUES(0, 0, 0, 0, 0, 1024, 0, 1), VALUES(1, 10), 1), VALUES(1, 10));
    check_known(
        make_known(LW_FLOAT32, 4, VALUES(0, 0, 0, 3, 0, 0, 1, 0, 0, 3, 3, 3, 1, 0, 0, 0), VALUES(1, 2, 4, 8), 1),
        VALUES(1, 2, 4, 8));
}

static void taps_are_not_flipped(void)
{
    const lw_sparse_conv_args args = make_known(LW_FLOAT32, 4, VALUES(0, 0, 0, 0, 0, 0, 0, 1), VALUES(1, 10), 0);
    for (int64_t x = 0; x < 3; x++)
        set_value(args.weight, LW_FLOAT32, 12 + x, (double)(1 + x));
    check_known(args, VALUES(32, 21));
}

static void unused_taps_do_not_show(void)
{
    for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
        lw_sparse_conv_args args = make_known(dtype, 4, VALUES(0, 1, 1, 1), VALUES(2), NAN);
        set_value(args.weight, dtype, 13, 3);
        args.bias = array_of(LW_FLOAT32, VALUES(5));
        check_known(args, VALUES(11));
    }
}

static void halves_accumulate_in_fp32(void)
{
    check_known(make_known(LW_FLOAT16, 4, VALUES(0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0), VALUES(60000, 60000, -60000), 1),
                VALUES(60000, 60000, 60000));
}

static void relu_comes_last_and_keeps_nan(void)
{
    lw_sparse_conv_args args =
        make_known(LW_FLOAT32, 9, VALUES(0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 6), VALUES(NAN, 4, 1), 1);
    args.scale = array_of(LW_FLOAT32, VALUES(-2));
    args.bias = array_of(LW_FLOAT32, VALUES(1));
    args.residual = array_of(LW_FLOAT32, VALUES(0, 6, 3));
    args.relu = 1;
    check_known(args, VALUES(NAN, 0, 2));
}

static void no_voxels(void)
{
    for (int i = 0; i < 6; i++) {
        lw_sparse_conv_args args = make(any_variant(), with_random_rows(PLAIN, cube((lw_conv_kind)(i / 2), 3, 8), 0), 4,
                                        8, i % 2 ? ALL_OPTIONS : 0);
        assert_int_equal(args.num_outputs, 0);
        check(&packed_op, &args);
    }
}

static void offsets_past_int32(void)
{
    for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
        lw_sparse_conv_args args =
            make((variant){.dtype = dtype, .layout = WIDE}, two_row_layer(), 19, 70, any_options() | RESIDUAL);
        check(&op, &args);
    }
}

static void threads(void)
{
    for (int i = 0; i < 6; i++) {
        const lw_conv_kind kind = (lw_conv_kind)(i / 2);
        const lw_conv_map_args geometry =
            with_random_rows(PLAIN, cube(kind, 2, 70), kind == LW_CONV_TRANSPOSED ? 2503 : 8009);
        const variant v = {.dtype = (lw_dtype)(i % 3), .layout = STRIDED};
        lw_sparse_conv_args args = make(v, geometry, 21, 19, (any_options() & ~INVERSE) | (i % 2 ? INVERSE : 0));
        check_threaded(&op, &args);
    }
    /* Packing goes to the pool only when the weights are large. */
    lw_sparse_conv_args args = make(PLAIN, with_random_rows(PLAIN, cube(LW_CONV_SUBMANIFOLD, 3, 4), 9), 70, 90, BIAS);
    check_on_pools(&packed_op, &args);
}

static lw_sparse_conv_args make_small(int options)
{
    lw_conv_map_args geometry = cube(LW_CONV_TRANSPOSED, 2, 4);
    geometry.kernel_size[1] = 2;
    return make(PLAIN, with_rows(geometry, VALUES(0, 1, 1, 0, 2, 1, 0, 0, 3)), 5, 6, options);
}

static void wrong_maps(void)
{
    for (int options = 0; options <= INVERSE; options += INVERSE) {
        lw_sparse_conv_args args = make_small(options);
        refuse_wrong_map(MEMBER(args, map), MEMBER(args, map_bytes), MEMBER(args, num_inputs),
                         MEMBER(args, num_outputs));
        args.inverse = !args.inverse;
        refuse(&op, &args, LW_ERROR_ARGUMENT, "num_inputs");
        args.inverse = !args.inverse;
        args.kernel_size[2] = 1;
        refuse(&op, &args, LW_ERROR_ARGUMENT, "kernel_size");
        memcpy(args.kernel_size, (int64_t[LW_MAX_DIMS]){2, 3}, sizeof args.kernel_size);
        refuse(&op, &args, LW_ERROR_ARGUMENT, "kernel_size");
    }
}

static void wrong_packed_weights(void)
{
    const lw_sparse_conv_args plain = make_small(0);
    lw_sparse_conv_args args = with_packed_weight(NULL, plain);
    refuse_damaged(MEMBER(args, packed_weight), MEMBER(args, packed_weight_bytes), 48);
    refuse_value(MEMBER(args, packed_weight_bytes), 8, LW_ERROR_ARGUMENT);
    refuse_pointer(MEMBER(args, packed_weight), layer.map);
    refuse_pointer(MEMBER(args, weight), plain.weight);
    refuse_pointer(MEMBER(args, out), args.packed_weight);

    lw_sparse_conv_args others[] = {plain, plain, plain, plain};
    others[0].in_channels--;
    others[1].out_channels--;
    others[2].dtype = LW_BFLOAT16;
    memcpy(others[3].kernel_size, (int64_t[LW_MAX_DIMS]){2, 3}, sizeof args.kernel_size);
    for (size_t i = 0; i < COUNT(others); i++) {
        const lw_sparse_conv_args other = with_packed_weight(NULL, others[i]);
        args.packed_weight = other.packed_weight;
        args.packed_weight_bytes = other.packed_weight_bytes;
        refuse(&op, &args, LW_ERROR_ARGUMENT, "packed_weight");
    }
}

static void weights_packed_for_another_isa(void)
{
    if (lw_context_isa(NULL) == LW_ISA_GENERIC)
        skip_because("only one ISA is available");
    lw_context *generic = NULL;
    assert_int_equal(
        lw_context_create(&(lw_context_args){.size = sizeof(lw_context_args), .isa = LW_ISA_GENERIC}, &generic), LW_OK);
    lw_sparse_conv_args args = with_packed_weight(generic, make_small(0));
    lw_context_destroy(generic);
    refuse(&op, &args, LW_ERROR_ARGUMENT, "packed_weight");
}

static lw_status call_pack(const lw_context *context, const void *args)
{
    return lw_pack_weight(context, args);
}

static void packing_refusals(void)
{
    static const test_operator pack_op = {.name = "pack_weight", .call = call_pack};
    const lw_sparse_conv_args conv = make_small(0);
    lw_pack_weight_args args = pack_args(NULL, &conv);
    refuse_count(MEMBER_OF(pack_op, args, in_channels), LW_MAX_CHANNELS);
    refuse_count(MEMBER_OF(pack_op, args, out_channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER_OF(pack_op, args, dtype), LW_INT32);
    refuse_enum(MEMBER_OF(pack_op, args, reserved), 1);
    refuse_array(MEMBER_OF(pack_op, args, weight));
    refuse_array(MEMBER_OF(pack_op, args, packed_weight));
    refuse_pointer(MEMBER_OF(pack_op, args, weight), args.packed_weight);
    refuse_value(MEMBER_OF(pack_op, args, packed_weight_bytes), args.packed_weight_bytes - 1, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER_OF(pack_op, args, size), 0, LW_ERROR_ARGUMENT);
    assert_int_equal(lw_pack_weight_size(NULL, &args, NULL), LW_ERROR_ARGUMENT);
    args.kernel_size[1] = -1;
    refuse(&pack_op, &args, LW_ERROR_ARGUMENT, "kernel_size");
    args.kernel_size[1] = LW_MAX_TAPS;
    refuse(&pack_op, &args, LW_ERROR_LIMIT, "kernel_size");
}

static void refusals(void)
{
    lw_sparse_conv_args args = make_small(SCALE | BIAS | RESIDUAL);
    refuse_count(MEMBER(args, in_channels), LW_MAX_CHANNELS);
    refuse_count(MEMBER(args, out_channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, relu), 2);
    refuse_enum(MEMBER(args, inverse), 2);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, features));
    refuse_array(MEMBER(args, weight));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, scale), (const char *)args.scale + 1);
    refuse_pointer(MEMBER(args, bias), (const char *)args.bias + 1);
    refuse_pointer(MEMBER(args, bias), args.out);
    refuse_pointer(MEMBER(args, features), args.out);
    refuse_pointer(MEMBER(args, residual), (const float *)args.out + 1);
    refuse_pointer(MEMBER(args, out), args.map);
    refuse_stride(MEMBER(args, features_stride));
    refuse_stride(MEMBER(args, residual_stride));
    refuse_output_stride(MEMBER(args, out_stride), args.out_channels);
    check_conventions(&op, &args);
}

const test_case conv_tests[] = {
    TEST(every_width),
    TEST(wide_layers),
    TEST(every_epilogue),
    TEST(every_row_count),
    TEST(equals_a_dense_convolution),
    TEST(one_site_repeated),
    TEST(keys_do_not_wrap),
    TEST(taps_are_not_flipped),
    TEST(unused_taps_do_not_show),
    TEST(halves_accumulate_in_fp32),
    TEST(relu_comes_last_and_keeps_nan),
    TEST(no_voxels),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(wrong_maps),
    TEST(wrong_packed_weights),
    TEST(weights_packed_for_another_isa),
    TEST(packing_refusals),
    TEST(refusals),
    {0},
};
