/* A row here is one head of one query, and samples that head's channels alone. So a task takes one head of a batch
 * item, whose pixels then stay in the cache. In the backward pass it has that head to itself, and adds to its gradient
 * in order with no atomics. */
#include "lanewise/attention.h"

#include "ops/sampling/sampler.h"

enum { TILE_ROWS = 64, LOOKAHEAD_ROWS = 4, LOOKAHEAD_PIXELS = 16 };

/* In the backward pass, `args.out` is its gradient. */
typedef struct attention_plan {
    lw_deformable_attention_args args;
    void *grad_value, *grad_locations, *grad_weights;
    lw_sampler sampler;
    int64_t rows, row_samples;
    int64_t parts;         /* of each head's queries, which are a task each */
    bool packs;            /* the head's pixels first: strewn among the other heads', they use few of a cache's sets */
    lw_scratch packed;     /* [pixels, channels] */
    lw_scratch sums;       /* a row's; in the backward pass its gradient as fp32 */
    lw_scratch pixel_sums; /* [2, 1 + pixels, channels]: the current piece, and the earlier ones */
    lw_scratch pixel_visits; /* [1 + pixels] */
} attention_plan;

static lw_status plan_attention(lw_call *call, attention_plan *plan, bool backward)
{
    const lw_deformable_attention_args *args = &plan->args;
    LW_TRY(LW_CHECK_COUNT(call, args, batch_size, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, pixels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, heads, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, queries, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, levels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, points, LW_MAX_ROWS));
    plan->rows = lw_mul(args->batch_size * args->queries, args->heads);
    plan->row_samples = args->levels * args->points;
    LW_TRY(lw_check_range(call, "heads * channels", args->heads * args->channels, 0, LW_MAX_CHANNELS));
    LW_TRY(lw_check_range(call, "4 * queries * levels * points", lw_mul(4 * args->queries, plan->row_samples), 0,
                          LW_MAX_ROWS));

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    const int64_t heads = args->batch_size * args->heads, head_samples = args->queries * plan->row_samples;
    const int32_t slots = lw_slots(call, backward ? heads : lw_ceil_div(plan->rows, TILE_ROWS),
                                   lw_mul(lw_mul(heads, head_samples), 16 * (args->channels + 4)));
    plan->parts = backward ? 1 : lw_ceil_div(2 * slots - 1, lw_max(heads, 1));
    plan->packs = args->heads > 1 && args->pixels <= head_samples / plan->parts;
    plan->sampler = (lw_sampler){args->pixels,
                                 args->channels,
                                 args->levels,
                                 {args->spatial_shapes, args->index_type},
                                 {args->level_start_index, args->index_type},
                                 (plan->packs ? 1 : args->heads) * args->channels,
                                 args->dtype,
                                 args->location_dtype,
                                 args->weights_dtype,
                                 .slots = slots};
    LW_TRY(lw_plan_sampler(call, &plan->sampler));
    plan->sums = lw_take_scratch(call, slots, lw_sums_room(args->channels));
    plan->packed =
        lw_take_scratch(call, slots, lw_min(args->pixels, head_samples) * args->channels * lw_dtype_bytes(args->dtype));
    const int64_t pixels = plan->grad_value && heads && args->channels ? 1 + args->pixels : 0;
    plan->pixel_sums = lw_take_scratch(call, slots, pixels * lw_sums_room(args->channels));
    plan->pixel_visits = lw_take_scratch(call, slots, pixels * (int64_t)sizeof(int32_t));
    return LW_OK;
}

static lw_status check_attention(const lw_call *call, const attention_plan *plan, bool backward)
{
    const lw_deformable_attention_args *args = &plan->args;
    const int32_t bytes = lw_dtype_bytes(args->dtype), index_bytes = lw_index_bytes(args->index_type);
    const int64_t samples = lw_mul(plan->rows, plan->row_samples), width = args->heads * args->channels;
    const lw_array value = {"value", args->value, args->batch_size * args->pixels, width, 0, bytes, LW_IN};
    const lw_array locations = {
        "sampling_locations", args->sampling_locations, samples, 2, 0, lw_dtype_bytes(args->location_dtype), LW_IN};
    const lw_array weights = {
        "attention_weights", args->attention_weights, samples, 1, 0, lw_dtype_bytes(args->weights_dtype), LW_IN};
    const lw_array arrays[] = {
        value,
        {"spatial_shapes", args->spatial_shapes, args->levels, 2, 0, index_bytes, LW_IN},
        {"level_start_index", args->level_start_index, args->levels, 1, 0, index_bytes, LW_IN},
        locations,
        weights,
        {backward ? "grad_out" : "out", args->out, args->batch_size * args->queries, width, 0, bytes,
         backward ? LW_IN : LW_OUT},
        lw_gradient_of(value, "grad_value", plan->grad_value),
        lw_gradient_of(locations, "grad_locations", plan->grad_locations),
        lw_gradient_of(weights, "grad_weights", plan->grad_weights),
    };
    LW_TRY(lw_check_arrays(call, arrays, LW_COUNT(arrays)));
    return lw_start_sampler(call, &plan->sampler, "spatial_shapes", "level_start_index", 0);
}

