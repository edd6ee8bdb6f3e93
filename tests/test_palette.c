#include "groups.h"
#include "harness/layers.h"

enum { LARGE_HEIGHT = 83 }; /* such an image keeps enough rows for the pool */

static lw_palette_map_args map;
static lw_palette_conv_args args;

/* One pixel in `sparseness` is not row 0. Those count up, as far as there are rows. */
static int64_t sparseness, rows, height, width, is_int8;

static int64_t pixel(int64_t row, int64_t col)
{
    (void)col;
    return rows && one_in(sparseness) ? row % rows : 0;
}

static void draw_geometry(lw_palette_map_args *g, bool winograd)
{
    for (int axis = 0; axis < 2; axis++) {
        g->spatial_shape[axis] = axis ? width : height;
        g->kernel_size[axis] = winograd && !mistake(32) ? 3 : draw(1, 4);
        g->stride[axis] = draw(0, winograd && !mistake(32) ? 1 : 3);
        g->dilation[axis] = draw(0, winograd && !mistake(32) ? 1 : 2);
        g->padding[axis] = draw(0, 2);
        const int64_t reach = (g->kernel_size[axis] - 1) * (g->dilation[axis] == 2 ? 2 : 1);
        while (g->spatial_shape[axis] + 2 * g->padding[axis] <= reach && !mistake(16))
            g->padding[axis]++;
    }
}

/* The output's pixels, or 0 if the geometry must be refused. */
static int64_t count_pixels(const lw_palette_map_args *g)
{
    bool valid = g->batch_size >= 0 && times(g->kernel_size[0], g->kernel_size[1]) <= LW_MAX_TAPS;
    int64_t framed = g->batch_size ? g->batch_size : 1;
    for (int axis = 0; axis < 2; axis++) {
        const int64_t sizes[] = {g->spatial_shape[axis], g->kernel_size[axis], g->stride[axis], g->padding[axis],
                                 g->dilation[axis]};
        for (size_t i = 0; i < COUNT(sizes); i++)
            valid &= sizes[i] >= (i < 2) && sizes[i] <= INT32_MAX;
        valid = valid && sizes[0] + 2 * sizes[3] > (sizes[1] - 1) * (sizes[4] ? sizes[4] : 1);
        framed = valid ? times(framed, sizes[0] + 2 * sizes[3] + 3) : 0;
    }
    valid &= framed <= LW_MAX_ROWS;
    require(valid);
    afford(framed);
    return valid ? g->batch_size * ref_palette_out_size(g, 0) * ref_palette_out_size(g, 1) : 0;
}

static int64_t input_pixels(const lw_palette_map_args *g)
{
    return count_pixels(g) ? g->batch_size * g->spatial_shape[0] * g->spatial_shape[1] : 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses): they would be part of the names
#define IMAGE_FIELDS(a) \
    SIZE(a.batch_size, 0, LW_MAX_ROWS, 2), KNOB(height, 1, 13), KNOB(width, 1, 13), KNOB(sparseness, 1, 30)
#define PAIR(member) FREE(member[0]), FREE(member[1])
#define WINDOW_FIELDS(a) PAIR(a.spatial_shape), PAIR(a.kernel_size), PAIR(a.stride), PAIR(a.padding), PAIR(a.dilation)
// NOLINTEND(bugprone-macro-parentheses)

static void relate_map(void)
{
    rows = vary(2) ? 3 : LW_MAX_ROWS;
    draw_geometry(&map, false);
}

static void build_map(void)
{
    const int64_t pixels = count_pixels(&map);
    afford(times(pixels * pixels, times(map.kernel_size[0], map.kernel_size[1])));
    LIST(map.pixels, LW_INDEX_INT32, input_pixels(&map), INT32_MAX, .index = pixel);
    OUTPUT(map.out_pixels, LW_INT32, pixels, 1);
    OUTPUT(map.firsts, LW_INT32, pixels, 1);
    OUTPUT(map.num_outputs, REF_INT64, 1, 1);
}

static void map_reference(const void *call)
{
    ref_array firsts;
    expect(&map.out_pixels, ref_palette_map(call, &firsts));
    expect_count(&map.num_outputs, firsts.rows);
    expect(&map.firsts, firsts);
}

/* batch_size, height, width, sparseness */
static const shape_lists map_shapes = {
    .checked = SHAPES(SHAPE(EVERY, EVERY, UP_TO(13)), SHAPE(2, 30, 40, EVERY)),
    .small = SHAPES(SHAPE(2, 12, 13, 2)),
};

static const test_operator map_op = {
    CALL_WITH_WORKSPACE(palette_map, map),
    .fields = FIELDS(IMAGE_FIELDS(map), WINDOW_FIELDS(map)),
    .relate = relate_map,
    .build = build_map,
    .expect = map_reference,
    .shapes = &map_shapes,
};

