/* The gradients of the locations and weights belong to one anchor each, so anchors run in parallel. Many anchors sample
 * one pixel, so for the features the samples are first listed pixel by pixel, in order. Each pixel is then summed by
 * one task and written once: no atomics, and no pass to clear the gradient. */
#include "ops/sampling/views.h"

typedef struct backward_plan {
    lw_deformable_aggregation_backward_args args;
    lw_views views;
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
    lw_views *views = &plan->views;
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    views->args = (lw_deformable_aggregation_args){.batch_size = args->batch_size,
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
    LW_TRY(lw_plan_views(call, views));
    /* The other sizes of an empty batch describe no array, so they may not cost memory. */
    if (!args->batch_size)
        return LW_OK;

    plan->slots = lw_slots(call, lw_ceil_div(args->pixels, TILE_PIXELS), args->pixels * args->channels * 8);
    plan->row = lw_take_scratch(call, (int32_t)lw_max(plan->slots, views->sampler.slots), lw_sums_room(args->channels));
    plan->grad_location = lw_take_scratch(call, views->sampler.slots, args->anchors ? lw_mul(views->count, 8) : 0);
    plan->grad_weights = lw_take_scratch(call, views->sampler.slots, args->groups * 4);
    if (args->grad_features) {
        plan->starts = lw_take(call, args->pixels + 1, sizeof *plan->starts);
        plan->visits = lw_take(call, views->corners, sizeof *plan->visits);
    }
    return LW_OK;
}

typedef struct anchor_state {
    const backward_plan *plan;
    int64_t first_view;
    float *grad, *grad_location, *grad_weights;
} anchor_state;

static void differentiate_run(void *shared, const lw_samples *run)
{
    const anchor_state *state = shared;
    const lw_deformable_aggregation_backward_args *args = &state->plan->args;
    const lw_views *views = &state->plan->views;
    for (int64_t i = 0; i < run->count; i++) {
        float grad_xy[2];
        views->sampler.kernels->sample_gradients(state->grad_weights, grad_xy, state->grad, run, i, i + 1,
                                                 views->grouping);
        if (args->grad_weights)
            lw_store_floats(&views->sampler, args->grad_weights, args->weights_dtype, run->index[i] * args->groups,
                            state->grad_weights, args->groups);
        for (int axis = 0; axis < 2; axis++)
            state->grad_location[2 * (run->index[i] / args->levels - state->first_view) + axis] += grad_xy[axis];
    }
}

static void differentiate_anchor(const void *shared, int64_t anchor, int32_t slot)
{
    const backward_plan *plan = shared;
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    const int64_t views = plan->views.count, weights = views * args->levels * args->groups;
    anchor_state state = {plan, anchor * views, lw_scratch_of(plan->row, slot),
                          lw_scratch_of(plan->grad_location, slot), lw_scratch_of(plan->grad_weights, slot)};
    plan->views.sampler.kernels->to_float(state.grad, lw_at(args->grad_out, anchor * args->channels, args->dtype),
                                          args->channels);
    memset(state.grad_location, 0, (size_t)views * 2 * sizeof(float));
    if (args->grad_weights)
        memset(lw_at(args->grad_weights, anchor * weights, args->weights_dtype), 0,
               (size_t)(weights * lw_dtype_bytes(args->weights_dtype)));

    lw_walk_views(&plan->views, anchor, slot, differentiate_run, &state);
    if (args->grad_location)
        lw_store_floats(&plan->views.sampler, args->grad_location, args->location_dtype, 2 * state.first_view,
                        state.grad_location, 2 * views);
}

typedef struct listing {
    int32_t *cursors;
    lw_visit *visits; /* NULL: only count */
    int32_t anchor;
    int64_t first_sample;
} listing;

static void list_run(void *shared, const lw_samples *run)
{
    const listing list = *(const listing *)shared;
    for (int64_t i = 0; i < run->count; i++) {
        for (int k = 0; k < 4; k++) {
            const int32_t pixel = run->pixels[k][i];
            if (pixel < 0)
                continue;
            const int32_t place = list.cursors[pixel]++;
            if (list.visits)
                list.visits[place] =
                    (lw_visit){list.anchor, (int32_t)(run->index[i] - list.first_sample), run->shares[k][i]};
        }
    }
}

static void list_visits(const backward_plan *plan)
{
    const lw_deformable_aggregation_backward_args *args = &plan->args;
    listing list = {lw_open_cursors(plan->starts, args->pixels), NULL, 0, plan->batch * (plan->views.corners / 4)};
    for (int pass = 0; pass < 2; pass++) {
        for (list.anchor = 0; list.anchor < args->anchors; list.anchor++)
            lw_walk_views(&plan->views, plan->batch * args->anchors + list.anchor, 0, list_run, &list);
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
        lw_at(args->weights, plan->batch * (plan->views.corners / 4) * args->groups, args->weights_dtype),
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
            plan->views.sampler.kernels->pixel_gradient(lw_sums_for(&sums, count), &job, plan->visits + first, count);
        }
        plan->views.sampler.kernels->from_float(to, lw_close_sums(&sums), args->channels);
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

lw_status lw_deformable_aggregation_backward(const lw_context *context,
                                             const lw_deformable_aggregation_backward_args *user)
{
    lw_call call = {.op = "deformable_aggregation_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, user, &plan));

    const lw_deformable_aggregation_backward_args *args = &plan.args;
    const int64_t anchors = args->batch_size * args->anchors;
    lw_array arrays[LW_VIEWS_ARRAYS + 4], *own = arrays + LW_VIEWS_ARRAYS;
    lw_views_arrays(&plan.views, arrays);
    own[0] = (lw_array){"grad_out", args->grad_out, anchors, args->channels, 0, lw_dtype_bytes(args->dtype), LW_IN};
    own[1] = lw_gradient_of(arrays[LW_VIEWS_FEATURES], "grad_features", args->grad_features);
    own[2] = lw_gradient_of(arrays[LW_VIEWS_LOCATION], "grad_location", args->grad_location);
    own[3] = lw_gradient_of(arrays[LW_VIEWS_WEIGHTS], "grad_weights", args->grad_weights);
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_start_views(&call, &plan.views));

    if ((args->grad_location || args->grad_weights) && plan.views.count)
        lw_run_tiles(&call, plan.views.sampler.slots, anchors, differentiate_anchor, &plan);
    for (plan.batch = 0; args->grad_features && args->pixels && args->channels && plan.batch < args->batch_size;
         plan.batch++) {
        list_visits(&plan);
        lw_run_tiles(&call, plan.slots, lw_ceil_div(args->pixels, TILE_PIXELS), sum_pixels, &plan);
    }
    return LW_OK;
}