/* A head's rows lie too far apart for the hardware to foresee. */
static void prefetch_row(const void *array, int64_t row, int64_t step, int64_t bytes)
{
    for (int64_t line = 0; line < lw_min(bytes, 8 * LW_CACHE_LINE); line += LW_CACHE_LINE)
        lw_prefetch(array, (uint64_t)row * (uint64_t)step + (uint64_t)line);
}

/* Pixel 0 of one head, counted across the batch. */
static const void *head_pixels(const attention_plan *plan, int64_t head, int32_t slot)
{
    const lw_deformable_attention_args *args = &plan->args;
    const int64_t bytes = args->channels * lw_dtype_bytes(args->dtype), step = args->heads * bytes;
    const char *value =
        lw_at(args->value, (head / args->heads * args->pixels * args->heads + head % args->heads) * args->channels,
              args->dtype);
    if (!plan->packs)
        return value;
    char *packed = lw_scratch_of(plan->packed, slot);
    for (int64_t pixel = 0; pixel < args->pixels; pixel++) {
        prefetch_row(value, pixel + LOOKAHEAD_PIXELS, step, bytes);
        memcpy(packed + pixel * bytes, value + pixel * step, (size_t)bytes);
    }
    return packed;
}

/* Hands over a task's samples. A run goes on from one row into the next. */
static void walk_rows(const attention_plan *plan, int64_t tile, int32_t slot, lw_samples_fn *take, void *state)
{
    const lw_deformable_attention_args *args = &plan->args;
    const int64_t head = tile / plan->parts, part = tile % plan->parts;
    const int64_t weights_bytes = plan->row_samples * lw_dtype_bytes(args->weights_dtype);
    const int64_t locations_bytes = 2 * plan->row_samples * lw_dtype_bytes(args->location_dtype);
    const int64_t out_bytes = args->channels * lw_dtype_bytes(args->dtype);
    const void *value = head_pixels(plan, head, slot);
    lw_samples *run = lw_scratch_of(plan->sampler.runs, slot);
    float locations[2 * LW_SAMPLE_RUN], weights[LW_SAMPLE_RUN];
    run->count = 0;
    for (int64_t query = args->queries * part / plan->parts; query < args->queries * (part + 1) / plan->parts;
         query++) {
        const int64_t row = (head / args->heads * args->queries + query) * args->heads + head % args->heads;
        prefetch_row(args->sampling_locations, row + LOOKAHEAD_ROWS * args->heads, locations_bytes, locations_bytes);
        prefetch_row(args->attention_weights, row + LOOKAHEAD_ROWS * args->heads, weights_bytes, weights_bytes);
        prefetch_row(args->out, row + LOOKAHEAD_ROWS * args->heads, out_bytes, out_bytes);
        for (int64_t level = 0, index = row * plan->row_samples; level < args->levels; level++) {
            const lw_map map = lw_map_at(&plan->sampler, level);
            for (const int64_t last = index + args->points; index < last;) {
                const int64_t count = lw_min(last - index, LW_SAMPLE_RUN - run->count);
                const float *xy = lw_load_floats(&plan->sampler, args->sampling_locations, args->location_dtype,
                                                 2 * index, 2 * count, locations);
                const float *weight = lw_load_floats(&plan->sampler, args->attention_weights, args->weights_dtype,
                                                     index, count, weights + run->count);
                for (int64_t i = 0; i < count; i++)
                    lw_add_sample(run, index++, xy + 2 * i, map, value, weight + i);
                if (run->count == LW_SAMPLE_RUN)
                    lw_hand_over(&plan->sampler, run, take, state);
            }
        }
        /* Pieces end where runs do. If a long row began inside a run, they would depend on where the task began. */
        if (plan->row_samples > LW_MIN_PIECE)
            lw_hand_over(&plan->sampler, run, take, state);
    }
    lw_hand_over(&plan->sampler, run, take, state);
}