static void relate(void)
{
    lw_palette_map_args g = ref_palette_geometry(&args);
    draw_geometry(&g, args.winograd || height == LARGE_HEIGHT);
    memcpy(&args, &g, offsetof(lw_palette_map_args, pixels));
    args.num_inputs = rows = 1 + args.batch_size * height * width;
    if (is_int8 && !args.winograd) {
        args.dtype = LW_INT8;
        draw_int8_output(&args.out_dtype, &args.residual_scale, args.in_channels);
    }
    const int64_t pixels = count_pixels(&g);
    args.num_outputs = pixels && vary(2) ? pixels - draw(0, height == LARGE_HEIGHT ? pixels / 2 : pixels - 1) : pixels;
}

static void pack(void)
{
    lw_pack_weight_args packing = {
        sizeof packing, args.in_channels,    args.out_channels,        {args.kernel_size[0], args.kernel_size[1]},
        args.weight,    .dtype = args.dtype, .winograd = args.winograd};
    succeed(lw_pack_weight_size(call_context(), &packing, &packing.packed_weight_bytes));
    args.packed_weight_bytes = packing.packed_weight_bytes;
    args.packed_weight = packing.packed_weight = new_bytes(packing.packed_weight_bytes);
    succeed(lw_pack_weight(call_context(), &packing));
    args.weight = NULL;
}

/* Any numbering will do. This one has every row, and shares the last at random places. */
static int64_t next_row, pixels_left;

static int64_t out_pixel(int64_t row, int64_t col)
{
    (void)row, (void)col;
    const int64_t last = args.num_outputs - 1;
    return last > 0 && random_int(1, pixels_left--) <= last - next_row ? next_row++ : last;
}

/* Many special values would make every output NaN. */
static double value(int64_t row, int64_t col)
{
    if (args.dtype == LW_INT8)
        return int8_value(row, col);
    return fuzzing() || one_in(20 * args.in_channels) ? any_value(row, col) : random_real(-4, 4);
}

static double weight(int64_t row, int64_t col)
{
    return args.dtype == LW_INT8 ? int8_value(row, col) : fuzzing() ? any_value(row, col) : random_real(-4, 4);
}

/* An infinite one would show the sign of a tile's rounding. */
static double scale(int64_t row, int64_t col)
{
    return args.dtype == LW_INT8 ? int8_scale(row, col) : args.winograd ? random_real(-4, 4) : any_value(row, col);
}

static void build(void)
{
    const lw_palette_map_args g = ref_palette_geometry(&args);
    const int64_t pixels = count_pixels(&g), in = args.in_channels, out = args.out_channels;
    const int64_t *kernel = args.kernel_size, taps = kernel[0] > 0 && kernel[1] > 0 ? times(kernel[0], kernel[1]) : 0;
    afford(times(times(pixels, times(taps, 2)), times(in + 1, out + 9)));
    next_row = 0;
    pixels_left = pixels;
    LIST(args.pixels, LW_INDEX_INT32, input_pixels(&g), args.num_inputs - 1, .index = pixel);
    LIST(args.out_pixels, LW_INDEX_INT32, pixels, args.num_outputs - 1, .index = out_pixel);
    INPUT(args.features, args.dtype, args.num_inputs, in, .element = value);
    INPUT(args.weight, args.dtype, times(out, taps), in, .element = weight);
    INPUT(args.scale, LW_FLOAT32, 1, out, .flags = OPTIONAL, .element = scale);
    INPUT(args.bias, LW_FLOAT32, 1, out, .flags = OPTIONAL);
    INPUT(args.residual, args.out_dtype, args.num_outputs, out, .flags = OPTIONAL);
    OUTPUT(args.out, args.out_dtype, args.num_outputs, out);
    require(args.dtype != LW_INT8 || times(taps, in) <= MAX_INT8_TERMS);
    require(!args.winograd || (g.kernel_size[0] == 3 && g.kernel_size[1] == 3 && g.stride[0] < 2 && g.stride[1] < 2 &&
                               g.dilation[0] < 2 && g.dilation[1] < 2 && in <= 2048 && out <= 2048));
}

static void every_row_has_a_pixel(void)
{
    const lw_palette_map_args g = ref_palette_geometry(&args);
    const int64_t pixels = count_pixels(&g);
    require(args.num_outputs <= pixels);
    for (int64_t row = 0; row < args.num_outputs && row < pixels; row++) {
        int64_t at = 0;
        while (at < pixels && args.out_pixels[at] != row)
            at++;
        require(at < pixels);
    }
}

static void reference(const void *call)
{
    expect(&args.out, ref_palette_conv(call));
}

