/* Each output row is computed once, at its first pixel. Where enough of them lie in one tile of 4x4, that is by
 * Winograd's method: 36 products of transformed inputs and weights. The others get their taps one by one, as in the
 * sparse convolution. So does a row that pixels share, which no neighbour's magnitude may blur. */
#include "ops/conv/frame.h"
#include "ops/conv/int8.h"
#include "ops/conv/packed_weight.h"
#include "ops/conv/rows.h"

enum {
    SIDE = LW_WINOGRAD_SIDE,
    POINTS = LW_WINOGRAD_POINTS,
    MIN_TILE_ROWS = POINTS / 9, /* fewer cost less tap by tap */
    /* A task's tiles. Each pass over the weights, which outgrow the second-level cache, serves this many. */
    BLOCK_TILES = 48,
    BLOCK_ROWS = 192, /* a task's rows, tap by tap */
    UNSEEN = -1,
};

typedef struct tile {
    int32_t origin;
    uint32_t wanted;           /* a bit for each pixel */
    int32_t rows[SIDE * SIDE]; /* of those pixels */
} tile;

typedef struct conv_plan {
    lw_palette_conv_args args;
    lw_frame frame;
    lw_weights weights;
    const lw_conv_kernels *kernels;
    const lw_multiplier *multiplier;
    lw_rows given, features; /* the second as the multiplier reads them */
    int64_t depth, columns;  /* the channels in and out, padded to whole vectors */
    int32_t slots;
    lw_scratch sums, planes;

    int32_t *origins; /* [num_outputs] of each row's window */
    bool *alone;      /* [num_outputs] one pixel holds it; after deal_rows(), it is in a tile */
    float *zeros;     /* [in_channels] */
    tile *tiles;
    int32_t *others; /* the rows that are in no tile */
    int64_t num_tiles, num_others;
} conv_plan;

/* A point's matrix [BLOCK_TILES, channels]. An odd number of cache lines spreads the points over the cache's sets. */
static int64_t plane_floats(const conv_plan *plan)
{
    return BLOCK_TILES * lw_max(plan->depth, plan->columns) + LW_CACHE_LINE / (int64_t)sizeof(float);
}

static lw_status plan_conv(lw_call *call, const lw_palette_conv_args *user, conv_plan *plan)
{
    lw_palette_conv_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_inputs, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_outputs, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, in_channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, out_channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_flag(call, "relu", args->relu));
    LW_TRY(lw_check_flag(call, "winograd", args->winograd));
    LW_TRY(lw_check_reserved(call, args->reserved));
    if (args->dtype != LW_INT8)
        LW_TRY(lw_check_choice(call, "dtype", args->dtype, LW_FLOAT32, "LW_FLOAT32 or LW_INT8"));
    LW_TRY(lw_check_int8_output(call, args->dtype, &args->out_dtype, &args->residual_scale));
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->frame = LW_FRAME_OF(args);
    LW_TRY(lw_plan_frame(call, &plan->frame));

    const lw_weight_shape shape = {args->in_channels, args->out_channels, plan->frame.taps, args->dtype, false,
                                   args->winograd};
    const int64_t kernel_size[LW_MAX_DIMS] = {args->kernel_size[0], args->kernel_size[1]};
    plan->weights = (lw_weights){shape, args->weight, args->packed_weight, .packed_bytes = args->packed_weight_bytes};
    LW_TRY(lw_plan_weights(call, &plan->weights, kernel_size));
    if (args->winograd && (args->stride[0] * args->stride[1] > 1 || args->dilation[0] * args->dilation[1] > 1))
        return lw_fail(call, LW_ERROR_ARGUMENT, "winograd is 1, but needs a stride and a dilation of 1");
    plan->kernels = LW_PICK(lw_conv_table, call, LW_FLOAT32);
    plan->multiplier = lw_weight_multiplier(call, shape);
    plan->given = (lw_rows){args->features, args->num_inputs, args->in_channels, args->in_channels, args->dtype};
    plan->features = lw_plan_staged_rows(call, plan->multiplier, plan->given);
    plan->depth = plan->kernels->padded(args->in_channels);
    plan->columns = plan->kernels->padded(args->out_channels);

    const int64_t rows = args->num_outputs;
    plan->slots = lw_slots(call, rows, lw_mul(rows * shape.taps, plan->columns * (plan->depth + 8) / 2));
    plan->sums = lw_take_scratch(call, plan->slots, (1 + BLOCK_ROWS) * plan->columns * 4);
    plan->planes = lw_take_scratch(call, plan->slots, args->winograd ? (2 + POINTS) * plane_floats(plan) * 4 : 0);
    plan->origins = lw_take(call, rows, sizeof *plan->origins);
    plan->alone = lw_take(call, rows, sizeof *plan->alone);
    plan->zeros = lw_take(call, args->in_channels, sizeof *plan->zeros);
    plan->tiles = lw_take(call, args->winograd ? rows / MIN_TILE_ROWS + 1 : 0, sizeof *plan->tiles);
    plan->others = lw_take(call, rows, sizeof *plan->others);
    return LW_OK;
}