/* The samples of a run, from `first` to `end`, that belong to one row. */
typedef struct segment {
    int64_t row, first, end;
    bool opens, closes; /* the row */
} segment;

static segment segment_at(const attention_plan *plan, const lw_samples *run, int64_t first)
{
    const int64_t done = run->index[first] % plan->row_samples, end = first + plan->row_samples - done;
    return (segment){run->index[first] / plan->row_samples, first, lw_min(end, run->count), !done, end <= run->count};
}

typedef struct task {
    const attention_plan *plan;
    void *room;
    lw_sums sums;
    float *pixel_sums;      /* from pixel -1, which takes what falls off the map */
    uint32_t *pixel_visits; /* likewise */
} task;

static void blend_run(void *state, const lw_samples *run)
{
    task *t = state;
    const lw_deformable_attention_args *args = &t->plan->args;
    const lw_sampler *sampler = &t->plan->sampler;
    for (segment s = {0}; s.end < run->count;) {
        s = segment_at(t->plan, run, s.end);
        if (s.opens)
            t->sums = lw_open_sums(t->room, args->channels, t->plan->row_samples);
        sampler->kernels->blend(lw_sums_for(&t->sums, s.end - s.first), run, s.first, s.end,
                                (lw_grouping){1, args->channels});
        if (s.closes)
            lw_store_floats(sampler, args->out, args->dtype, s.row * args->channels, lw_close_sums(&t->sums),
                            args->channels);
    }
}

static void blend_tile(const void *shared, int64_t tile, int32_t slot)
{
    const attention_plan *plan = shared;
    task t = {plan, .room = lw_scratch_of(plan->sums, slot)};
    walk_rows(plan, tile, slot, blend_run, &t);
}

static lw_status plan_forward(lw_call *call, const lw_deformable_attention_args *user, attention_plan *plan)
{
    *plan = (attention_plan){0};
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    return plan_attention(call, plan, false);
}

