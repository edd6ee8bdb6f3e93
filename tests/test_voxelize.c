#include "groups.h"
#include "harness/points.h"

static lw_voxelize_args args;
static int64_t cells;

static void relate(void)
{
    draw_grid(cells, args.voxel_size, args.point_range);
}

static void build(void)
{
    const int64_t room = args.num_points < args.max_voxels ? args.num_points : args.max_voxels;
    INPUT(args.points, args.dtype, args.num_points, args.channels, &args.points_stride, .element = point_value);
    OUTPUT(args.voxels, args.dtype, room * args.max_points, args.channels, .flags = OPTIONAL);
    OUTPUT(args.means, args.dtype, room, args.channels, .flags = OPTIONAL);
    OUTPUT(args.counts, LW_INT32, room, 1, .flags = OPTIONAL);
    OUTPUT(args.coors, LW_INT32, room, 3, &args.coors_stride);
    OUTPUT(args.num_voxels, REF_INT64, 1, 1);
    OUTPUT(args.rows, LW_INT32, args.num_points, 1, .flags = OPTIONAL);
}

static void reference(const void *call)
{
    const ref_voxels want = ref_voxelize(call);
    expect_count(&args.num_voxels, want.num_voxels);
    expect(&args.voxels, want.voxels);
    expect(&args.means, want.means);
    expect(&args.counts, want.counts);
    expect(&args.coors, want.coors);
    expect(&args.rows, want.rows);
}

/* num_points, channels, cells, max_points, max_voxels */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(20, EVERY, 1, 3, 8), SHAPE(EVERY, ANY, 2, ANY, ANY), SHAPE(EVERY, 4, 2, ANY, LW_MAX_ROWS),
                      SHAPE(50021, 4, 1, 35, 20)),
    .small = SHAPES(SHAPE(20, 4, 3, 2, 10)),
    .wide = SHAPES(SHAPE(2, 4, 100, 2, 2)),
    .large = SHAPES(SHAPE(200003, 4, 35, 3, 40000)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(voxelize, args),
    .fields = FIELDS(ROWS(args.num_points), SIZE(args.channels, 3, LW_MAX_CHANNELS, MAX_WIDTH), KNOB(cells, 0, 0),
                     SIZE(args.max_points, 0, LW_MAX_ROWS, 6), ROWS(args.max_voxels), DTYPE(args.dtype, LW_BFLOAT16)),
    .relate = relate,
    .build = build,
    .rules = grid_rules,
    .expect = reference,
    .shapes = &shapes,
};

static void make_on_unit_grid(value_list points, int64_t max_points, int64_t max_voxels)
{
    make(&op, PLAIN, SHAPE(points.count / 3, 3, 1, max_points, max_voxels));
    memcpy(args.voxel_size, (float[]){1, 1, 1}, sizeof args.voxel_size);
    memcpy(args.point_range, (float[]){0, 0, 0, 8, 8, 8}, sizeof args.point_range);
    give(&args.points, points);
}

static void points_join_open_voxels(void)
{
    make_on_unit_grid(VALUES(5, 1, 2, 0, 0, 0, 7, 7, 7, 5.5, 1, 2, 5.25, 1, 2), 2, 2);
    expect_values(&args.coors, VALUES(2, 1, 5, 0, 0, 0), 0);
    expect_values(&args.counts, VALUES(2, 1), 0);
    expect_values(&args.rows, VALUES(0, 1, -1, 0, 0), 0);
    expect_values(&args.voxels, VALUES(5, 1, 2, 5.5, 1, 2, 0, 0, 0, 0, 0, 0), 0);
    expect_values(&args.means, VALUES(5.25, 1, 2, 0, 0, 0), 0);
    check();
}

static void every_point_outside(void)
{
    make_on_unit_grid(VALUES(8, 1, 1, 1, -0.5, 1, 1, 1, NAN, INFINITY, 1, 1), 2, 4);
    expect_count(&args.num_voxels, 0);
    check();
}

static void means_of_unlimited_points(void)
{
    enum { WITHOUT_VOXELS = 1 };
    check_shape(&op, (variant){.absent = WITHOUT_VOXELS}, SHAPE(50021, 4, 1, LW_MAX_ROWS, LW_MAX_ROWS));
}

static void memory_follows_the_points(void)
{
    make(&op, PLAIN, SHAPE(1000, 4, 2000000, 2, LW_MAX_ROWS));
    int64_t bytes = 0;
    succeed(lw_voxelize_workspace_size(NULL, &args, &bytes));
    assert_in_range(bytes, 0, 1 << 20);
    check();
}

static void bad_grids(void)
{
    make(&op, PLAIN, SHAPE(20, 4, 3, 2, 10));
    refuse_bad_grids();
}

const test_case voxelize_tests[] = {
    DERIVED("", op),
    TEST(points_join_open_voxels),
    TEST(every_point_outside),
    TEST(means_of_unlimited_points),
    TEST(memory_follows_the_points),
    TEST(bad_grids),
    {0},
};
