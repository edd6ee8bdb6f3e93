/* The gradients of the locations and weights belong to one anchor each, so anchors run in parallel. Many anchors sample
 * one pixel, so for the features the samples are first listed pixel by pixel, in order. Each pixel is then summed by
 * one task and written once: no atomics, and no pass to clear the gradient. */
#include "ops/sampling/samples.h"

typedef struct backward_plan {
    lw_deformable_aggregation_backward_args args;
    lw_sampler sampler;
    lw_scratch row, grad_location, grad_weights; /* fp32: a row or its sums, [views, 2] and [groups] */
    int32_t slots;

    /* One batch item at a time. */
    int64_t batch;
    int32_t *starts;  /* [pixels + 1] */
    lw_visit *visits; /* by pixel */
} backward_plan;

enum { TILE_PIXELS = 256 };

static lw_status plan_backward(lw_call *call, const lw_deformable_aggregation_backward_args *user, backward_plan *plan)
{
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    lw_sampler *sampler = &plan->sampler;
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    sampler->args = (lw_deformable_aggregation_args){.batch_size = args->batch_size,
                                                     .pixels = args->pixels,
                                                     .channels = args->channels,
                                                     .anchors = args->anchors,
                                                     .points = args->points,
                                                     .cameras = args->cameras,
                                                     .levels = args->levels,
                                                     .groups = args->groups,
                                                     .features = args->features,
                                                     .spatial_shape = args->spatial_shape,
                                                     .scale_start_index = args->scale_start_index,
                                                     .sampling_location = args->sampling_location,
                                                     .weights = args->weights,
                                                     .workspace = args->workspace,
                                                     .workspace_bytes = args->workspace_bytes,
                                                     .features_stride = args->features_stride,
                                                     .dtype = args->dtype,
                                                     .location_dtype = args->location_dtype,
                                                     .weights_dtype = args->weights_dtype,
                                                     .index_type = args->index_type};
    LW_TRY(lw_plan_sampler(call, sampler));
    /* The other sizes of an empty batch describe no array, so they may not cost memory. */
    if (!args->batch_size)
        return LW_OK;

    plan->slots = lw_slots(call, lw_ceil_div(args->pixels, TILE_PIXELS), args->pixels * args->channels * 8);
    plan->row = lw_take_scratch(call, (int32_t)lw_max(plan->slots, sampler->slots), lw_sums_room(args->channels));
    plan->grad_location = lw_take_scratch(call, sampler->slots, args->anchors ? lw_mul(sampler->views, 8) : 0);
    plan->grad_weights = lw_take_scratch(call, sampler->slots, args->groups * 4);
    if (args->grad_features) {
        plan->starts = lw_take(call, args->pixels + 1, sizeof *plan->starts);
        plan->visits = lw_take(call, sampler->corners, sizeof *plan->visits);
    }
    return LW_OK;
}

static void store_floats(const backward_plan *plan, void *array, lw_dtype dtype, int64_t first, const float *values,
                         int64_t count)
{
    if (dtype == LW_FLOAT32)
        memcpy((float *)array + first, values, (size_t)count * sizeof *values);
    else
        plan->sampler.kernels->from_float(lw_at(array, first, dtype), values, count);
}

typedef struct anchor_state {
    const backward_plan *plan;
    int64_t first_view;
    float *grad, *grad_location, *grad_weights;
} anchor_state;

static void differentiate_run(void *shared, const lw_sample_run *run)
{
    const anchor_state *state = shared;
    const lw_deformable_aggregation_backward_args *args = &state->plan->args;
    for (int64_t i = 0; i < run->count; i++) {
        const lw_sample_origin *origin = &run->origins[i];
        float dots[4];
        state->plan->sampler.kernels->sample_gradient(state->grad_weights, dots, state->grad, &run->samples[i],
                                                      args->groups, args->channels / args->groups);
        if (args->grad_weights)
            store_floats(state->plan, args->grad_weights, args->weights_dtype, origin->index * args->groups,
                         state->grad_weights, args->groups);

        float *grad_xy = state->grad_location + 2 * (origin->index / args->levels - state->first_view);
        grad_xy[0] += origin->width * ((1 - origin->down) * (dots[1] - dots[0]) + origin->down * (dots[3] - dots[2]));
        grad_xy[1] +=
            origin->height * ((1 - origin->right) * (dots[2] - dots[0]) + origin->right * (dots[3] - dots[1]));
    }
}

static void differentiate_anchor(const void *shared, int64_t anchor, int32_t slot)
{
    const backward_plan *plan = shared;
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    const int64_t views = plan->sampler.views, weights = views * args->levels * args->groups;
    anchor_state state = {plan, anchor * views, lw_scratch_of(plan->row, slot),
                          lw_scratch_of(plan->grad_location, slot), lw_scratch_of(plan->grad_weights, slot)};
    plan->sampler.kernels->to_float(state.grad, lw_at(args->grad_out, anchor * args->channels, args->dtype),
                                    args->channels);
    memset(state.grad_location, 0, (size_t)views * 2 * sizeof(float));
    if (args->grad_weights)
        memset(lw_at(args->grad_weights, anchor * weights, args->weights_dtype), 0,
               (size_t)(weights * lw_dtype_bytes(args->weights_dtype)));

    lw_walk_samples(&plan->sampler, anchor, slot, differentiate_run, &state);
    if (args->grad_location)
        store_floats(plan, args->grad_location, args->location_dtype, 2 * state.first_view, state.grad_location,
                     2 * views);
}