static lw_status find_origins(const lw_call *call, const conv_plan *plan)
{
    const lw_frame *frame = &plan->frame;
    const int32_t *pixel = plan->args.out_pixels;
    int32_t *restrict origins = plan->origins;
    memset(origins, UNSEEN, (size_t)plan->args.num_outputs * sizeof *origins);
    for (int64_t item = 0; item < frame->batch_size; item++) {
        for (int64_t y = 0; y < frame->out_height; y++) {
            for (int64_t x = 0; x < frame->out_width; x++, pixel++) {
                const bool first = plan->alone[*pixel] = origins[*pixel] == UNSEEN;
                if (first)
                    origins[*pixel] = lw_window_origin(frame, item, y, x);
            }
        }
    }
    for (int64_t row = 0; row < plan->args.num_outputs; row++)
        if (origins[row] == UNSEEN)
            return lw_fail(call, LW_ERROR_INDEX, "out_pixels lacks %" PRId64 ", but num_outputs is %" PRId64, row,
                           plan->args.num_outputs);
    return LW_OK;
}

/* Keeps the tile at (y, x) if it is worth it. If not, its rows no longer count as alone. */
static void try_tile(conv_plan *plan, int64_t item, int64_t y, int64_t x)
{
    const lw_frame *frame = &plan->frame;
    const int32_t *pixels = plan->args.out_pixels + (item * frame->out_height + y) * frame->out_width + x;
    tile *t = plan->tiles + plan->num_tiles;
    uint32_t wanted = 0;
    int count = 0;
    for (int64_t i = 0; i < lw_min(SIDE, frame->out_height - y); i++) {
        for (int64_t j = 0; j < lw_min(SIDE, frame->out_width - x); j++) {
            const int32_t row = t->rows[count] = pixels[i * frame->out_width + j];
            wanted |= (uint32_t)plan->alone[row] << (i * SIDE + j);
            count += plan->alone[row];
        }
    }
    t->origin = lw_window_origin(frame, item, y, x);
    t->wanted = wanted;
    plan->num_tiles += count >= MIN_TILE_ROWS;
    for (int i = 0; count < MIN_TILE_ROWS && i < count; i++)
        plan->alone[t->rows[i]] = false;
}

static void deal_rows(conv_plan *plan)
{
    const lw_frame *frame = &plan->frame;
    plan->num_tiles = plan->num_others = 0;
    for (int64_t item = 0; plan->args.winograd && item < frame->batch_size; item++)
        for (int64_t y = 0; y < frame->out_height; y += SIDE)
            for (int64_t x = 0; x < frame->out_width; x += SIDE)
                try_tile(plan, item, y, x);
    for (int32_t row = 0; row < plan->args.num_outputs; row++)
        if (!plan->args.winograd || !plan->alone[row])
            plan->others[plan->num_others++] = row;
}

