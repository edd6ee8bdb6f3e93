#include "ops/sampling/heads.h"

typedef struct task {
    const lw_heads *plan;
    void *room;
    lw_sums sums; /* of the row that is open */
} task;

static void blend_run(void *state, const lw_samples *run)
{
    task *t = state;
    const lw_deformable_attention_args *args = &t->plan->args;
    const lw_sampler *sampler = &t->plan->sampler;
    for (lw_segment s = {0}; s.end < run->count;) {
        s = lw_segment_at(t->plan, run, s.end);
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
    const lw_heads *plan = shared;
    task t = {plan, .room = lw_scratch_of(plan->sums, slot)};
    lw_walk_head(plan, tile, slot, blend_run, &t);
}

static lw_status plan_forward(lw_call *call, const lw_deformable_attention_args *user, lw_heads *plan)
{
    *plan = (lw_heads){0};
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    return lw_plan_heads(call, plan, false);
}

lw_status lw_deformable_attention_workspace_size(const lw_context *context, const lw_deformable_attention_args *args,
                                                 int64_t *bytes)
{
    lw_call call = {.op = "deformable_attention", .context = context};
    lw_heads plan;
    LW_TRY(plan_forward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_deformable_attention(const lw_context *context, const lw_deformable_attention_args *args)
{
    lw_call call = {.op = "deformable_attention", .context = context};
    lw_heads plan;
    LW_TRY(plan_forward(&call, args, &plan));
    LW_TRY(lw_check_heads(&call, &plan, false));
    if (plan.rows && plan.row_samples && plan.args.channels)
        lw_run_tiles(&call, plan.sampler.slots, plan.args.batch_size * plan.args.heads * plan.parts, blend_tile, &plan);
    else
        lw_clear(plan.args.out, plan.rows * plan.args.channels, plan.args.dtype);
    return LW_OK;
}
