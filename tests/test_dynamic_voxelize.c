#include "groups.h"
#include "harness/points.h"

static lw_dynamic_voxelize_args args;
static int64_t cells;

static void relate(void)
{
    draw_grid(cells, args.voxel_size, args.point_range);
}

static void build(void)
{
    INPUT(args.points, args.dtype, args.num_points, args.channels, &args.points_stride, .element = point_value);
    OUTPUT(args.coors, LW_INT32, args.num_points, 3, &args.coors_stride);
}

static void reference(const void *call)
{
    expect(&args.coors, ref_dynamic_voxelize(call));
}

/* num_points, channels, cells */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, ANY)),
    .small = SHAPES(SHAPE(20, 4, 10)),
    .wide = SHAPES(SHAPE(2, 4, 100)),
    .large = SHAPES(SHAPE(200003, 4, 1000)),
};

static const test_operator op = {
    CALL(dynamic_voxelize, args),
    .fields = FIELDS(ROWS(args.num_points), SIZE(args.channels, 3, LW_MAX_CHANNELS, 70), KNOB(cells, 0, 0),
                     DTYPE(args.dtype, LW_BFLOAT16)),
    .relate = relate,
    .build = build,
    .rules = grid_rules,
    .expect = reference,
    .shapes = &shapes,
};

static const float kitti_size[] = {0.05F, 0.05F, 0.1F}, kitti_range[] = {0, -40, -3, 70.4F, 40, 1};

static void cells_come_from_a_true_division(void)
{
    make(&op, PLAIN, SHAPE(4, 3));
    memcpy(args.voxel_size, kitti_size, sizeof kitti_size);
    memcpy(args.point_range, kitti_range, sizeof kitti_range);
    give(&args.points, VALUES(17.8, -40, -3, 1, 39.999996, 0, NAN, 0, 0, -1e-9, 0, 0));
    expect_values(&args.coors, VALUES(0, 0, 355, -1, -1, -1, -1, -1, -1, -1, -1, -1), 0);
    check();
}

static void grid_shape(void)
{
    int64_t sides[3];
    assert_int_equal(lw_voxel_grid_shape(kitti_size, kitti_range, sides), LW_OK);
    assert_memory_equal(sides, ((const int64_t[]){40, 1600, 1408}), sizeof sides);
    const float unit[] = {1, 1, 1}, halves[] = {0, 0, 0, 0.5F, 2.5F, 2.4F},
                vast[] = {0, 0, 0, 0x1p21F, 0x1p21F, 0x1p21F};
    assert_int_equal(lw_voxel_grid_shape(unit, halves, sides), LW_OK);
    assert_int_equal(lw_voxel_grid_shape(unit, vast, sides), LW_ERROR_LIMIT);
    assert_int_equal(lw_voxel_grid_shape(NULL, halves, sides), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_voxel_grid_shape(unit, NULL, sides), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_voxel_grid_shape(unit, halves, NULL), LW_ERROR_ARGUMENT);
    assert_memory_equal(sides, ((const int64_t[]){2, 3, 1}), sizeof sides);
}

static void bad_grids(void)
{
    make(&op, PLAIN, SHAPE(20, 4, 10));
    refuse_bad_grids();
}

const test_case dynamic_voxelize_tests[] = {
    DERIVED("", op), TEST(cells_come_from_a_true_division), TEST(grid_shape), TEST(bad_grids), {0},
};
