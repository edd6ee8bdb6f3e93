#include "groups.h"

static lw_gather_sum_args args;
static lw_gather_sum_backward_args backward;

enum { BY_PTR, SORTED_TARGETS, SHUFFLED_TARGETS };
static int64_t head_channels, grouping;

/* Both passes' structs have these members. */
#define GATHER_FIELDS(a)                                                                                              \
    FIELDS(KNOB(head_channels, 0, MAX_WIDTH), SIZE((a).heads, 0, LW_MAX_CHANNELS, 3), ROWS((a).num_edges),            \
           ROWS((a).num_sources), ROWS((a).num_targets), KNOB(grouping, 0, SHUFFLED_TARGETS), CHANNELS((a).channels), \
           DTYPE((a).dtype, LW_BFLOAT16), INDEX_TYPE((a).index_type))

static void relate_sizes(int64_t *channels, int64_t heads, int64_t *edges, int64_t sources, int64_t targets)
{
    *channels = head_channels * (heads ? heads : 1) + mistake(30);
    *edges = sources && targets ? *edges : 0;
}

#define ADD_EDGES(a)                                                                                         \
    do {                                                                                                     \
        const int64_t heads = (a).heads ? (a).heads : 1;                                                     \
        require((a).channels % heads == 0);                                                                  \
        afford(times(times((a).num_edges, (a).channels), 4));                                                \
        LIST((a).source, (a).index_type, (a).num_edges, (a).num_sources - 1, .flags = vary(4) ? SORTED : 0); \
        if (grouping == BY_PTR)                                                                              \
            PTR((a).ptr, (a).index_type, (a).num_targets, (a).num_edges, (a).num_edges ? 0 : NULLABLE);      \
        else                                                                                                 \
            LIST((a).target, (a).index_type, (a).num_edges, (a).num_targets - 1,                             \
                 .flags = grouping == SORTED_TARGETS ? SORTED : 0);                                          \
        INPUT((a).weights, (a).dtype, (a).num_edges, heads, .flags = OPTIONAL);                              \
    } while (0)

/* head_channels, heads, num_edges, num_sources, num_targets, grouping */
static const shape_lists shapes = {
    .checked =
        SHAPES(SHAPE(EVERY, UP_TO(3), UP_TO(20), UP_TO(9), UP_TO(9)), SHAPE(1, UP_TO(70), EVERY, UP_TO(9), UP_TO(9)),
               SHAPE(8, 8, 50, 9, 9, EVERY), SHAPE(3, 43, 50, 9, 9, EVERY), SHAPE(5, 2, 3001, 2, 2, EVERY),
               SHAPE(9001, 1, 3, 2, 2), SHAPE(4, 0, 0, EVERY, UP_TO(3), EVERY)),
    .small = SHAPES(SHAPE(5, 3, 20, 7, 6, EVERY)),
    .wide = SHAPES(SHAPE(9, 2, 5, 2, 2, EVERY)),
    .large = SHAPES(SHAPE(4, 4, 20011, 3001, 2003, EVERY)),
};

static void relate(void)
{
    relate_sizes(&args.channels, args.heads, &args.num_edges, args.num_sources, args.num_targets);
}

static void build(void)
{
    ADD_EDGES(args);
    INPUT(args.features, args.dtype, args.num_sources, args.channels, &args.features_stride);
    OUTPUT(args.out, args.dtype, args.num_targets, args.channels, &args.out_stride);
}

static void reference(const void *call)
{
    expect(&args.out, ref_gather_sum(call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(gather_sum, args),
    .fields = GATHER_FIELDS(args),
    .relate = relate,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void relate_backward(void)
{
    relate_sizes(&backward.channels, backward.heads, &backward.num_edges, backward.num_sources, backward.num_targets);
}

static void build_backward(void)
{
    const int64_t channels = backward.channels;
    ADD_EDGES(backward);
    INPUT(backward.grad_out, backward.dtype, backward.num_targets, channels, &backward.grad_out_stride);
    OUTPUT(backward.grad_features, backward.dtype, backward.num_sources, channels, .flags = OPTIONAL);
    OUTPUT(backward.grad_weights, backward.dtype, backward.num_edges, backward.heads ? backward.heads : 1,
           .flags = OPTIONAL);
    INPUT(backward.features, backward.dtype, backward.num_sources, channels, &backward.features_stride,
          backward.grad_weights ? 0 : NULLABLE);
}

static void backward_reference(const void *call)
{
    ref_array grad_weights;
    expect(&backward.grad_features, ref_gather_sum_backward(call, &grad_weights));
    expect(&backward.grad_weights, grad_weights);
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(gather_sum_backward, backward),
    .fields = GATHER_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void known_sums(void)
{
    make(&op, PLAIN, SHAPE(1, 1, 3, 3, 3, SHUFFLED_TARGETS));
    give(&args.features, VALUES(4, 4, 8));
    give(&args.weights, VALUES(0.25, 0.75, 0.5));
    give(&args.source, VALUES(0, 1, 2));
    give(&args.target, VALUES(0, 0, 2));
    expect_values(&args.out, VALUES(4, 0, 4), 0);
    check();
}

/* With one source, a channel's terms are all equal, and so are their rounding errors. */
static void equal_terms_stay_accurate(void)
{
    for (int64_t edges = 128; edges <= 8192; edges *= 2) {
        make(&op, PLAIN, SHAPE(512, 1, edges, 1, 1, BY_PTR));
        args.weights = NULL;
        check();
    }
}

static void bad_edges(void)
{
    make(&op, PLAIN, SHAPE(3, 3, 9, 4, 4, SHUFFLED_TARGETS));
    refuse_value(MEMBER(args, heads), 2, LW_ERROR_ARGUMENT);
    refuse_pointer(MEMBER(args, ptr), args.target);
}

const test_case gather_sum_tests[] = {DERIVED("", op),  DERIVED("backward_", backward_op),
                                      TEST(known_sums), TEST(equal_terms_stay_accurate),
                                      TEST(bad_edges),  {0}};
