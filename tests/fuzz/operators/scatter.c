#include "operators.h"

static lw_dynamic_scatter_args args;
static lw_dynamic_scatter_backward_args backward;

/* The voxels of either pass. */
static struct grouping {
    int64_t num_points, num_voxels;
    lw_index_type index_type;
    void *prefix_sum, *argsort;
    int64_t start; /* the last one given out */
} groups;

static double voxel_start(int64_t voxel, int64_t col)
{
    (void)col;
    const int64_t rest = groups.num_points - groups.start, most = 2 * rest / (groups.num_voxels - voxel + 1) + 1;
    if (voxel > 0 || one_in(2))
        groups.start += random_int(0, most < rest ? most : rest);
    return (double)groups.start;
}

static double own_row(int64_t row, int64_t col)
{
    (void)col;
    return (double)row;
}

static void build_groups(int64_t num_points, int64_t num_voxels, lw_index_type type)
{
    groups = (struct grouping){.num_points = num_points, .num_voxels = num_voxels, .index_type = type};
    groups.prefix_sum = indices(voxel_start, type, num_voxels, 1, 0);
    groups.argsort = indices(own_row, type, num_points, 1, 0);
    if (arrays_are_real())
        shuffle(groups.argsort, type, num_points);
}

/* One element at most is disturbed, so the rows are a permutation if they have a permutation's sum. */
static void rules(void)
{
    const int64_t points = groups.num_points;
    require_offsets(groups.prefix_sum, groups.index_type, groups.num_voxels, points);
    uint64_t sum = 0;
    for (int64_t i = 0; i < points; i++)
        sum += (uint64_t)ref_load_index(groups.argsort, groups.index_type, i);
    require(sum == (uint64_t)(points * (points - 1) / 2));
}

static void relate(void)
{
    args.feats_stride = draw_stride(args.channels);
    args.voxel_feats_stride = draw_stride(args.channels);
}

static void build(void)
{
    build_groups(args.num_points, args.num_voxels, args.index_type);
    args.prefix_sum = groups.prefix_sum;
    args.argsort = groups.argsort;
    args.feats = input(args.dtype, args.num_points, args.channels, args.feats_stride, 0);
    args.voxel_feats = output(args.dtype, args.num_voxels, args.channels, args.voxel_feats_stride, 0);
    if (draw(0, 15) < (args.reduce == LW_REDUCE_MAX ? 10 : 1))
        args.compare_mask = output(REF_UINT8, args.num_points, (args.channels + 7) / 8, 0, OPTIONAL);
    require(!args.compare_mask || args.reduce == LW_REDUCE_MAX);
}

static void judge(void)
{
    ref_array mask;
    compare("voxel_feats", args.voxel_feats, args.voxel_feats_stride, ref_dynamic_scatter(&args, &mask));
    compare("compare_mask", args.compare_mask, 0, mask);
}

#define SCATTER_FIELDS(a)                                                                                   \
    ROWS((a).num_points), ROWS((a).num_voxels), CHANNELS((a).channels), CHOICE((a).reduce, LW_REDUCE_MEAN), \
        DTYPE((a).dtype), INDEX_TYPE((a).index_type), RESERVED((a).reserved)

const fuzz_operator fuzz_scatter = {
    CALL_WITH_WORKSPACE(dynamic_scatter, args),
    .fields = FIELDS(SCATTER_FIELDS(args), FREE(args.feats_stride), FREE(args.voxel_feats_stride)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};

static void relate_backward(void)
{
    backward.grad_out_stride = draw_stride(backward.channels);
    backward.grad_feats_stride = draw_stride(backward.channels);
}

static double any_byte(int64_t row, int64_t col)
{
    (void)row, (void)col;
    return (double)random_int(0, UINT8_MAX);
}

static void build_backward(void)
{
    const int64_t points = backward.num_points, channels = backward.channels;
    build_groups(points, backward.num_voxels, backward.index_type);
    backward.prefix_sum = groups.prefix_sum;
    backward.argsort = groups.argsort;
    backward.grad_out = input(backward.dtype, backward.num_voxels, channels, backward.grad_out_stride, 0);
    backward.grad_feats = output(backward.dtype, points, channels, backward.grad_feats_stride, 0);
    const bool max = backward.reduce == LW_REDUCE_MAX;
    if (max || draw(0, 15) == 15)
        backward.compare_mask = input_of(any_byte, REF_UINT8, points, (channels + 7) / 8, 0, max ? 0 : OPTIONAL);
    require(max || !backward.compare_mask);
}

static void judge_backward(void)
{
    compare("grad_feats", backward.grad_feats, backward.grad_feats_stride, ref_dynamic_scatter_backward(&backward));
}

const fuzz_operator fuzz_scatter_backward = {
    CALL_WITH_WORKSPACE(dynamic_scatter_backward, backward),
    .fields = FIELDS(SCATTER_FIELDS(backward), FREE(backward.grad_out_stride), FREE(backward.grad_feats_stride)),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .judge = judge_backward,
};
