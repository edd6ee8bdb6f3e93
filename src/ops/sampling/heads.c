#include "ops/sampling/heads.h"

enum { TILE_ROWS = 64, LOOKAHEAD_ROWS = 4, LOOKAHEAD_PIXELS = 16 };

lw_status lw_plan_heads(lw_call *call, lw_heads *plan, bool backward)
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

lw_status lw_check_heads(const lw_call *call, const lw_heads *plan, bool backward)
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
static const void *head_pixels(const lw_heads *plan, int64_t head, int32_t slot)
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

void lw_walk_head(const lw_heads *plan, int64_t tile, int32_t slot, lw_samples_fn *take, void *state)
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
