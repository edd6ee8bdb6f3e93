#include "groups.h"

static lw_graph_softmax_args args;
static lw_graph_softmax_backward_args backward;

enum { BY_PTR, SORTED_IDS, SHUFFLED_IDS, SPARSE_IDS };

/* The groups of either pass. Ids are so many multiples of the step. */
static int64_t nodes, grouping, ids, id_step;

static int64_t stated_nodes(void)
{
    return grouping == BY_PTR || (grouping != SPARSE_IDS && !vary(2)) ? nodes : 0;
}

static int64_t node_id(int64_t edge, int64_t col)
{
    (void)edge, (void)col;
    return random_int(0, ids - 1) * id_step;
}

static void add_groups(const void **index, const void **ptr, int64_t edges, int64_t num_nodes, lw_index_type type)
{
    const int64_t widest = type == LW_INDEX_INT64 ? INT64_MAX : INT32_MAX;
    const int64_t bound = num_nodes && num_nodes < widest ? num_nodes : widest;
    ids = nodes < 1 ? 1 : nodes < bound ? nodes : bound;
    id_step = grouping == SPARSE_IDS ? bound / ids : 1;
    if (id_step > 1 && draw(0, 1)) /* a power of two, so that ids differ in their high bits alone */
        id_step = INT64_C(1) << (ilogb((double)id_step) - 1);

    const bool both_or_neither = mistake(16), sorted = grouping == SORTED_IDS || mistake(4);
    const int flags = both_or_neither ? OPTIONAL : edges ? 0 : NULLABLE;
    if (grouping != BY_PTR || both_or_neither)
        LIST(*index, type, edges, num_nodes ? num_nodes - 1 : INT64_MAX, .flags = flags | (sorted ? SORTED : 0),
             .index = node_id);
    if (grouping == BY_PTR || both_or_neither)
        PTR(*ptr, type, num_nodes, edges, flags);
}

#define SOFTMAX_FIELDS(a)                                                                                       \
    FIELDS(ROWS((a).num_edges), CHANNELS((a).heads), KNOB(nodes, 0, USUAL_ROWS), KNOB(grouping, 0, SPARSE_IDS), \
           SIZE((a).num_nodes, 0, INT64_MAX, 0), DTYPE((a).dtype, LW_BFLOAT16), INDEX_TYPE((a).index_type))

/* With few heads the vectors run along the edges, so a group's length is the width that matters. */
static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(UP_TO(14), EVERY, UP_TO(5), EVERY), SHAPE(EVERY, 1, UP_TO(40), ANY),
               SHAPE(EVERY, 2, UP_TO(40), ANY), SHAPE(EVERY, 4, UP_TO(40), EVERY), SHAPE(EVERY, 8, UP_TO(40), ANY),
               SHAPE(EVERY, UP_TO(8), 1, ANY), SHAPE(20011, UP_TO(3), 2, EVERY)),
    .small = SHAPES(SHAPE(20, 8, 9, BY_PTR), SHAPE(20, 8, 32, SHUFFLED_IDS)),
    .wide = SHAPES(SHAPE(2, 9, 2, EVERY)),
    .large = SHAPES(SHAPE(40009, 8, 6007, BY_PTR), SHAPE(40009, 8, 11, SORTED_IDS), SHAPE(40009, 8, 6007, SHUFFLED_IDS),
                    SHAPE(40009, 8, 6007, SPARSE_IDS), SHAPE(250007, 1, 40009, BY_PTR)),
};

static void relate(void)
{
    args.num_nodes = stated_nodes();
}

static void build(void)
{
    add_groups(&args.index, &args.ptr, args.num_edges, args.num_nodes, args.index_type);
    INPUT(args.src, args.dtype, args.num_edges, args.heads, &args.src_stride, IN_PLACE);
    OUTPUT(args.out, args.dtype, args.num_edges, args.heads, &args.out_stride, IN_PLACE);
}

static void rules(void)
{
    require(args.index ? !args.ptr : args.ptr || !args.num_edges);
}

