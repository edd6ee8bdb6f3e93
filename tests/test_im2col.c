#include "groups.h"

static lw_subm_conv_grad_im2col_args args;

/* The pairs are random, so some name the same place. */
static void build(void)
{
    const int64_t places = args.num_voxels * args.taps;
    afford(4 * args.num_pairs * args.channels);
    LIST(args.outidx_offset, args.index_type, args.num_pairs, args.num_voxels - 1);
    LIST(args.valid_indices, args.index_type, args.num_pairs, places - 1, .flags = vary(2) ? SORTED : 0);
    INPUT(args.grad_out, args.dtype, args.num_voxels, args.channels, &args.grad_out_stride);
    OUTPUT(args.out, args.dtype, places, args.channels);
}

static void reference(const void *call)
{
    expect(&args.out, ref_subm_conv_grad_im2col(call));
}

/* num_voxels, taps, num_pairs, channels */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(UP_TO(6), UP_TO(9), UP_TO(20), EVERY), SHAPE(UP_TO(6), 27, UP_TO(80), EVERY),
                      SHAPE(0, 27, 0, 8), SHAPE(5, 0, 0, 8), SHAPE(5, 27, 0, 8), SHAPE(3, 3, 50000, 5),
                      SHAPE(2, LW_MAX_TAPS, 999, 1), SHAPE(3, 3, 5, 4099)),
    .small = SHAPES(SHAPE(5, 3, 20, 4)),
    .wide = SHAPES(SHAPE(2, 27, 40, 70)),
    .large = SHAPES(SHAPE(1511, 27, 20011, 33)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(subm_conv_grad_im2col, args),
    .fields = FIELDS(ROWS(args.num_voxels), SIZE(args.taps, 0, LW_MAX_TAPS, 9), ROWS(args.num_pairs),
                     CHANNELS(args.channels), DTYPE(args.dtype, LW_BFLOAT16), INDEX_TYPE(args.index_type)),
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

/* From 16 MiB on, an output whose rows are whole cache lines goes past the cache. */
static void streamed_output(void)
{
    make(&op, PLAIN, SHAPE(2048, 26, 30000, 80));
    while ((uintptr_t)args.out % 64)
        OUTPUT(args.out, args.dtype, args.num_voxels * args.taps, args.channels);
    check();
}

static void later_entry_wins(void)
{
    make(&op, PLAIN, SHAPE(2, 3, 3, 1));
    give(&args.grad_out, VALUES(10, 20));
    give(&args.outidx_offset, VALUES(1, 0, 1));
    give(&args.valid_indices, VALUES(5, 3, 2));
    expect_values(&args.out, VALUES(20, 0, 0, 0, 0, 10), 0);
    check();
}

static void bad_sizes(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        make(&op, (variant){.index_type = type}, SHAPE(5, 0, 20, 4));
        refuse(LW_ERROR_INDEX, "valid_indices[0]");
    }
    make(&op, PLAIN, SHAPE(5, 3, 10, 4));
    args.num_voxels = LW_MAX_ROWS;
    args.taps = LW_MAX_TAPS;
    args.channels = LW_MAX_CHANNELS;
    assert_int_equal(lw_subm_conv_grad_im2col(NULL, &args), LW_ERROR_LIMIT);
}

const test_case im2col_tests[] = {DERIVED("", op), TEST(streamed_output), TEST(later_entry_wins), TEST(bad_sizes), {0}};
