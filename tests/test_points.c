#include "groups.h"

static lw_knn_args args;
static lw_ball_query_args ball;
static lw_farthest_points_args farthest;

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

#define SEARCH_FIELDS(a)                                                                            \
    FIELDS(SIZE((a).num_points, 0, LW_MAX_ROWS, 600), ROWS((a).num_queries), ROWS((a).k),           \
           SIZE((a).num_clouds, 0, LW_MAX_ROWS, 3), KNOB(spread, 0, SCALES), KNOB(on_itself, 0, 1), \
           INDEX_TYPE((a).index_type), RESERVED((a).reserved))

static const test_operator op = {
    CALL_WITH_WORKSPACE(knn, args),
    .fields = SEARCH_FIELDS(args),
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

static void any_number_of_neighbours(void)
{
    make(&op, PLAIN, SHAPE(200, 3, 150));
    check();
    make(&op, PLAIN, SHAPE(2, 1, 3));
    give(&args.points, VALUES(2, 0, 0, 1, 0, 0));
    give(&args.queries, VALUES(0, 0, 0));
    expect_values(&args.indices, VALUES(1, 0, -1), 0);
    check();
}

static void relate_ball(void)
{
    static const float radii[] = {2, 0, 0.3F, 1, 5, 1e25F, INFINITY};
    ball.radius = mistake(30) ? NAN : vary(1) ? DRAW_FROM(radii) : radii[0];
    ball.min_radius = mistake(30) ? -1 : vary(3) ? DRAW_FROM(radii) : 0;
}

static void build_ball(void)
{
    afford(times(ball.num_points, ball.num_queries));
    INPUT(ball.points, LW_FLOAT32, ball.num_points, 3, &ball.points_stride, .element = coordinate);
    INPUT(ball.queries, LW_FLOAT32, ball.num_queries, 3, &ball.queries_stride, .element = coordinate);
    if (ball.num_clouds) {
        PTR(ball.ptr, ball.index_type, ball.num_clouds, ball.num_points, 0);
        PTR(ball.queries_ptr, ball.index_type, ball.num_clouds, ball.num_queries, 0);
    }
    OUTPUT(ball.indices, LW_INT32, ball.num_queries, ball.k, &ball.indices_stride);
    require(ball.radius >= 0 && ball.min_radius >= 0);
}

static void ball_reference(const void *call)
{
    expect(&ball.indices, ref_ball_query(call));
}

static const test_operator ball_op = {
    CALL_WITH_WORKSPACE(ball_query, ball),
    .fields = SEARCH_FIELDS(ball),
    .relate = relate_ball,
    .build = build_ball,
    .expect = ball_reference,
    .shapes = &shapes,
};

static void a_ball_is_open_and_goes_by_row(void)
{
    make(&ball_op, PLAIN, SHAPE(5, 2, 2));
    ball.radius = 1;
    give(&ball.points, VALUES(0.9, 0, 0, 1, 0, 0, 0.1, 0, 0, 0.2, 0, 0, 5, 0, 0));
    give(&ball.queries, VALUES(0, 0, 0, 9, 0, 0));
    expect_values(&ball.indices, VALUES(0, 2, -1, -1), 0);
    check();
}

static void bad_radii(void)
{
    make(&ball_op, PLAIN, SHAPE(5, 2, 2));
    ball.min_radius = -1;
    refuse(LW_ERROR_ARGUMENT, "min_radius is -1");
    ball.radius = NAN;
    refuse(LW_ERROR_ARGUMENT, ": radius is");
}

static void build_farthest(void)
{
    const int64_t clouds = farthest.num_clouds;
    afford(times(farthest.num_points, farthest.count));
    INPUT(farthest.points, LW_FLOAT32, farthest.num_points, 3, &farthest.points_stride, .element = coordinate);
    if (clouds)
        PTR(farthest.ptr, farthest.index_type, clouds, farthest.num_points, 0);
    OUTPUT(farthest.indices, LW_INT32, clouds ? clouds : 1, farthest.count);
}

static void farthest_reference(const void *call)
{
    expect(&farthest.indices, ref_farthest_points(call));
}

/* num_points, count, num_clouds, spread */
static const shape_lists farthest_shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(40)), SHAPE(UP_TO(300), EVERY), SHAPE(257, 300, 0, EVERY),
                      SHAPE(4099, 200, EVERY, EVERY)),
    .small = SHAPES(SHAPE(20, 9, 3)),
    .wide = SHAPES(SHAPE(2, 3)),
    .large = SHAPES(SHAPE(10007, 100, 9)),
};

static const test_operator farthest_op = {
    CALL_WITH_WORKSPACE(farthest_points, farthest),
    .fields = FIELDS(SIZE(farthest.num_points, 0, LW_MAX_ROWS, 600), ROWS(farthest.count),
                     SIZE(farthest.num_clouds, 0, LW_MAX_ROWS, 3), KNOB(spread, 0, SCALES),
                     INDEX_TYPE(farthest.index_type), RESERVED(farthest.reserved)),
    .build = build_farthest,
    .expect = farthest_reference,
    .shapes = &farthest_shapes,
};

static void too_few_points_repeat_the_first(void)
{
    make(&farthest_op, PLAIN, SHAPE(4, 4));
    give(&farthest.points, VALUES(0, 0, 0, 0, 0, 0, 5, 0, 0, 5, 0, 0));
    expect_values(&farthest.indices, VALUES(0, 2, 0, 0), 0);
    check();
}

const test_case points_tests[] = {
    DERIVED("knn_", op),
    TEST(ties_go_to_the_lower_row_and_nan_to_nobody),
    TEST(any_number_of_neighbours),
    DERIVED("ball_", ball_op),
    TEST(a_ball_is_open_and_goes_by_row),
    TEST(bad_radii),
    DERIVED("farthest_", farthest_op),
    TEST(too_few_points_repeat_the_first),
    {0},
};
