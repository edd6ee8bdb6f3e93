#include "operators.h"

#include <float.h>

static lw_dynamic_voxelize_args dynamic;
static lw_voxelize_args args;
static const float *sizes, *range; /* of either call */

static void draw_grid(float voxel_size[3], float point_range[6])
{
    static const float steps[] = {1, 0.05F, 0.16F, 0.5F, 8, 1e-6F, 1e-20F, 1e20F};
    static const float odd[] = {0, -1, 1e-40F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    for (int axis = 0; axis < 3; axis++) {
        const float cells =
            draw(0, 7) == 7 ? ldexpf(1, (int)draw(0, 32)) - (float)draw(0, 128) : (float)draw(1, 16) / 2;
        voxel_size[axis] = DRAW_FROM(steps);
        point_range[axis] = voxel_size[axis] * (float)draw(-8, 7);
        point_range[3 + axis] = point_range[axis] + cells * voxel_size[axis];
    }
    if (draw(0, 7) == 7)
        *(draw(0, 2) ? &point_range[draw(0, 5)] : &voxel_size[draw(0, 2)]) = DRAW_FROM(odd);
    sizes = voxel_size;
    range = point_range;
}

/* A few cells from either end of the range, and often on the border between two. */
static double point(int64_t row, int64_t col)
{
    if (col >= 3 || one_in(32))
        return any_value(row, col);
    const double cells = one_in(2) ? (double)random_int(0, 2) : random_real(-0.2, 3);
    const double value = one_in(4) ? range[3 + col] - cells * sizes[col] : range[col] + cells * sizes[col];
    /* The reference's bound on a mean knows neither overflow nor underflow. */
    return fabs(value) < 1e30 && fabs(value) > 1e-30 ? value : 0;
}

/* lw_voxel_grid_shape() is held to the same rules here. */
static void rules(void)
{
    int64_t want[3], got[3] = {0}, cells = 1;
    bool valid = true;
    for (int axis = 0; axis < 3; axis++) {
        const float count = roundf((range[3 + axis] - range[axis]) / sizes[axis]);
        valid = valid && sizes[axis] > 0 && count >= 1 && count < 0x1p31F;
        want[2 - axis] = valid ? (int64_t)count : 0;
        cells = times(cells, want[2 - axis]);
    }
    valid = valid && cells < INT64_MAX;
    if (!valid)
        memset(want, 0, sizeof want);
    if ((lw_voxel_grid_shape(sizes, range, got) == LW_OK) != valid || memcmp(got, want, sizeof got) != 0)
        finding("lw_voxel_grid_shape() gives another status or shape");
    require(valid);
}

static void relate_dynamic(void)
{
    draw_grid(dynamic.voxel_size, dynamic.point_range);
    dynamic.points_stride = draw_stride(dynamic.channels);
    dynamic.coors_stride = draw_stride(3);
}

static void build_dynamic(void)
{
    dynamic.points = input_of(point, dynamic.dtype, dynamic.num_points, dynamic.channels, dynamic.points_stride, 0);
    dynamic.coors = output(LW_INT32, dynamic.num_points, 3, dynamic.coors_stride, 0);
}

static void judge_dynamic(void)
{
    compare("coors", dynamic.coors, dynamic.coors_stride, ref_dynamic_voxelize(&dynamic));
}

#define POINT_FIELDS(a)                                                                                           \
    ROWS((a).num_points), FIELD((a).channels, 3, LW_MAX_CHANNELS, 70), DTYPE((a).dtype), FREE((a).points_stride), \
        FREE((a).coors_stride)

const fuzz_operator fuzz_dynamic_voxelize = {
    CALL(dynamic_voxelize, dynamic),
    .fields = FIELDS(POINT_FIELDS(dynamic)),
    .relate = relate_dynamic,
    .build = build_dynamic,
    .rules = rules,
    .judge = judge_dynamic,
};

static void relate(void)
{
    draw_grid(args.voxel_size, args.point_range);
    args.points_stride = draw_stride(args.channels);
    args.coors_stride = draw_stride(3);
}

static void build(void)
{
    const int64_t room = args.num_points < args.max_voxels ? args.num_points : args.max_voxels;
    args.points = input_of(point, args.dtype, args.num_points, args.channels, args.points_stride, 0);
    if (draw(0, 1))
        args.voxels = output(args.dtype, room * args.max_points, args.channels, 0, OPTIONAL);
    if (draw(0, 1))
        args.means = output(args.dtype, room, args.channels, 0, OPTIONAL);
    if (draw(0, 1))
        args.counts = output(LW_INT32, room, 1, 0, OPTIONAL);
    args.coors = output(LW_INT32, room, 3, args.coors_stride, 0);
    args.num_voxels = output(REF_INT64, 1, 1, 0, 0);
}

static void judge(void)
{
    const ref_voxels want = ref_voxelize(&args);
    compare_count("num_voxels", args.num_voxels, want.num_voxels);
    compare("voxels", args.voxels, 0, want.voxels);
    compare("means", args.means, 0, want.means);
    compare("counts", args.counts, 0, want.counts);
    compare("coors", args.coors, args.coors_stride, want.coors);
}

const fuzz_operator fuzz_voxelize = {
    CALL_WITH_WORKSPACE(voxelize, args),
    .fields = FIELDS(POINT_FIELDS(args), FIELD(args.max_points, 0, LW_MAX_ROWS, 6), ROWS(args.max_voxels)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};
