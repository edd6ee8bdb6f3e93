#include "groups.h"

static lw_box_overlap_args args;
static lw_box_nms_args nms;
static lw_points_in_boxes_args inside;

/* On the lattice, boxes are upright and their edges coincide. Far out, they are a few floats wide. */
enum { SCATTERED, LATTICE, FAR_OUT };
static int64_t layout, side, columns;

static double place(int64_t row, int64_t axis)
{
    const double value = any_value(row, axis) * (axis < 2 ? (double)side / 4 : 0.5);
    return layout == LATTICE ? round(value) : layout == FAR_OUT ? 3e5 + value / 8 : value;
}

static double box_value(int64_t row, int64_t col)
{
    const int64_t axes = columns / 2;
    if (col < axes)
        return place(row, col);
    const double value = any_value(row, col);
    if (col == 2 * axes)
        return layout == LATTICE ? 0 : value;
    const double size = one_in(30) ? value : fabs(value);
    return layout == LATTICE ? round(size) : layout == FAR_OUT ? size / 8 : size;
}

#define BOX_FIELDS KNOB(side, 1, 40), KNOB(layout, 0, FAR_OUT)

static void draw_columns(int64_t *argument, bool solid)
{
    *argument = columns = mistake(50) ? draw(0, 8) : solid || !vary(2) ? 7 : 5;
}

static void relate(void)
{
    draw_columns(&args.columns, args.measure == LW_MEASURE_IOU_3D && !mistake(8));
    if (args.aligned && !mistake(8))
        args.num_b = args.num_a;
}

static void build(void)
{
    afford(times(times(args.num_a, args.num_b), 40));
    INPUT(args.a, LW_FLOAT32, args.num_a, args.columns, &args.a_stride, .element = box_value);
    INPUT(args.b, LW_FLOAT32, args.num_b, args.columns, &args.b_stride, .element = box_value);
    OUTPUT(args.out, LW_FLOAT32, args.num_a, args.aligned ? 1 : args.num_b);
    require(args.columns == 7 || (args.columns == 5 && args.measure != LW_MEASURE_IOU_3D));
    require(!args.aligned || args.num_a == args.num_b);
}

static void reference(const void *call)
{
    expect(&args.out, ref_box_overlap(call));
}

/* num_a, num_b, measure, aligned, side, layout */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(UP_TO(9), EVERY), SHAPE(40, 300, EVERY, EVERY, UP_TO(20), EVERY)),
    .small = SHAPES(SHAPE(9, 20, LW_MEASURE_AREA, EVERY, 3)),
    .wide = SHAPES(SHAPE(2, 2, LW_MEASURE_IOU_3D, EVERY, 1)),
    .large = SHAPES(SHAPE(301, 401, LW_MEASURE_IOU_BEV, 0, 30), SHAPE(5003, 0, LW_MEASURE_IOU_3D, 1, 2)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(box_overlap, args),
    .fields = FIELDS(ROWS(args.num_a), ROWS(args.num_b), CHOICE(args.measure, LW_MEASURE_AREA), CHOICE(args.aligned, 1),
                     BOX_FIELDS),
    .relate = relate,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void check_overlap(lw_measure measure, value_list a, value_list b, double want, double tolerance)
{
    draw_call(&op, PLAIN, SHAPE(1, 1, measure));
    args.columns = a.count;
    build_call();
    give(&args.a, a);
    give(&args.b, b);
    expect_values(&args.out, VALUES(want), tolerance);
    check();
}

static void known_overlaps(void)
{
    const lw_measure bev = LW_MEASURE_IOU_BEV;
    check_overlap(bev, VALUES(0, 0, 4.4, 1.8, -0.82), VALUES(0, 0, 4.4, 1.8, 2.3215926), 1, 1e-6);
    check_overlap(bev, VALUES(0, 0, 6, 1.9, 2.28), VALUES(0, 0, 5, 1.9, 2.28), 5.0 / 6, 1e-6);
    check_overlap(bev, VALUES(41, -45, 5.7, 1, 0.86), VALUES(41, -45, 5.7, 1, 0.86), 1, 0);
    check_overlap(bev, VALUES(0, 0, -2, 2, 0), VALUES(0, 0, 2, 2, 0), 0, 0);
    check_overlap(bev, VALUES(3e38, -3e38, 1e-44, 1e-40, 1), VALUES(3e38, -3e38, 1e-44, 1e-40, 1), 1, 0);
    check_overlap(bev, VALUES(0, 0, 3e38, 3e38, 1), VALUES(0, 0, 3e38, 1.5e38, 1), 0.5, 1e-6);
    check_overlap(LW_MEASURE_AREA, VALUES(0, 0, 2, 2, 0), VALUES(0, 0, 2, 2, M_PI / 4), 8 * (M_SQRT2 - 1), 1e-6);
    check_overlap(LW_MEASURE_IOU_3D, VALUES(0, 0, 0, 4, 2, 2, 0), VALUES(1, 0, 1, 4, 2, 2, 0), 3.0 / 13, 1e-6);
}

static void bad_forms(void)
{
    make(&op, PLAIN, SHAPE(3, 4, LW_MEASURE_IOU_3D));
    refuse_value(MEMBER(args, columns), 6, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, columns), 5, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, aligned), 1, LW_ERROR_ARGUMENT);
}

/* These two are one float. */
static int64_t label(int64_t row, int64_t col)
{
    (void)row, (void)col;
    return one_in(3) ? random_int(-1, 1) : random_int(1 << 30, (1 << 30) + 1);
}

