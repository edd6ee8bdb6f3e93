#include "groups.h"
#include "harness/points.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_dynamic_voxelize(context, args);
}

static void expect_reference(const void *opaque)
{
    const lw_dynamic_voxelize_args *args = opaque;
    expect("coors", args->coors, args->coors_stride, ref_dynamic_voxelize(args));
}

static const test_operator op = {.name = "dynamic_voxelize", .call = call, .expect = expect_reference};

static lw_dynamic_voxelize_args make(variant v, int64_t points, int64_t channels, int64_t cells)
{
    lw_dynamic_voxelize_args args = {.size = sizeof args, .num_points = points, .channels = channels, .dtype = v.dtype};
    random_grid(cells, args.voxel_size, args.point_range);
    args.points_stride = pick_stride(v, channels);
    args.coors_stride = pick_stride(v, 3);
    args.points = new_points(v, points, channels, args.points_stride, args.voxel_size, args.point_range);
    args.coors = new_output(LW_INT32, points, 3, args.coors_stride);
    return args;
}

static void every_count(void)
{
    for (int64_t points = 0; points <= MAX_WIDTH; points++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_BFLOAT16; dtype++) {
            lw_dynamic_voxelize_args args =
                make(random_variant(dtype), points, random_int(3, 6), INT64_C(1) << random_int(0, 20));
            check(&op, &args);
        }
    }
}

static const lw_dynamic_voxelize_args kitti = {
    .size = sizeof kitti, .channels = 3, .voxel_size = {0.05F, 0.05F, 0.1F}, .point_range = {0, -40, -3, 70.4F, 40, 1}};

static void cells_come_from_a_true_division(void)
{
    lw_dynamic_voxelize_args args = kitti;
    args.num_points = 4;
    args.points = array_of(LW_FLOAT32, VALUES(17.8, -40, -3, 1, 39.999996, 0, NAN, 0, 0, -1e-9, 0, 0));
    args.coors = new_output(LW_INT32, 4, 3, 0);
    expect_values(args.coors, LW_INT32, VALUES(0, 0, 355, -1, -1, -1, -1, -1, -1, -1, -1, -1), 0);
    check(&op, &args);
}

static void grid_shape(void)
{
    int64_t shape[3];
    assert_int_equal(lw_voxel_grid_shape(kitti.voxel_size, kitti.point_range, shape), LW_OK);
    assert_memory_equal(shape, ((const int64_t[]){40, 1600, 1408}), sizeof shape);
    const float unit[] = {1, 1, 1}, halves[] = {0, 0, 0, 0.5F, 2.5F, 2.4F},
                vast[] = {0, 0, 0, 0x1p21F, 0x1p21F, 0x1p21F};
    assert_int_equal(lw_voxel_grid_shape(unit, halves, shape), LW_OK);
    assert_int_equal(lw_voxel_grid_shape(unit, vast, shape), LW_ERROR_LIMIT);
    assert_int_equal(lw_voxel_grid_shape(NULL, halves, shape), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_voxel_grid_shape(unit, NULL, shape), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_voxel_grid_shape(unit, halves, NULL), LW_ERROR_ARGUMENT);
    assert_memory_equal(shape, ((const int64_t[]){2, 3, 1}), sizeof shape);
}

static void offsets_past_int32(void)
{
    lw_dynamic_voxelize_args args = make((variant){.layout = WIDE}, 2, 4, 100);
    check(&op, &args);
}

static void threads(void)
{
    lw_dynamic_voxelize_args args = make(random_variant(LW_FLOAT32), 200003, 4, 1000);
    check_threaded(&op, &args);
}

static void refusals(void)
{
    lw_dynamic_voxelize_args args = make(PLAIN, 20, 4, 10);
    refuse_count(MEMBER(args, num_points), LW_MAX_ROWS);
    refuse_count(MEMBER(args, channels), LW_MAX_CHANNELS);
    refuse_value(MEMBER(args, channels), 2, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, dtype), LW_INT32);
    refuse_array(MEMBER(args, points));
    refuse_array(MEMBER(args, coors));
    refuse_pointer(MEMBER(args, coors), args.points);
    refuse_stride(MEMBER(args, points_stride));
    refuse_output_stride(MEMBER(args, coors_stride), 3);
    refuse_bad_grids(&op, &args, args.voxel_size, args.point_range);
    check_conventions(&op, &args);
}

const test_case dynamic_voxelize_tests[] = {
    TEST(every_count),
    TEST(cells_come_from_a_true_division),
    TEST(grid_shape),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(refusals),
    {0},
};
