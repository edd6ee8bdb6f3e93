#include "groups.h"
#include "harness/points.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_voxelize(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_voxelize_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_voxelize_args *args = opaque;
    const ref_voxels want = ref_voxelize(args);
    expect_count("num_voxels", args->num_voxels, want.num_voxels);
    expect("coors", args->coors, args->coors_stride, want.coors);
    expect("counts", args->counts, 0, want.counts);
    expect("voxels", args->voxels, 0, want.voxels);
    expect("means", args->means, 0, want.means);
}

static const test_operator op = {"voxelize", call, expect_reference, workspace_size,
                                 offsetof(lw_voxelize_args, workspace)};

static void *optional_output(variant v, lw_dtype dtype, int64_t rows, int64_t cols)
{
    return v.layout == STRIDED && one_in(4) ? NULL : new_output(dtype, rows, cols, 0);
}

static lw_voxelize_args make(variant v, int64_t points, int64_t channels, int64_t cells, int64_t max_points,
                             int64_t max_voxels)
{
    const int64_t room = points < max_voxels ? points : max_voxels;
    lw_voxelize_args args = {.size = sizeof args,
                             .num_points = points,
                             .channels = channels,
                             .max_points = max_points,
                             .max_voxels = max_voxels,
                             .dtype = v.dtype};
    random_grid(cells, args.voxel_size, args.point_range);
    args.points_stride = pick_stride(v, channels);
    args.coors_stride = pick_stride(v, 3);
    args.points = new_points(v, points, channels, args.points_stride, args.voxel_size, args.point_range);
    args.voxels = max_points == LW_MAX_ROWS ? NULL : optional_output(v, v.dtype, room * max_points, channels);
    args.means = optional_output(v, v.dtype, room, channels);
    args.counts = optional_output(v, LW_INT32, room, 1);
    args.coors = new_output(LW_INT32, room, 3, args.coors_stride);
    args.num_voxels = new_output(REF_INT64, 1, 1, 0);
    return args;
}

static void every_width_and_count(void)
{
    for (int64_t n = 0; n <= MAX_WIDTH; n++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            lw_voxelize_args args = make(random_variant(dtype), 20, n < 3 ? 3 : n, 1, 3, 8);
            check(&op, &args);
            const int64_t max_points = random_int(0, 5), max_voxels = one_in(2) ? LW_MAX_ROWS : random_int(0, 30);
            args = make(random_variant(dtype), n, 3 + n % 3, 2, max_points, max_voxels);
            check(&op, &args);
        }
    }
}

static lw_voxelize_args make_on_unit_grid(value_list points, int64_t max_points, int64_t max_voxels)
{
    lw_voxelize_args args = make(PLAIN, points.count / 3, 3, 1, max_points, max_voxels);
    for (int axis = 0; axis < 3; axis++) {
        args.voxel_size[axis] = 1;
        args.point_range[axis] = 0;
        args.point_range[3 + axis] = 8;
    }
    args.points = array_of(LW_FLOAT32, points);
    return args;
}

static void points_join_open_voxels(void)
{
    lw_voxelize_args args = make_on_unit_grid(VALUES(5, 1, 2, 0, 0, 0, 7, 7, 7, 5.5, 1, 2, 5.25, 1, 2), 2, 2);
    expect_values(args.coors, LW_INT32, VALUES(2, 1, 5, 0, 0, 0), 0);
    expect_values(args.counts, LW_INT32, VALUES(2, 1), 0);
    expect_values(args.voxels, LW_FLOAT32, VALUES(5, 1, 2, 5.5, 1, 2, 0, 0, 0, 0, 0, 0), 0);
    expect_values(args.means, LW_FLOAT32, VALUES(5.25, 1, 2, 0, 0, 0), 0);
    check(&op, &args);
}

static void every_point_outside(void)
{
    lw_voxelize_args args = make_on_unit_grid(VALUES(8, 1, 1, 1, -0.5, 1, 1, 1, NAN, INFINITY, 1, 1), 2, 4);
    expect_count("no voxels", args.num_voxels, 0);
    check(&op, &args);
}

static void crowded_voxels(void)
{
    lw_voxelize_args args = make(PLAIN, 50021, 4, 1, LW_MAX_ROWS, LW_MAX_ROWS);
    check(&op, &args);
    args = make(any_variant(), 50021, 4, 1, 35, 20);
    check(&op, &args);
}

static void memory_follows_the_points(void)
{
    lw_voxelize_args args = make(PLAIN, 1000, 4, 2000000, 2, LW_MAX_ROWS);
    int64_t bytes = 0;
    assert_int_equal(workspace_size(NULL, &args, &bytes), LW_OK);
    assert_in_range(bytes, 0, 1 << 20);
    check(&op, &args);
}

static void offsets_past_int32(void)
{
    lw_voxelize_args args = make((variant){.layout = WIDE}, 2, 4, 100, 2, 2);
    check(&op, &args);
}

static void threads(void)
{
    lw_voxelize_args args = make(PLAIN, 200003, 4, 35, 3, 40000);
    check_threaded(&op, &args);
}

static void refusals(void)
{
    lw_voxelize_args args = make(PLAIN, 20, 4, 3, 2, 10);
    refuse_count(MEMBER(args, num_points), LW_MAX_ROWS);
    refuse_count(MEMBER(args, max_points), LW_MAX_ROWS);
    refuse_count(MEMBER(args, max_voxels), LW_MAX_ROWS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_value(MEMBER(args, channels), 2, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_array(MEMBER(args, num_voxels));
    refuse_array(MEMBER(args, coors));
    refuse_array(MEMBER(args, points));
    refuse_pointer(MEMBER(args, voxels), args.points);
    refuse_pointer(MEMBER(args, means), args.voxels);
    refuse_pointer(MEMBER(args, counts), args.coors);
    refuse_output_stride(MEMBER(args, coors_stride), 3);
    refuse_stride(MEMBER(args, points_stride));
    refuse_bad_grids(&op, &args, args.voxel_size, args.point_range);
    check_conventions(&op, &args);
}

const test_case voxelize_tests[] = {
    TEST(every_width_and_count),
    TEST(points_join_open_voxels),
    TEST(every_point_outside),
    TEST(crowded_voxels),
    TEST(memory_follows_the_points),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(refusals),
    {0},
};