static void relate_nms(void)
{
    static const float thresholds[] = {0.2F, 0, 0.01F, 0.5F, 0.8F, 1, INFINITY};
    draw_columns(&nms.columns, false);
    nms.threshold = mistake(30) ? -1 : vary(1) ? DRAW_FROM(thresholds) : thresholds[0];
}

static void build_nms(void)
{
    const int64_t count = nms.num_boxes;
    afford(times(times(count, count), 20));
    INPUT(nms.boxes, LW_FLOAT32, count, nms.columns, &nms.boxes_stride, .element = box_value);
    INPUT(nms.scores, LW_FLOAT32, count, 1);
    INDICES(nms.labels, nms.index_type, count, 1, .flags = OPTIONAL, .index = label);
    OUTPUT(nms.keep, LW_INT32, nms.max_keep && nms.max_keep < count ? nms.max_keep : count, 1);
    OUTPUT(nms.num_kept, REF_INT64, 1, 1);
    require(nms.threshold >= 0 && (nms.columns == 5 || nms.columns == 7));
}

static void nms_reference(const void *call)
{
    const ref_array keep = ref_box_nms(call);
    expect_count(&nms.num_kept, keep.rows);
    expect(&nms.keep, keep);
}

/* num_boxes, max_keep, side, layout */
static const shape_lists nms_shapes = {
    .checked = SHAPES(SHAPE(EVERY, 0), SHAPE(50, EVERY), SHAPE(600, 0, UP_TO(30), EVERY)),
    .small = SHAPES(SHAPE(20, 0, 3)),
    .wide = SHAPES(SHAPE(2, 0, 1)),
    .large = SHAPES(SHAPE(2003, 0, 10)),
};

static const test_operator nms_op = {
    CALL_WITH_WORKSPACE(box_nms, nms),
    .fields = FIELDS(ROWS(nms.num_boxes), ROWS(nms.max_keep), BOX_FIELDS, INDEX_TYPE(nms.index_type)),
    .relate = relate_nms,
    .build = build_nms,
    .expect = nms_reference,
    .shapes = &nms_shapes,
};

static void check_kept(double x, value_list scores, value_list labels, value_list kept)
{
    make(&nms_op, PLAIN, SHAPE(2));
    nms.threshold = 0.5F;
    give(&nms.boxes, VALUES(0, 0, 0, 3, 1, 1, 0, x, 0, 0, 3, 1, 1, 0));
    give(&nms.scores, scores);
    give(&nms.labels, labels);
    expect_count(&nms.num_kept, kept.count);
    expect_values(&nms.keep, kept, 0);
    check();
}

static void known_suppressions(void)
{
    check_kept(1, VALUES(1, 2), VALUES(0, 0), VALUES(1, 0));
    check_kept(0, VALUES(-0.0, 0), VALUES(0, 0), VALUES(0));
    check_kept(0, VALUES(1, 1), VALUES(0, 1), VALUES(0, 1));
    check_kept(0, VALUES(NAN, -INFINITY), VALUES(0, 0), VALUES(1));
    make(&nms_op, PLAIN, SHAPE(2));
    nms.threshold = NAN;
    refuse(LW_ERROR_ARGUMENT, "threshold");
}

static void relate_inside(void)
{
    draw_columns(&inside.columns, false);
}

static void build_inside(void)
{
    afford(times(times(inside.num_points, inside.num_boxes), 20));
    INPUT(inside.points, LW_FLOAT32, inside.num_points, 3, &inside.points_stride, .element = place);
    INPUT(inside.boxes, LW_FLOAT32, inside.num_boxes, inside.columns, &inside.boxes_stride, .element = box_value);
    OUTPUT(inside.indices, LW_INT32, inside.num_points, 1, .flags = OPTIONAL);
    OUTPUT(inside.mask, REF_UINT8, inside.num_points, inside.num_boxes, .flags = OPTIONAL);
    require(inside.columns == 5 || inside.columns == 7);
}

static void inside_reference(const void *call)
{
    ref_array mask;
    expect(&inside.indices, ref_points_in_boxes(call, &mask));
    expect(&inside.mask, mask);
}

/* num_points, num_boxes, side, layout */
static const shape_lists inside_shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(9)), SHAPE(UP_TO(30), EVERY), SHAPE(200, 300, UP_TO(20), EVERY)),
    .small = SHAPES(SHAPE(20, 9, 2)),
    .wide = SHAPES(SHAPE(2, 2, 1)),
    .large = SHAPES(SHAPE(10007, 20, 8)),
};

static const test_operator inside_op = {
    CALL_WITH_WORKSPACE(points_in_boxes, inside),
    .fields = FIELDS(ROWS(inside.num_points), ROWS(inside.num_boxes), BOX_FIELDS),
    .relate = relate_inside,
    .build = build_inside,
    .expect = inside_reference,
    .shapes = &inside_shapes,
};

static void known_points(void)
{
    make(&inside_op, PLAIN, SHAPE(5, 1));
    give(&inside.boxes, VALUES(0, 0, 0, 4, 1, 2, M_PI / 4));
    give(&inside.points, VALUES(1, 1, 0.5, 1, -1, 0.5, 0, 0, 1.5, 0, 0, -0.5, 0, 0, 1));
    expect_values(&inside.indices, VALUES(0, -1, -1, 0, 0), 0);
    check();
}

const test_case boxes_tests[] = {
    DERIVED("overlap_", op),  TEST(known_overlaps),          TEST(bad_forms),    DERIVED("nms_", nms_op),
    TEST(known_suppressions), DERIVED("inside_", inside_op), TEST(known_points), {0},
};
