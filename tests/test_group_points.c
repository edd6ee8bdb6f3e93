#include "groups.h"

static lw_group_points_args args;

/* On each axis, coordinates are so many multiples of its step, from `low` on. */
static int64_t values, low, steps[LW_MAX_DIMS];

static void relate(void)
{
    low = vary(1) ? draw(-1, 1) : 0;
    for (int axis = 0; axis < LW_MAX_DIMS; axis++)
        steps[axis] = mistake(2) ? (INT32_MAX >> draw(0, 31)) / (values > 1 ? values - 1 : 1) : 1;
}

static int64_t coordinate(int64_t row, int64_t axis)
{
    (void)row;
    return fuzzing() && one_in(40) ? -random_int(1, INT32_MAX) : low + random_int(0, values - 1) * steps[axis];
}

static void build(void)
{
    INDICES(args.coors, args.index_type, args.num_points, args.ndim, &args.coors_stride, .index = coordinate);
    OUTPUT(args.prefix_sum, LW_INT32, args.num_points, 1);
    OUTPUT(args.argsort, LW_INT32, args.num_points, 1);
    OUTPUT(args.voxel_coors, LW_INT32, args.num_points, args.ndim, .flags = OPTIONAL);
    OUTPUT(args.num_voxels, REF_INT64, 1, 1);
}

static void rules(void)
{
    const int64_t stride = args.coors_stride ? args.coors_stride : args.ndim;
    for (int64_t row = 0; row < args.num_points; row++)
        for (int64_t axis = 0; axis < args.ndim; axis++)
            require(ref_load_index(args.coors, args.index_type, row * stride + axis) <= INT32_MAX);
}

static void reference(const void *call)
{
    const ref_groups want = ref_group_points(call);
    expect_count(&args.num_voxels, want.num_voxels);
    expect(&args.prefix_sum, want.prefix_sum);
    expect(&args.argsort, want.argsort);
    expect(&args.voxel_coors, want.voxel_coors);
}

/* num_points, ndim, values */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, EVERY, UP_TO(7))),
    .small = SHAPES(SHAPE(20, 3, 4)),
    .wide = SHAPES(SHAPE(2, 3, 10)),
    .large = SHAPES(SHAPE(200003, 3, 42)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(group_points, args),
    .fields = FIELDS(ROWS(args.num_points), NDIM(args.ndim), KNOB(values, 1, 128), INDEX_TYPE(args.index_type),
                     RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

/* From 1 to 124 bits of key, with few values on each axis so that the later axes decide and voxels repeat. */
static void every_key_width(void)
{
    for (int bits = 1; bits <= 31; bits++) {
        for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
            const int64_t top = (INT64_C(1) << bits) - 1;
            make(&op, PLAIN, SHAPE(500, ndim));
            for (int64_t i = 0; i < args.num_points * ndim; i++) {
                const int64_t few[] = {0, 1, top / 2 + 1, top, random_int(0, top)};
                set_index(args.coors, args.index_type, i, one_in(50) ? INT32_MIN : DRAW_FROM(few));
            }
            check();
        }
    }
}

static void known_groups(void)
{
    make(&op, PLAIN, SHAPE(2, 3));
    give(&args.coors, VALUES(0, 332, 449, 0, 332, 449));
    expect_count(&args.num_voxels, 1);
    expect_values(&args.prefix_sum, VALUES(0), 0);
    check();

    make(&op, PLAIN, SHAPE(2, 4));
    give(&args.coors, VALUES(1, 0, 0, 0, 0, 0, 0, 0));
    expect_count(&args.num_voxels, 2);
    expect_values(&args.argsort, VALUES(1, 0), 0);
    check();

    make(&op, (variant){.index_type = LW_INDEX_INT64}, SHAPE(4, 1));
    give(&args.coors, VALUES(5, -0x1p32, 5, -1));
    expect_values(&args.argsort, VALUES(1, 3, 0, 2), 0);
    expect_values(&args.prefix_sum, VALUES(2), 0);
    check();
}

static void large_inputs(void)
{
    static const int64_t ranges[][2] = {{-9, -1}, {7, 7}, {-1, 30}, {0, INT32_MAX}};
    for (size_t i = 0; i < COUNT(ranges); i++) {
        draw_call(&op, any_variant(), SHAPE(30011, random_int(3, 4), ranges[i][1] - ranges[i][0] + 1));
        low = ranges[i][0];
        build_call();
        check();
    }
}

static void bad_coordinates(void)
{
    make(&op, (variant){.index_type = LW_INDEX_INT64}, SHAPE(20, 3, 4));
    refuse_index(&args.coors, 17 * 3 + 1, (INT64_C(1) << 32) + 1, "coors[17");
    refuse_index(&args.coors, 19 * 3 + 2, INT64_C(1) << 31, "coors[19");
}

const test_case group_points_tests[] = {
    DERIVED("", op), TEST(every_key_width), TEST(known_groups), TEST(large_inputs), TEST(bad_coordinates), {0},
};