static void reference(const void *call)
{
    expect(&args.out, ref_graph_softmax(call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(graph_softmax, args),
    .fields = SOFTMAX_FIELDS(args),
    .relate = relate,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

static void relate_backward(void)
{
    backward.num_nodes = stated_nodes();
}

/* The formula holds for any `output`. */
static void build_backward(void)
{
    const int64_t edges = backward.num_edges, heads = backward.heads;
    add_groups(&backward.index, &backward.ptr, edges, backward.num_nodes, backward.index_type);
    INPUT(backward.grad_out, backward.dtype, edges, heads, &backward.grad_out_stride, IN_PLACE);
    INPUT(backward.output, backward.dtype, edges, heads, &backward.output_stride, IN_PLACE);
    OUTPUT(backward.grad_src, backward.dtype, edges, heads, &backward.grad_src_stride, IN_PLACE);
}

static void backward_rules(void)
{
    require(backward.index ? !backward.ptr : backward.ptr || !backward.num_edges);
}

static void backward_reference(const void *call)
{
    expect(&backward.grad_src, ref_graph_softmax_backward(call));
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(graph_softmax_backward, backward),
    .fields = SOFTMAX_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .rules = backward_rules,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void make_plain(int64_t edges, int64_t heads, int64_t num_nodes, int64_t groups)
{
    make(&op, PLAIN, SHAPE(edges, heads, num_nodes, groups));
    if (args.index && one_in(2))
        args.num_nodes = 0;
}

static void no_edges_and_no_groups(void)
{
    check_shape(&op, PLAIN, SHAPE(0, 8, 0, BY_PTR));
    make(&op, PLAIN, SHAPE(0, 8, 0, BY_PTR));
    args.ptr = NULL;
    check();
}

/* Each known case holds two groups, the first of `split` edges. */
static void check_known(value_list src, int64_t split, value_list out)
{
    for (int64_t groups = BY_PTR; groups <= SORTED_IDS; groups++) {
        make_plain(src.count, 1, 3, groups);
        give(&args.src, src);
        if (args.ptr)
            give(&args.ptr, VALUES(0, 0, (double)split, (double)src.count));
        for (int64_t i = 0; i < src.count && args.index; i++)
            set_index(args.index, LW_INDEX_INT32, i, i < split ? 1 : 2);
        expect_values(&args.out, out, 1e-6);
        check();
    }
}

static void known_values(void)
{
    check_known(VALUES(1, -1, -INFINITY, 50), 2, VALUES(0.880797, 0.119203, 0, 1));
    check_known(VALUES(1000, 1001), 2, VALUES(0.268941, 0.731059));
    check_known(VALUES(-1001, -1000, 3e38, -3e38), 2, VALUES(0.268941, 0.731059, 1, 0));
    check_known(VALUES(-INFINITY, -INFINITY, 0, 0), 2, VALUES(NAN, NAN, 0.5, 0.5));
    check_known(VALUES(1, NAN, -INFINITY, 7), 3, VALUES(NAN, NAN, NAN, 1));
    check_known(VALUES(7, 1, INFINITY, -INFINITY), 1, VALUES(1, NAN, NAN, NAN));
}

static void check_scores_up_to(double magnitude)
{
    for (int64_t i = 0; i < args.num_edges * args.heads; i++)
        set_value(args.src, LW_FLOAT32, i, random_real(-magnitude, magnitude));
    check();
}

static void whole_range_of_exp(void)
{
    for (int64_t heads = 1; heads <= 8; heads += 7) {
        make(&op, PLAIN, SHAPE(4000, heads, 1000, BY_PTR));
        check_scores_up_to(60);
    }
}

static void long_sums_stay_accurate(void)
{
    for (int64_t groups = BY_PTR; groups <= SHUFFLED_IDS; groups++) {
        for (int64_t heads = 1; heads <= 8; heads += 7) {
            make(&op, PLAIN, SHAPE(100100, heads, 1, groups));
            args.num_nodes = groups == BY_PTR;
            for (int64_t i = 0; i < 100 && groups == SHUFFLED_IDS; i++)
                set_index(args.index, args.index_type, i * 1000, 1 + i % 7);
            check_scores_up_to(10);
        }
    }
}

static void one_huge_group(void)
{
    for (int i = 0; i < 4; i++) {
        const int64_t heads = i < 2 ? 1 : 3;
        make_plain(100000 / heads, heads, heads, i % 2 ? SHUFFLED_IDS : BY_PTR);
        check();
    }
}

/* The kernel skips the maximum while scores are within 40 of zero, so groups on both sides of that meet in one call. */
static void large_scores_in_some_groups(void)
{
    static const double shifts[] = {0, 0, 0, 36, -36, 38, -42, 85, -100, 1000, -1000};
    static const int64_t heads[] = {1, 2, 3, 8, 21}, lengths[] = {3, 40, 700};
    enum { NODES = 9 };
    for (size_t i = 0; i < COUNT(heads) * COUNT(lengths) * 6; i++) {
        const int64_t width = heads[i / 6 % COUNT(heads)], edges = NODES * lengths[i / 6 / COUNT(heads)];
        make_plain(edges, width, NODES, (int64_t)i % 3);
        double shift[NODES];
        for (int node = 0; node < NODES; node++)
            shift[node] = DRAW_FROM(shifts);
        /* Either one head of whole groups moves, or a few single scores do. */
        const int64_t head = random_int(0, width - 1);
        for (int64_t edge = 0, node = 0; edge < edges; edge++) {
            if (args.index)
                node = ref_load_index(args.index, args.index_type, edge);
            while (args.ptr && ref_load_index(args.ptr, args.index_type, node + 1) <= edge)
                node++;
            if (i % 2 || one_in(edges / NODES))
                set_value(args.src, LW_FLOAT32, edge * width + head, shift[node] + random_real(-4, 4));
        }
        check();
    }
}

static void workspace_follows_the_edges(void)
{
    make(&op, PLAIN, SHAPE(1000, 8, 1500000, SHUFFLED_IDS));
    int64_t bytes = 0;
    succeed(lw_graph_softmax_workspace_size(NULL, &args, &bytes));
    assert_in_range(bytes, 0, args.num_nodes / 2);
    check();
}

static void bad_groups(void)
{
    for (lw_index_type type = LW_INDEX_INT32; type <= LW_INDEX_INT64; type++) {
        make(&op, (variant){.index_type = type}, SHAPE(20, 8, 4, BY_PTR));
        refuse_count(MEMBER(args, num_nodes), LW_MAX_ROWS);

        make(&op, (variant){.index_type = type}, SHAPE(20, 8, 5, SPARSE_IDS));
        refuse_index(&args.index, 19, -1, "index[19]");
        refuse_pointer(MEMBER(args, ptr), args.index);
    }
    make(&backward_op, PLAIN, SHAPE(20, 8, 5, SHUFFLED_IDS));
    refuse_pointer(MEMBER_OF(backward_op, backward, ptr), backward.index);
}

static ref_array forward(void)
{
    return ref_graph_softmax(&args);
}

static void backward_finite_differences(void)
{
    for (int64_t groups = BY_PTR; groups <= SPARSE_IDS; groups++) {
        make(&op, PLAIN, SHAPE(20, 3, 4, groups));
        run();
        make(&backward_op, PLAIN, SHAPE(20, 3, 4, groups));
        backward.index = args.index;
        backward.ptr = args.ptr;
        backward.output = args.out;
        assert_gradient(forward, backward.grad_out, args.src, ref_graph_softmax_backward(&backward));
        check();
    }
}

const test_case softmax_tests[] = {
    DERIVED("", op),
    TEST(no_edges_and_no_groups),
    TEST(known_values),
    TEST(whole_range_of_exp),
    TEST(long_sums_stay_accurate),
    TEST(one_huge_group),
    TEST(large_scores_in_some_groups),
    TEST(workspace_follows_the_edges),
    TEST(bad_groups),
    DERIVED("backward_", backward_op),
    TEST(backward_finite_differences),
    {0},
};
