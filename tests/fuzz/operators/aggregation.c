#include "operators.h"

/* The backward pass keeps its sizes and inputs in `args` too. */
static lw_deformable_aggregation_args args;
static lw_deformable_aggregation_backward_args backward;

#define COPY_SCALARS(to, from)                                                                                \
    ((to).batch_size = (from).batch_size, (to).pixels = (from).pixels, (to).channels = (from).channels,       \
     (to).anchors = (from).anchors, (to).points = (from).points, (to).cameras = (from).cameras,               \
     (to).levels = (from).levels, (to).groups = (from).groups, (to).features_stride = (from).features_stride, \
     (to).dtype = (from).dtype, (to).location_dtype = (from).location_dtype,                                  \
     (to).weights_dtype = (from).weights_dtype, (to).index_type = (from).index_type)

/* One 0 among so many sizes empties the call, so most become 1. */
static void relate(void)
{
    int64_t *const sizes[] = {&args.batch_size, &args.anchors, &args.points, &args.cameras, &args.levels, &args.groups};
    for (size_t i = 0; i < COUNT(sizes); i++)
        if (!*sizes[i] && draw(0, 3))
            *sizes[i] = 1;
    args.channels = args.groups ? (args.channels + args.groups - 1) / args.groups * args.groups : 0;
    args.location_dtype = args.location_dtype ? args.dtype : LW_FLOAT32;
    args.weights_dtype = args.weights_dtype ? args.dtype : LW_FLOAT32;
    args.features_stride = draw_stride(args.channels);
}

static double side(int64_t map, int64_t axis)
{
    (void)map;
    static int64_t height;
    if (axis == 0)
        height =
            one_in(16) ? random_int(0, args.pixels) : random_int(args.pixels > 0, (int64_t)sqrt((double)args.pixels));
    return (double)(axis == 0 ? height : random_int(height && !one_in(16), height ? args.pixels / height : INT32_MAX));
}

static int64_t area(int64_t map)
{
    return times(ref_load_index(args.spatial_shape, args.index_type, 2 * map),
                 ref_load_index(args.spatial_shape, args.index_type, 2 * map + 1));
}

static double first_pixel(int64_t map, int64_t col)
{
    (void)col;
    return arrays_are_real() ? (double)random_int(0, args.pixels - area(map)) : 0;
}

/* Whether an infinity ends as one or as NaN depends on the order of the products, which is left open. */
static double not_infinite(int64_t row, int64_t col)
{
    const double value = any_value(row, col);
    return isinf(value) ? 0 : value;
}

/* Eighths fall on the borders and on the centres of pixels. */
static double location(int64_t row, int64_t col)
{
    return one_in(16) ? any_value(row, col) : one_in(4) ? (double)random_int(0, 8) / 8 : random_real(-0.1, 1.1);
}

static int64_t samples(void)
{
    return times(args.batch_size * args.anchors, args.points * args.cameras);
}

static void build_inputs(void)
{
    const int64_t maps = args.cameras * args.levels;
    afford(times(times(samples(), 32 * args.levels), args.channels + 1));
    args.features =
        input_of(not_infinite, args.dtype, args.batch_size * args.pixels, args.channels, args.features_stride, 0);
    args.spatial_shape = indices(side, args.index_type, maps, 2, 0);
    args.scale_start_index = indices(first_pixel, args.index_type, maps, 1, 0);
    args.sampling_location = input_of(location, args.location_dtype, samples(), 2, 0, 0);
    args.weights = input_of(not_infinite, args.weights_dtype, samples(), args.levels * args.groups, 0, 0);
}

static void rules(void)
{
    const int64_t maps = args.cameras * args.levels;
    require(times(times(4 * args.anchors, args.points), maps) <= LW_MAX_ROWS);
    require(args.groups ? args.channels % args.groups == 0 : args.channels == 0);
    require(args.location_dtype == LW_FLOAT32 || args.location_dtype == args.dtype);
    require(args.weights_dtype == LW_FLOAT32 || args.weights_dtype == args.dtype);
    require_indices(args.spatial_shape, args.index_type, 2 * maps, 0, INT64_MAX);
    for (int64_t map = 0; map < maps; map++) {
        const int64_t start = ref_load_index(args.scale_start_index, args.index_type, map);
        require(start >= 0 && area(map) <= args.pixels - start);
    }
}

static void build(void)
{
    build_inputs();
    args.out = output(args.dtype, args.batch_size * args.anchors, args.channels, 0, 0);
}

static void judge(void)
{
    compare("out", args.out, 0, ref_deformable_aggregation(&args));
}

#define FEW(member, usual) FIELD(member, 0, LW_MAX_ROWS, usual)
#define AGGREGATION_FIELDS(a)                                                                                      \
    FIELDS(FEW((a).batch_size, 2), FEW((a).pixels, 60), CHANNELS((a).channels), ROWS((a).anchors),                 \
           FEW((a).points, 32), FEW((a).cameras, 3), FEW((a).levels, 3), FIELD((a).groups, 0, LW_MAX_CHANNELS, 8), \
           FREE((a).features_stride), DTYPE((a).dtype), DTYPE((a).location_dtype), DTYPE((a).weights_dtype),       \
           INDEX_TYPE((a).index_type))

const fuzz_operator fuzz_aggregation = {
    CALL_WITH_WORKSPACE(deformable_aggregation, args),
    .fields = AGGREGATION_FIELDS(args),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};

static void relate_backward(void)
{
    COPY_SCALARS(args, backward);
    relate();
    COPY_SCALARS(backward, args);
}

static void build_backward(void)
{
    COPY_SCALARS(args, backward);
    build_inputs();
    backward.features = args.features;
    backward.spatial_shape = args.spatial_shape;
    backward.scale_start_index = args.scale_start_index;
    backward.sampling_location = args.sampling_location;
    backward.weights = args.weights;
    backward.grad_out = input_of(not_infinite, args.dtype, args.batch_size * args.anchors, args.channels, 0, 0);
    if (draw(0, 3))
        backward.grad_features = output(args.dtype, args.batch_size * args.pixels, args.channels, 0, OPTIONAL);
    if (draw(0, 3))
        backward.grad_location = output(args.location_dtype, samples(), 2, 0, OPTIONAL);
    if (draw(0, 3))
        backward.grad_weights = output(args.weights_dtype, samples(), args.levels * args.groups, 0, OPTIONAL);
}

static void judge_backward(void)
{
    const ref_aggregation_gradients want = ref_deformable_aggregation_backward(&backward);
    compare("grad_features", backward.grad_features, 0, want.features);
    compare("grad_location", backward.grad_location, 0, want.location);
    compare("grad_weights", backward.grad_weights, 0, want.weights);
}

const fuzz_operator fuzz_aggregation_backward = {
    CALL_WITH_WORKSPACE(deformable_aggregation_backward, backward),
    .fields = AGGREGATION_FIELDS(backward),
    .relate = relate_backward,
    .build = build_backward,
    .rules = rules,
    .judge = judge_backward,
};
