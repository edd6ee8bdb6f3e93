#include "ops/sampling/views.h"

typedef struct aggregation_plan {
    lw_views views;
    lw_scratch sums;
} aggregation_plan;

static lw_status plan_aggregation(lw_call *call, const lw_deformable_aggregation_args *user, aggregation_plan *plan)
{
    lw_views *views = &plan->views;
    LW_TRY(lw_read_args(call, user, &views->args, sizeof views->args));
    LW_TRY(lw_plan_views(call, views));
    plan->sums = lw_take_scratch(call, views->sampler.slots, lw_sums_room(views->args.channels));
    return LW_OK;
}

typedef struct anchor_sums {
    const lw_views *views;
    lw_sums sums;
} anchor_sums;

static void add_run(void *state, const lw_samples *run)
{
    anchor_sums *anchor = state;
    anchor->views->sampler.kernels->blend(lw_sums_for(&anchor->sums, run->count), run, 0, run->count,
                                          anchor->views->grouping);
}

static void aggregate_anchor(const void *shared, int64_t anchor, int32_t slot)
{
    const aggregation_plan *plan = shared;
    const lw_deformable_aggregation_args *args = &plan->views.args;
    const int64_t samples = plan->views.count * args->levels;
    anchor_sums state = {&plan->views, lw_open_sums(lw_scratch_of(plan->sums, slot), args->channels, samples)};
    lw_walk_views(&plan->views, anchor, slot, add_run, &state);
    plan->views.sampler.kernels->from_float(lw_at(args->out, anchor * args->channels, args->dtype),
                                            lw_close_sums(&state.sums), args->channels);
}

lw_status lw_deformable_aggregation_workspace_size(const lw_context *context,
                                                   const lw_deformable_aggregation_args *args, int64_t *bytes)
{
    lw_call call = {.op = "deformable_aggregation", .context = context};
    aggregation_plan plan;
    LW_TRY(plan_aggregation(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_deformable_aggregation(const lw_context *context, const lw_deformable_aggregation_args *user)
{
    lw_call call = {.op = "deformable_aggregation", .context = context};
    aggregation_plan plan;
    LW_TRY(plan_aggregation(&call, user, &plan));

    const lw_deformable_aggregation_args *args = &plan.views.args;
    const int64_t anchors = args->batch_size * args->anchors;
    lw_array arrays[] = {
        [LW_VIEWS_ARRAYS] = {"out", args->out, anchors, args->channels, 0, lw_dtype_bytes(args->dtype), LW_OUT},
    };
    lw_views_arrays(&plan.views, arrays);
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_start_views(&call, &plan.views));

    if (args->channels)
        lw_run_tiles(&call, plan.views.sampler.slots, anchors, aggregate_anchor, &plan);
    return LW_OK;
}