static const char *multiplier(const lw_context *context)
{
    return lw_conv_multiplier(context, args.dtype, args.in_channels);
}

/* in_channels, out_channels, winograd, batch_size, height, width, sparseness, relu, is_int8 */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, UP_TO(4), 1, 1, 4, 5), SHAPE(UP_TO(4), EVERY, 1, 1, 5, 4),
                      SHAPE(UP_TO(9), UP_TO(20), EVERY, EVERY, EVERY, UP_TO(13)), SHAPE(2, 3, EVERY, 1, 41, 47, 1),
                      SHAPE(2048, 2, 1, 1, 4, 4)),
    .small = SHAPES(SHAPE(3, 5, EVERY, 2, 9, 10, 1, EVERY)),
    .large = SHAPES(SHAPE(9, 11, EVERY, 1, LARGE_HEIGHT, 71, 2)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(palette_conv, args),
    .fields = FIELDS(CHANNELS(args.in_channels), CHANNELS(args.out_channels), CHOICE(args.winograd, 1),
                     IMAGE_FIELDS(args), CHOICE(args.relu, 1), KNOB(is_int8, 0, 1), RESERVED(args.reserved),
                     ROWS(args.num_inputs), ROWS(args.num_outputs), WINDOW_FIELDS(args)),
    .relate = relate,
    .build = build,
    .rules = every_row_has_a_pixel,
    .expect = reference,
    .restate = pack,
    .multiplier = multiplier,
    .nan_sign_varies = true,
    .shapes = &shapes,
};

static void empty_space_is_one_row_and_a_border(void)
{
    draw_call(&map_op, PLAIN, SHAPE(1, 1, 9, 1));
    map = (lw_palette_map_args){sizeof map, 1, {1, 9}, {1, 3}, .padding = {0, 1}};
    build_call();
    give(&map.pixels, VALUES(0, 0, 0, 7, 0, 0, 0, 0, 0));
    expect_values(&map.out_pixels, VALUES(0, 1, 2, 3, 4, 1, 1, 1, 5), 0);
    check();
}

/* One tile of ones, but for pixel (1, 1), with a weight of ones. */
static void make_tile(int64_t num_outputs, double odd_one)
{
    draw_call(&op, (variant){.absent = WITHOUT_EPILOGUE}, SHAPE(1, 1, 1, 1, 6, 6, 1));
    args.padding[0] = args.padding[1] = 0;
    args.num_outputs = num_outputs;
    build_call();
    for (int64_t i = 0; i < 36; i++)
        set_value(args.features, LW_FLOAT32, i, i == 7 ? odd_one : 1);
    for (int64_t i = 0; i < 16; i++)
        set_index(args.out_pixels, LW_INDEX_INT32, i, i);
    give(&args.weight, VALUES(1, 1, 1, 1, 1, 1, 1, 1, 1));
}

static void infinity_reaches_only_its_windows(void)
{
    make_tile(16, INFINITY);
    expect_values(&args.out, VALUES(INFINITY, INFINITY, 9, 9, INFINITY, INFINITY, 9, 9, 9, 9), 0);
    check();
}

static void a_shared_row_is_not_blurred(void)
{
    make_tile(15, 1e30);
    give(&args.out_pixels, VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 0, 11, 12, 13, 14));
    expect_values(&args.out, VALUES(9), 0);
    check();
}

static void bad_layers(void)
{
    make_tile(16, 1);
    refuse_value(MEMBER(args, num_outputs), 15, LW_ERROR_INDEX);
    set_index(args.out_pixels, LW_INDEX_INT32, 3, 2);
    refuse(LW_ERROR_INDEX, "out_pixels lacks 3");
    args.stride[1] = 2;
    refuse(LW_ERROR_ARGUMENT, "winograd is 1, but needs a stride");
    args.kernel_size[0] = 1;
    refuse(LW_ERROR_ARGUMENT, "winograd is 1, but needs a kernel_size");
    args.kernel_size[0] = 7;
    refuse(LW_ERROR_ARGUMENT, "kernel_size[0] spans 7");
    args.padding[0] = args.padding[1] = INT32_MAX;
    refuse(LW_ERROR_LIMIT, "padded spatial_shape");

    make_tile(16, 1);
    args.winograd = 0;
    pack();
    args.winograd = 1;
    refuse(LW_ERROR_ARGUMENT, "winograd is 1, but packed_weight was packed for 0");
}

const test_case palette_tests[] = {
    DERIVED("map_", map_op),
    DERIVED("", op),
    TEST(empty_space_is_one_row_and_a_border),
    TEST(infinity_reaches_only_its_windows),
    TEST(a_shared_row_is_not_blurred),
    TEST(bad_layers),
    {0},
};