lw_status lw_deformable_attention_workspace_size(const lw_context *context, const lw_deformable_attention_args *args,
                                                 int64_t *bytes)
{
    lw_call call = {.op = "deformable_attention", .context = context};
    attention_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

static void clear(void *array, int64_t count, lw_dtype dtype)
{
    if (array && count)
        memset(array, 0, (size_t)(count * lw_dtype_bytes(dtype)));
}

lw_status lw_deformable_attention(const lw_context *context, const lw_deformable_attention_args *args)
{
    lw_call call = {.op = "deformable_attention", .context = context};
    attention_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    LW_TRY(check_attention(&call, &plan, false));
    if (plan.rows && plan.row_samples && plan.args.channels)
        lw_run_tiles(&call, plan.sampler.slots, plan.args.batch_size * plan.args.heads * plan.parts, blend_tile, &plan);
    else
        clear(plan.args.out, plan.rows * plan.args.channels, plan.args.dtype);
    return LW_OK;
}

/* A pixel's sum is long where many queries look at it, so each so many visits are set aside as a piece. */
enum { PIECE_VISITS = LW_MIN_PIECE };

static void count_visits(const task *t, const lw_samples *run)
{
    const int64_t channels = t->plan->args.channels, count = run->count;
    uint32_t *visits = t->pixel_visits;
    for (int k = 0; k < 4; k++)
        for (int64_t i = 0; i < count; i++) {
            const int64_t pixel = run->pixels[k][i];
            if (++visits[pixel] % PIECE_VISITS)
                continue;
            float *piece = t->pixel_sums + pixel * channels, *earlier = piece + (1 + t->plan->args.pixels) * channels;
            lw_end_piece(piece, earlier, visits[pixel] > PIECE_VISITS, channels);
        }
}

static void differentiate_run(void *state, const lw_samples *run)
{
    const task *t = state;
    const attention_plan *plan = t->plan;
    const lw_deformable_attention_args *args = &plan->args;
    const lw_sampler *sampler = &plan->sampler;
    for (segment s = {0}; s.end < run->count;) {
        s = segment_at(plan, run, s.end);
        const float *grad =
            lw_load_floats(sampler, args->out, args->dtype, s.row * args->channels, args->channels, t->room);
        float weights[LW_SAMPLE_RUN], locations[2 * LW_SAMPLE_RUN];
        if (plan->grad_value)
            sampler->kernels->spread(t->pixel_sums, grad, run, s.first, s.end, args->channels);
        if (plan->grad_locations || plan->grad_weights)
            sampler->kernels->sample_gradients(weights, locations, grad, run, s.first, s.end,
                                               (lw_grouping){1, args->channels});
        const int64_t index = run->index[s.first], count = s.end - s.first;
        for (int64_t i = 0; i < count; i++)
            if (run->weights[s.first + i] == (uintptr_t)sampler->zeros)
                weights[i] = locations[2 * i] = locations[2 * i + 1] = 0;
        if (plan->grad_weights)
            lw_store_floats(sampler, plan->grad_weights, args->weights_dtype, index, weights, count);
        if (plan->grad_locations)
            lw_store_floats(sampler, plan->grad_locations, args->location_dtype, 2 * index, locations, 2 * count);
    }
    if (plan->grad_value)
        count_visits(t, run);
}

static void differentiate_head(const void *shared, int64_t tile, int32_t slot)
{
    const attention_plan *plan = shared;
    const lw_deformable_attention_args *args = &plan->args;
    const int64_t batch = tile / args->heads, head = tile % args->heads, channels = args->channels;
    const int64_t pixels = 1 + args->pixels;
    task t = {plan, .room = lw_scratch_of(plan->sums, slot)};
    if (plan->grad_value) {
        t.pixel_sums =
            (float *)memset(lw_scratch_of(plan->pixel_sums, slot), 0, (size_t)(pixels * channels) * sizeof(float)) +
            channels;
        t.pixel_visits =
            (uint32_t *)memset(lw_scratch_of(plan->pixel_visits, slot), 0, (size_t)pixels * sizeof(uint32_t)) + 1;
    }
    walk_rows(plan, tile, slot, differentiate_run, &t);
    for (int64_t pixel = 0; plan->grad_value && pixel < args->pixels; pixel++) {
        float *piece = t.pixel_sums + pixel * channels, *earlier = piece + pixels * channels;
        const bool is_long = t.pixel_visits[pixel] >= PIECE_VISITS;
        if (is_long)
            lw_end_piece(piece, earlier, true, channels);
        lw_store_floats(&plan->sampler, plan->grad_value, args->dtype,
                        ((batch * args->pixels + pixel) * args->heads + head) * channels, is_long ? earlier : piece,
                        channels);
    }
}

_Static_assert(offsetof(lw_deformable_attention_backward_args, grad_value) == sizeof(lw_deformable_attention_args),
               "the backward call's struct begins as the forward call's");

static lw_status plan_backward(lw_call *call, const lw_deformable_attention_backward_args *user, attention_plan *plan)
{
    lw_deformable_attention_backward_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    *plan = (attention_plan){
        .grad_value = args.grad_value, .grad_locations = args.grad_locations, .grad_weights = args.grad_weights};
    memcpy(&plan->args, &args, sizeof plan->args);
    return plan_attention(call, plan, true);
}

lw_status lw_deformable_attention_backward_workspace_size(const lw_context *context,
                                                          const lw_deformable_attention_backward_args *args,
                                                          int64_t *bytes)
{
    lw_call call = {.op = "deformable_attention_backward", .context = context};
    attention_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_deformable_attention_backward(const lw_context *context, const lw_deformable_attention_backward_args *user)
{
    lw_call call = {.op = "deformable_attention_backward", .context = context};
    attention_plan plan;
    LW_TRY(plan_backward(&call, user, &plan));
    LW_TRY(check_attention(&call, &plan, true));

    const lw_deformable_attention_args *args = &plan.args;
    const int64_t samples = plan.rows * plan.row_samples;
    if (samples && args->channels) {
        lw_run_tiles(&call, plan.sampler.slots, args->batch_size * args->heads, differentiate_head, &plan);
    } else {
        clear(plan.grad_value, args->batch_size * args->pixels * (args->heads * args->channels), args->dtype);
        clear(plan.grad_locations, 2 * samples, args->location_dtype);
        clear(plan.grad_weights, samples, args->weights_dtype);
    }
    return LW_OK;
}
