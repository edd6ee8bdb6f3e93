#include "operators.h"

static lw_group_points_args args;
static int64_t steps[LW_MAX_DIMS], values; /* on each axis, coordinates are so many multiples of its step */

static void relate(void)
{
    args.coors_stride = draw_stride(args.ndim);
}

static double coordinate(int64_t row, int64_t axis)
{
    (void)row;
    return one_in(40) ? -(double)random_int(1, INT32_MAX) : (double)(random_int(0, values - 1) * steps[axis]);
}

static void build(void)
{
    values = draw(2, 2 << draw(0, 6));
    for (int64_t axis = 0; axis < args.ndim; axis++)
        steps[axis] = draw(0, 1) ? (INT32_MAX >> draw(0, 31)) / (values - 1) : 1;
    args.coors = indices(coordinate, args.index_type, args.num_points, args.ndim, args.coors_stride);
    args.prefix_sum = output(LW_INT32, args.num_points, 1, 0, 0);
    args.argsort = output(LW_INT32, args.num_points, 1, 0, 0);
    if (draw(0, 3))
        args.voxel_coors = output(LW_INT32, args.num_points, args.ndim, 0, OPTIONAL);
    args.num_voxels = output(REF_INT64, 1, 1, 0, 0);
}

static void rules(void)
{
    const int64_t stride = args.coors_stride ? args.coors_stride : args.ndim;
    for (int64_t row = 0; row < args.num_points; row++)
        for (int64_t axis = 0; axis < args.ndim; axis++)
            require(ref_load_index(args.coors, args.index_type, row * stride + axis) <= INT32_MAX);
}

static void judge(void)
{
    const ref_groups want = ref_group_points(&args);
    compare_count("num_voxels", args.num_voxels, want.num_voxels);
    compare("prefix_sum", args.prefix_sum, 0, want.prefix_sum);
    compare("argsort", args.argsort, 0, want.argsort);
    compare("voxel_coors", args.voxel_coors, 0, want.voxel_coors);
}

const fuzz_operator fuzz_group_points = {
    CALL_WITH_WORKSPACE(group_points, args),
    .fields = FIELDS(ROWS(args.num_points), NDIM(args.ndim), FREE(args.coors_stride), INDEX_TYPE(args.index_type),
                     RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};
