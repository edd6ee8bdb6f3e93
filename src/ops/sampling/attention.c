/* A row here is one head of one query. Each samples that head's channels alone, so in the backward pass one task has a
 * head of a batch item to itself, and adds to its gradient in order with no atomics. */
#include "lanewise/attention.h"

#include "ops/sampling/sampler.h"

enum { TILE_ROWS = 64 };

/* In the backward pass, `args.out` is its gradient. */
typedef struct attention_plan {
    lw_deformable_attention_args args;
    void *grad_value, *grad_locations, *grad_weights;
    lw_sampler sampler;
    int64_t rows, row_samples;
    lw_scratch sums;         /* a row's; in the backward pass its gradient as fp32 */
    lw_scratch pixel_sums;   /* [2, 1 + pixels, channels]: the current piece, and the earlier ones */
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
    const int64_t tiles = backward ? args->batch_size * args->heads : lw_ceil_div(plan->rows, TILE_ROWS);
    const int32_t slots =
        lw_slots(call, tiles, lw_mul(lw_mul(plan->rows, plan->row_samples), 16 * (args->channels + 4)));
    plan->sampler = (lw_sampler){args->pixels,
                                 args->channels,
                                 args->levels,
                                 {args->spatial_shapes, args->index_type},
                                 {args->level_start_index, args->index_type},
                                 args->heads * args->channels,
                                 args->dtype,
                                 args->location_dtype,
                                 args->weights_dtype,
                                 .slots = slots};
    LW_TRY(lw_plan_sampler(call, &plan->sampler));
    plan->sums = lw_take_scratch(call, slots, lw_sums_room(args->channels));
    const int64_t pixels = plan->grad_value && tiles && args->channels ? 1 + args->pixels : 0;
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

/* Hands over the samples of every `step`-th row from `row` to `end`. A run goes on from one row into the next. */
static void walk_rows(const attention_plan *plan, int64_t row, int64_t step, int64_t end, int32_t slot,
                      lw_samples_fn *take, void *state)
{
    const lw_deformable_attention_args *args = &plan->args;
    lw_samples *run = lw_scratch_of(plan->sampler.runs, slot);
    float locations[2 * LW_SAMPLE_RUN], weights[LW_SAMPLE_RUN];
    for (run->count = 0; row < end; row += step) {
        const int64_t batch = row / (args->queries * args->heads);
        const void *value =
            lw_at(args->value, (batch * args->pixels * args->heads + row % args->heads) * args->channels, args->dtype);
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
    walk_rows(plan, tile * TILE_ROWS, 1, lw_min((tile + 1) * TILE_ROWS, plan->rows), slot, blend_run, &t);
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
    if (plan.row_samples && plan.args.channels)
        lw_run_tiles(&call, plan.sampler.slots, lw_ceil_div(plan.rows, TILE_ROWS), blend_tile, &plan);
    else
        clear(plan.args.out, plan.rows * plan.args.channels, plan.args.dtype);
    return LW_OK;
}

/* A pixel's sum is long where many queries look at it, so each so many visits are set aside as a piece. */
enum { PIECE_VISITS = LW_MIN_PIECE };

static void count_visits(const task *t, const lw_samples *run, int64_t i)
{
    const int64_t channels = t->plan->args.channels;
    for (int k = 0; k < 4; k++) {
        const int64_t pixel = run->pixels[k][i];
        if (++t->pixel_visits[pixel] % PIECE_VISITS)
            continue;
        float *piece = t->pixel_sums + pixel * channels, *earlier = piece + (1 + t->plan->args.pixels) * channels;
        lw_end_piece(piece, earlier, t->pixel_visits[pixel] > PIECE_VISITS, channels);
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
        float weights[LW_SAMPLE_RUN], locations[LW_SAMPLE_RUN][2];
        for (int64_t i = s.first; i < s.end; i++) {
            if (plan->grad_locations || plan->grad_weights)
                sampler->kernels->sample_gradient(&weights[i], locations[i], grad, run, i,
                                                  (lw_grouping){1, args->channels});
            if (run->weights[i] == (uintptr_t)sampler->zeros)
                weights[i] = locations[i][0] = locations[i][1] = 0;
            if (plan->grad_value) {
                sampler->kernels->spread(t->pixel_sums, grad, run, i, args->channels);
                count_visits(t, run, i);
            }
        }
        const int64_t index = run->index[s.first], count = s.end - s.first;
        if (plan->grad_weights)
            lw_store_floats(sampler, plan->grad_weights, args->weights_dtype, index, &weights[s.first], count);
        if (plan->grad_locations)
            lw_store_floats(sampler, plan->grad_locations, args->location_dtype, 2 * index, locations[s.first],
                            2 * count);
    }
}

static void differentiate_head(const void *shared, int64_t tile, int32_t slot)
{
    const attention_plan *plan = shared;
    const lw_deformable_attention_args *args = &plan->args;
    const int64_t batch = tile / args->heads, head = tile % args->heads, channels = args->channels;
    const int64_t pixels = 1 + args->pixels, rows = args->queries * args->heads;
    task t = {plan, .room = lw_scratch_of(plan->sums, slot)};
    if (plan->grad_value) {
        t.pixel_sums =
            (float *)memset(lw_scratch_of(plan->pixel_sums, slot), 0, (size_t)(pixels * channels) * sizeof(float)) +
            channels;
        t.pixel_visits =
            (uint32_t *)memset(lw_scratch_of(plan->pixel_visits, slot), 0, (size_t)pixels * sizeof(uint32_t)) + 1;
    }
    walk_rows(plan, batch * rows + head, args->heads, (batch + 1) * rows, slot, differentiate_run, &t);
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
