#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_subm_conv_grad_im2col(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_subm_conv_grad_im2col_workspace_size(context, args, bytes);
}

typedef lw_subm_conv_grad_im2col_args im2col_args;

static void expect_reference(const void *opaque)
{
    const im2col_args *args = opaque;
    expect("out", args->out, 0, ref_subm_conv_grad_im2col(args));
}

static const test_operator op = {"subm_conv_grad_im2col", call, expect_reference, workspace_size,
                                 offsetof(im2col_args, workspace)};

/* The pairs are random, so some name the same place. */
static im2col_args make(variant v, int64_t voxels, int64_t taps, int64_t pairs, int64_t channels)
{
    im2col_args args = {.size = sizeof args,
                        .num_voxels = voxels,
                        .num_pairs = pairs,
                        .taps = taps,
                        .channels = channels,
                        .dtype = v.dtype,
                        .index_type = v.index_type};
    args.grad_out_stride = pick_stride(v, channels);
    args.grad_out = new_input(v, voxels, channels, args.grad_out_stride);
    args.outidx_offset = new_indices(v, pairs, 1, 0, 0, voxels - 1);
    args.valid_indices =
        one_in(2) ? new_offsets(v, pairs, 0, voxels * taps - 1) : new_indices(v, pairs, 1, 0, 0, voxels * taps - 1);
    args.out = new_output(v.dtype, voxels * taps, channels, 0);
    return args;
}

static void every_width(void)
{
    for (int64_t channels = 0; channels <= MAX_WIDTH; channels++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            const int64_t voxels = random_int(1, 6), taps = one_in(4) ? 27 : random_int(1, 9);
            im2col_args args = make(random_variant(dtype), voxels, taps, random_int(1, voxels * taps), channels);
            check(&op, &args);
        }
    }
}

static void odd_shapes(void)
{
    /* Voxels, taps, pairs and channels. */
    static const int64_t shapes[][4] = {
        {0, 27, 0, 8}, {5, 0, 0, 8}, {5, 27, 0, 8}, {3, 3, 50000, 5}, {2, LW_MAX_TAPS, 999, 1}, {3, 3, 5, 4099}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        im2col_args args = make(any_variant(), shapes[i][0], shapes[i][1], shapes[i][2], shapes[i][3]);
        check(&op, &args);
    }
}

/* From 32 MiB on, an output that is aligned to a vector goes past the cache. */
static void streamed_output(void)
{
    im2col_args args = make(PLAIN, 4096, 26, 30000, 80);
    while ((uintptr_t)args.out % 64)
        args.out = new_output(args.dtype, args.num_voxels * args.taps, args.channels, 0);
    check(&op, &args);
}

static void later_entry_wins(void)
{
    im2col_args args = make(PLAIN, 2, 3, 3, 1);
    args.grad_out = array_of(LW_FLOAT32, VALUES(10, 20));
    args.outidx_offset = array_of(LW_INT32, VALUES(1, 0, 1));
    args.valid_indices = array_of(LW_INT32, VALUES(5, 3, 2));
    expect_values(args.out, LW_FLOAT32, VALUES(20, 0, 0, 0, 0, 10), 0);
    check(&op, &args);
}

static void offsets_past_int32(void)
{
    im2col_args args = make((variant){.layout = WIDE}, 2, 27, 40, 70);
    check(&op, &args);
}

static void threads(void)
{
    im2col_args args = make(any_variant(), 1511, 27, 20011, 33);
    check_threaded(&op, &args);
}

static void bad_indices(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        im2col_args args = make((variant){.index_type = type}, 5, 3, 20, 4);
        refuse_index(MEMBER(args, outidx_offset), type, 0, -1, "outidx_offset[0]");
        refuse_index(MEMBER(args, outidx_offset), type, 19, 5, "outidx_offset[19]");
        refuse_index(MEMBER(args, valid_indices), type, 17, -1, "valid_indices[17]");
        refuse_index(MEMBER(args, valid_indices), type, 19, 15, "valid_indices[19]");
        if (type == LW_INDEX_INT64) {
            refuse_index(MEMBER(args, outidx_offset), type, 3, (INT64_C(1) << 32) + 1, "outidx_offset[3]");
            refuse_index(MEMBER(args, valid_indices), type, 3, (INT64_C(1) << 32) + 1, "valid_indices[3]");
        }
        args.taps = 0;
        refuse(&op, &args, LW_ERROR_INDEX, "valid_indices[0]");
    }
}

static void refusals(void)
{
    im2col_args args = make(PLAIN, 5, 3, 10, 4);
    refuse_count(MEMBER(args, num_voxels), LW_MAX_ROWS);
    refuse_count(MEMBER(args, num_pairs), LW_MAX_ROWS);
    refuse_count(MEMBER(args, taps), LW_MAX_TAPS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_array(MEMBER(args, outidx_offset));
    refuse_array(MEMBER(args, valid_indices));
    refuse_array(MEMBER(args, grad_out));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, grad_out), args.out);
    refuse_pointer(MEMBER(args, valid_indices), args.out);
    refuse_stride(MEMBER(args, grad_out_stride));

    im2col_args largest = args;
    largest.num_voxels = LW_MAX_ROWS;
    largest.taps = LW_MAX_TAPS;
    largest.channels = LW_MAX_CHANNELS;
    assert_int_equal(call(NULL, &largest), LW_ERROR_LIMIT);
    check_conventions(&op, &args);
}

const test_case im2col_tests[] = {
    TEST(every_width),      TEST(odd_shapes),         TEST(streamed_output),
    TEST(later_entry_wins), TEST(offsets_past_int32), TEST(threads),
    TEST(bad_indices),      TEST(refusals),           {0},
};