static void finish_rows(const conv_plan *plan, const float *sums, const int32_t *rows, int64_t count)
{
    const lw_palette_conv_args *args = &plan->args;
    plan->multiplier->epilogue(&(lw_epilogue_job){.sums = sums,
                                                  .sums_stride = plan->columns,
                                                  .count = count,
                                                  .channels = args->out_channels,
                                                  .row_of_rank = rows,
                                                  .scale = args->scale,
                                                  .bias = args->bias,
                                                  .residual = args->residual,
                                                  .out = args->out,
                                                  .residual_stride = args->out_channels,
                                                  .out_stride = args->out_channels,
                                                  .relu = args->relu,
                                                  .out_dtype = args->out_dtype,
                                                  .residual_scale = args->residual_scale});
}

static void convolve_rows(const conv_plan *plan, const int32_t *rows, int64_t count, float *sums)
{
    lw_pair pairs[BLOCK_ROWS];
    lw_tap_job job = {.pairs = pairs,
                      .features = plan->features.data,
                      .features_step_bytes = plan->features.stride * lw_dtype_bytes(plan->features.dtype),
                      .depth = lw_depth_words(plan->multiplier, plan->args.in_channels),
                      .sums = sums,
                      .sums_stride = plan->columns};
    memset(sums - plan->columns, 0, (size_t)((1 + count) * plan->columns) * sizeof *sums);
    for (int64_t tap = 0; tap < plan->frame.taps; tap++) {
        const int32_t *inputs = plan->frame.pixels + plan->frame.offsets[tap];
        job.count = 0;
        for (int32_t i = 0; i < count; i++) {
            pairs[job.count] = (lw_pair){inputs[plan->origins[rows[i]]], i};
            job.count += pairs[job.count].input >= 0;
        }
        job.readable = job.count;
        job.weights = plan->weights.taps + tap * lw_tap_words(plan->multiplier, plan->args.in_channels, plan->columns);
        plan->multiplier->convolve(&job);
    }
    finish_rows(plan, sums, rows, count);
}

static void find_window(const conv_plan *plan, const tile *t, const float **window)
{
    const int32_t *line = plan->frame.pixels + t->origin;
    const float *features = plan->args.features;
    for (int y = 0; y < SIDE + 2; y++) {
        for (int x = 0; x < SIDE + 2; x++) {
            const int32_t row = line[y * plan->frame.width + x];
            *window++ = row < 0 ? plan->zeros : features + row * plan->args.in_channels;
        }
    }
}

static void convolve_tiles(const conv_plan *plan, const tile *tiles, int64_t count, float *sums, float *planes)
{
    /* A point's products take the place of the inputs of the point before. */
    const int64_t plane = plane_floats(plan), channels = plan->args.in_channels;
    float *products = planes + plane, *inputs = products + plane;
    const float *window[2 * POINTS];
    find_window(plan, tiles, window + POINTS);
    for (int64_t t = 0; t < count; t++) {
        memcpy(window, window + POINTS, sizeof window / 2);
        find_window(plan, tiles + lw_min(t + 1, count - 1), window + POINTS);
        plan->kernels->winograd_in(inputs + t * plan->depth, plane, window, channels);
    }

    plan->kernels->winograd_multiply(
        &(lw_winograd_job){inputs, products, plane, count, channels, plan->depth, plan->columns,
                           plan->weights.taps + plan->frame.taps * channels * plan->columns});

    for (int64_t t = 0; t < count; t++) {
        const int rows = __builtin_popcount(tiles[t].wanted);
        if (plan->kernels->winograd_out(sums, tiles[t].wanted, products + t * plan->columns, plane, plan->columns))
            finish_rows(plan, sums, tiles[t].rows, rows);
        else
            convolve_rows(plan, tiles[t].rows, rows, sums);
    }
}