typedef struct listing {
    int32_t *cursors;
    lw_visit *visits; /* NULL: only count */
    int32_t anchor;
    int64_t first_sample;
} listing;

static void list_run(void *shared, const lw_sample_run *run)
{
    const listing list = *(const listing *)shared;
    for (int64_t i = 0; i < run->count; i++) {
        for (int k = 0; k < 4; k++) {
            const int32_t pixel = run->origins[i].pixels[k];
            if (pixel < 0)
                continue;
            const int32_t place = list.cursors[pixel]++;
            if (list.visits)
                list.visits[place] = (lw_visit){list.anchor, (int32_t)(run->origins[i].index - list.first_sample),
                                                run->samples[i].shares[k]};
        }
    }
}

static void list_visits(const backward_plan *plan)
{
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    listing list = {lw_open_cursors(plan->starts, args->pixels), NULL, 0, plan->batch * (plan->sampler.corners / 4)};
    for (int pass = 0; pass < 2; pass++) {
        for (list.anchor = 0; list.anchor < args->anchors; list.anchor++)
            lw_walk_samples(&plan->sampler, plan->batch * args->anchors + list.anchor, 0, list_run, &list);
        if (!list.visits)
            lw_sizes_to_starts(list.cursors, args->pixels);
        list.visits = plan->visits;
    }
}

static void sum_pixels(const void *shared, int64_t tile, int32_t slot)
{
    const backward_plan *plan = shared;
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    const lw_pixel_job job = {
        lw_at(args->grad_out, plan->batch * args->anchors * args->channels, args->dtype),
        lw_at(args->weights, plan->batch * (plan->sampler.corners / 4) * args->groups, args->weights_dtype),
        args->groups,
        args->channels / args->groups,
        args->weights_dtype == LW_FLOAT32,
    };
    const int32_t *starts = plan->starts;
    const int64_t end = lw_min((tile + 1) * TILE_PIXELS, args->pixels);
    for (int64_t pixel = tile * TILE_PIXELS, next; pixel < end; pixel = next) {
        void *to = lw_at(args->grad_features, (plan->batch * args->pixels + pixel) * args->channels, args->dtype);
        for (next = pixel; next < end && starts[next] == starts[next + 1];)
            next++;
        if (next > pixel) {
            memset(to, 0, (size_t)((next - pixel) * args->channels * lw_dtype_bytes(args->dtype)));
            continue;
        }
        lw_sums sums = lw_open_sums(lw_scratch_of(plan->row, slot), args->channels, starts[pixel + 1] - starts[pixel]);
        for (int64_t first = starts[pixel]; first < starts[pixel + 1]; first += sums.piece_terms) {
            const int64_t count = lw_min(sums.piece_terms, starts[pixel + 1] - first);
            plan->sampler.kernels->pixel_gradient(lw_sums_for(&sums, count), &job, plan->visits + first, count);
        }
        plan->sampler.kernels->from_float(to, lw_close_sums(&sums), args->channels);
        next++;
    }
}

lw_status lw_deformable_aggregation_backward_workspace_size(const lw_context *context,
                                                            const lw_deformable_aggregation_backward_args *args,
                                                            int64_t *bytes)
{
    lw_call call = {.op = "deformable_aggregation_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

/* The gradient of one of the sampler's arrays. */
static lw_array gradient_of(lw_array input, const char *name, const void *data)
{
    return (lw_array){name, data, input.rows, input.cols, 0, input.element_bytes, LW_OUT | LW_OPTIONAL};
}

lw_status lw_deformable_aggregation_backward(const lw_context *context,
                                             const lw_deformable_aggregation_backward_args *user)
{
    lw_call call = {.op = "deformable_aggregation_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, user, &plan));

    const lw_deformable_aggregation_backward_args *args = &plan.args;
    const int64_t anchors = args->batch_size * args->anchors;
    lw_array arrays[LW_SAMPLER_ARRAYS + 4], *own = arrays + LW_SAMPLER_ARRAYS;
    lw_sampler_arrays(&plan.sampler, arrays);
    own[0] = (lw_array){"grad_out", args->grad_out, anchors, args->channels, 0, lw_dtype_bytes(args->dtype), LW_IN};
    own[1] = gradient_of(arrays[LW_SAMPLER_FEATURES], "grad_features", args->grad_features);
    own[2] = gradient_of(arrays[LW_SAMPLER_LOCATION], "grad_location", args->grad_location);
    own[3] = gradient_of(arrays[LW_SAMPLER_WEIGHTS], "grad_weights", args->grad_weights);
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_start_sampler(&call, &plan.sampler));

    if ((args->grad_location || args->grad_weights) && plan.sampler.views)
        lw_run_tiles(&call, plan.sampler.slots, anchors, differentiate_anchor, &plan);
    for (plan.batch = 0; args->grad_features && args->pixels && args->channels && plan.batch < args->batch_size;
         plan.batch++) {
        list_visits(&plan);
        lw_run_tiles(&call, plan.slots, lw_ceil_div(args->pixels, TILE_PIXELS), sum_pixels, &plan);
    }
    return LW_OK;
}
