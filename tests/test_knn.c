#include "groups.h"

static lw_knn_args args;

/* SCALES spans fp32, so that some distances underflow and others overflow. */
enum { UNIFORM, LATTICE, LINE, SCALES };
static int64_t spread, on_itself;

static double coordinate(int64_t row, int64_t axis)
{
    const double value = any_value(row, axis);
    if (spread == LINE && axis)
        return 1;
    return spread == LATTICE ? round(value) : spread == SCALES ? ldexp(value, (int)random_int(-150, 125)) : value;
}

static void relate(void)
{
    if (on_itself)
        args.num_queries = args.num_points;
}

static void build(void)
{
    afford(times(times(args.num_points, args.num_queries), args.k / 8 + 1));
    INPUT(args.points, LW_FLOAT32, args.num_points, 3, &args.points_stride, .element = coordinate);
    INPUT(args.queries, LW_FLOAT32, args.num_queries, 3, &args.queries_stride, .element = coordinate);
    if (args.num_clouds) {
        PTR(args.ptr, args.index_type, args.num_clouds, args.num_points, 0);
        PTR(args.queries_ptr, args.index_type, args.num_clouds, args.num_queries, 0);
    }
    OUTPUT(args.indices, LW_INT32, args.num_queries, args.k, &args.indices_stride);
    OUTPUT(args.distances, LW_FLOAT32, args.num_queries, args.k, &args.distances_stride, OPTIONAL);
    /* The same arrays again, which the library notices. */
    if (on_itself && args.num_queries == args.num_points && !fuzzing()) {
        args.queries = args.points;
        args.queries_stride = args.points_stride;
        args.queries_ptr = args.ptr;
    }
}

static void reference(const void *call)
{
    const ref_neighbours want = ref_knn(call);
    expect(&args.indices, want.indices);
    expect(&args.distances, want.distances);
}

/* num_points, num_queries, k, num_clouds, spread, on_itself. A tree gains a level past each power of 16 points. */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(20), UP_TO(20)), SHAPE(UP_TO(60), EVERY, UP_TO(5)),
                      SHAPE(UP_TO(300), UP_TO(20), EVERY), SHAPE(256, 40, 16, 0, EVERY, EVERY),
                      SHAPE(257, 40, 17, 0, EVERY, EVERY), SHAPE(4099, 100, UP_TO(40), EVERY, EVERY, 0)),
    .small = SHAPES(SHAPE(20, 9, 4, 3, UNIFORM, 0)),
    .wide = SHAPES(SHAPE(2, 2, 3, 0, UNIFORM, EVERY)),
    .large = SHAPES(SHAPE(3001, 2003, 16, 0, LATTICE, EVERY), SHAPE(30011, 10007, 3, 100, UNIFORM, EVERY)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(knn, args),
    .fields = FIELDS(SIZE(args.num_points, 0, LW_MAX_ROWS, 600), ROWS(args.num_queries), ROWS(args.k),
                     SIZE(args.num_clouds, 0, LW_MAX_ROWS, 3), KNOB(spread, 0, SCALES), KNOB(on_itself, 0, 1),
                     INDEX_TYPE(args.index_type), RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void ties_go_to_the_lower_row_and_nan_to_nobody(void)
{
    make(&op, PLAIN, SHAPE(4, 2, 4));
    give(&args.points, VALUES(0, 2, 0, NAN, 0, 0, -2, 0, 0, 0, 0, 1));
    give(&args.queries, VALUES(0, 0, 0, 0, INFINITY, 0));
    expect_values(&args.indices, VALUES(3, 0, 2, -1, -1, -1, -1, -1), 0);
    expect_values(&args.distances, VALUES(1, 4, 4, INFINITY, INFINITY), 0);
    check();
}

const test_case knn_tests[] = {DERIVED("", op), TEST(ties_go_to_the_lower_row_and_nan_to_nobody), {0}};