/* The fewest blocks that hold `count`, in a multiple of the tasks, so that all end together. */
static int64_t count_blocks(const conv_plan *plan, int64_t count, int64_t most)
{
    return lw_min(count, lw_round_up(lw_ceil_div(count, most), plan->slots));
}

static void run_block(const void *shared, int64_t block, int32_t slot)
{
    const conv_plan *plan = shared;
    float *sums = (float *)lw_scratch_of(plan->sums, slot) + plan->columns;
    const int64_t of_tiles = count_blocks(plan, plan->num_tiles, BLOCK_TILES);
    if (block < of_tiles) {
        const int64_t first = block * plan->num_tiles / of_tiles, end = (block + 1) * plan->num_tiles / of_tiles;
        convolve_tiles(plan, plan->tiles + first, end - first, sums, lw_scratch_of(plan->planes, slot));
    } else {
        const int64_t first = (block - of_tiles) * BLOCK_ROWS;
        convolve_rows(plan, plan->others + first, lw_min(BLOCK_ROWS, plan->num_others - first), sums);
    }
}

lw_status lw_palette_conv_workspace_size(const lw_context *context, const lw_palette_conv_args *args, int64_t *bytes)
{
    lw_call call = {.op = "palette_conv", .context = context};
    conv_plan plan;
    LW_TRY(plan_conv(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_palette_conv(const lw_context *context, const lw_palette_conv_args *user)
{
    lw_call call = {.op = "palette_conv", .context = context};
    conv_plan plan;
    LW_TRY(plan_conv(&call, user, &plan));

    const lw_palette_conv_args *args = &plan.args;
    const int32_t out_bytes = lw_dtype_bytes(args->out_dtype);
    const lw_array arrays[] = {
        {"pixels", args->pixels, 1, plan.frame.in_pixels, 0, sizeof(int32_t), LW_IN},
        {"out_pixels", args->out_pixels, 1, plan.frame.out_pixels, 0, sizeof(int32_t), LW_IN},
        {"features", args->features, args->num_inputs, args->in_channels, 0, lw_dtype_bytes(args->dtype), LW_IN},
        plan.weights.array,
        {"scale", args->scale, 1, args->out_channels, 0, sizeof(float), LW_IN | LW_OPTIONAL},
        {"bias", args->bias, 1, args->out_channels, 0, sizeof(float), LW_IN | LW_OPTIONAL},
        {"residual", args->residual, args->num_outputs, args->out_channels, 0, out_bytes, LW_IN | LW_OPTIONAL},
        {"out", args->out, args->num_outputs, args->out_channels, 0, out_bytes, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_fill_frame(&call, &plan.frame, lw_below("pixels", "num_inputs", args->num_inputs)));
    LW_TRY(lw_check_indices(&call, lw_below("out_pixels", "num_outputs", args->num_outputs),
                            (lw_indices){args->out_pixels, LW_INDEX_INT32}, plan.frame.out_pixels, NULL));
    LW_TRY(find_origins(&call, &plan));
    LW_TRY(lw_check_int8_scale(&call, args->dtype == LW_INT8 ? args->scale : NULL, args->out_channels));

    if (!args->out_channels)
        return LW_OK;
    memset(plan.zeros, 0, (size_t)args->in_channels * sizeof *plan.zeros);
    if (!args->in_channels)
        plan.args.features = plan.zeros; /* C lets nothing be added to NULL */
    lw_fill_weights(&call, &plan.weights);
    lw_stage_rows(&call, plan.multiplier->stage, plan.features, plan.given);
    deal_rows(&plan);
    const int64_t blocks = count_blocks(&plan, plan.num_tiles, BLOCK_TILES) + lw_ceil_div(plan.num_others, BLOCK_ROWS);
    lw_run_tiles(&call, plan.slots, blocks, run_block, &plan);
    return LW_OK;
}
