#include "maps.h"

static lw_deformable_attention_args args;
static lw_deformable_attention_backward_args backward;

#define ATTENTION_FIELDS(a)                                                                     \
    FIELDS(CHANNELS((a).channels), SIZE((a).heads, 0, LW_MAX_CHANNELS, 3), FEW((a).pixels, 60), \
           FEW((a).batch_size, 2), ROWS((a).queries), FEW((a).levels, 3), FEW((a).points, 9), TYPE_FIELDS(a))

#define SAMPLES(a) times(times((a).batch_size *(a).queries, (a).heads), (a).levels *(a).points)

#define ADD_INPUTS(a)                                                                                              \
    do {                                                                                                           \
        require((a).heads *(a).channels <= LW_MAX_CHANNELS);                                                       \
        require(times(4 * (a).queries, (a).levels * (a).points) <= LW_MAX_ROWS);                                   \
        afford(times(SAMPLES(a), 32 * ((a).channels + 1)));                                                        \
        ADD_MAPS(a, spatial_shapes, level_start_index, (a).levels);                                                \
        INPUT((a).sampling_locations, (a).location_dtype, SAMPLES(a), 2, .element = location);                     \
        INPUT((a).attention_weights, (a).weights_dtype, SAMPLES(a), 1, .element = not_infinite);                   \
        INPUT((a).value, (a).dtype, (a).batch_size *(a).pixels, (a).heads *(a).channels, .element = not_infinite); \
    } while (0)

static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(3), UP_TO(20), UP_TO(2), UP_TO(3), UP_TO(3), UP_TO(3)),
                      SHAPE(5, 2, 30, 2, 3, 2, EVERY), SHAPE(5, EVERY, 30, 2, 3, EVERY, 2), SHAPE(5, 2, 0, 2, 3, 2, 2),
                      SHAPE(5, 2, 30, 0, 3, 2, 2), SHAPE(5, 2, 30, 65, 0, 2, 2), SHAPE(5, 2, 30, 65, 3, 2, 2),
                      SHAPE(3, 2, 4, 1, 2, 3, 701), SHAPE(3, 1, 2, 1, 3001, 1, 2), SHAPE(9001, 1, 4, 1, 1, 1, 2)),
    .small = SHAPES(SHAPE(6, 2, 30, 2, 3, 2, 2)),
    .large = SHAPES(SHAPE(4, 2, 30, 1, 131, 1, 601), SHAPE(32, 4, 909, 2, 101, 3, 5)),
};

static void relate(void)
{
    relate_types(args.dtype, &args.location_dtype, &args.weights_dtype);
}

static void build(void)
{
    ADD_INPUTS(args);
    OUTPUT(args.out, args.dtype, args.batch_size * args.queries, args.heads * args.channels);
}

static void reference(const void *call)
{
    expect(&args.out, ref_deformable_attention(call));
}

static const test_operator op = {
    CALL_WITH_WORKSPACE(deformable_attention, args),
    .fields = ATTENTION_FIELDS(args),
    .relate = relate,
    .build = build,
    .rules = require_maps,
    .expect = reference,
    .shapes = &shapes,
};

static void relate_backward(void)
{
    relate_types(backward.dtype, &backward.location_dtype, &backward.weights_dtype);
}

static void build_backward(void)
{
    const int64_t width = backward.heads * backward.channels;
    ADD_INPUTS(backward);
    INPUT(backward.grad_out, backward.dtype, backward.batch_size * backward.queries, width, .element = not_infinite);
    OUTPUT(backward.grad_value, backward.dtype, backward.batch_size * backward.pixels, width, .flags = OPTIONAL);
    OUTPUT(backward.grad_locations, backward.location_dtype, SAMPLES(backward), 2, .flags = OPTIONAL);
    OUTPUT(backward.grad_weights, backward.weights_dtype, SAMPLES(backward), 1, .flags = OPTIONAL);
}

static void backward_reference(const void *call)
{
    const ref_sampling_gradients want = ref_deformable_attention_backward(call);
    expect(&backward.grad_value, want.features);
    expect(&backward.grad_locations, want.location);
    expect(&backward.grad_weights, want.weights);
}

static const test_operator backward_op = {
    CALL_WITH_WORKSPACE(deformable_attention_backward, backward),
    .fields = ATTENTION_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .rules = require_maps,
    .expect = backward_reference,
    .shapes = &shapes,
};

static void known_samples(void)
{
    make(&op, PLAIN, SHAPE(1, 1, 4, 1, 4, 1, 1));
    give(&args.spatial_shapes, VALUES(2, 2));
    give(&args.level_start_index, VALUES(0));
    give(&args.value, VALUES(1, 2, 3, 4));
    give(&args.sampling_locations, VALUES(1, 1, 1.1, 0.25, INFINITY, 0.5, 0.5, -0.3));
    give(&args.attention_weights, VALUES(1, 1, 1, NAN));
    expect_values(&args.out, VALUES(1, 0.6, 0, 0), 1e-6);
    refuse_index(&args.spatial_shapes, 1, -2, "spatial_shapes[0]");
    refuse_index(&args.level_start_index, 0, 1, "level_start_index[0]");
    check();
}

const test_case attention_tests[] = {DERIVED("", op), DERIVED("backward_", backward_op), TEST(known_samples), {0}};
