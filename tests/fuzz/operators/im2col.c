#include "operators.h"

static lw_subm_conv_grad_im2col_args args;

static void relate(void)
{
    args.grad_out_stride = draw_stride(args.channels);
}

static double below(int64_t bound)
{
    return bound ? (double)random_int(0, bound - 1) : 0;
}

static double input_row(int64_t pair, int64_t col)
{
    (void)pair, (void)col;
    return below(args.num_voxels);
}

static double output_place(int64_t pair, int64_t col)
{
    (void)pair, (void)col;
    return below(args.num_voxels * args.taps);
}

static void build(void)
{
    afford(4 * args.num_pairs * args.channels);
    args.outidx_offset = indices(input_row, args.index_type, args.num_pairs, 1, 0);
    args.valid_indices = indices(output_place, args.index_type, args.num_pairs, 1, 0);
    args.grad_out = input(args.dtype, args.num_voxels, args.channels, args.grad_out_stride, 0);
    args.out = output(args.dtype, args.num_voxels * args.taps, args.channels, 0, 0);
}

static void rules(void)
{
    require_indices(args.outidx_offset, args.index_type, args.num_pairs, 0, args.num_voxels - 1);
    require_indices(args.valid_indices, args.index_type, args.num_pairs, 0, args.num_voxels * args.taps - 1);
}

static void judge(void)
{
    compare("out", args.out, 0, ref_subm_conv_grad_im2col(&args));
}

const fuzz_operator fuzz_im2col = {
    CALL_WITH_WORKSPACE(subm_conv_grad_im2col, args),
    .fields =
        FIELDS(ROWS(args.num_voxels), ROWS(args.num_pairs), FIELD(args.taps, 0, LW_MAX_TAPS, 9),
               CHANNELS(args.channels), FREE(args.grad_out_stride), DTYPE(args.dtype), INDEX_TYPE(args.index_type)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};
