/* Scatter by an index: the rows are grouped, and then reduced as any other groups are. */
#include "ops/rows/reduce.h"

/* In the backward pass, the two arrays of values are their gradients. */
typedef struct scatter_plan {
    lw_scatter_args args;
    int32_t *index, *starts, *members;
} scatter_plan;

static lw_status plan_scatter(lw_call *call, const void *user, scatter_plan *plan)
{
    lw_scatter_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_rows, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_targets, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_choice(call, "reduce", args->reduce, LW_REDUCE_MIN, "LW_REDUCE_MAX, _SUM, _MEAN or _MIN"));
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->src_stride, args->channels);
    lw_default_stride(&args->out_stride, args->channels);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->index = lw_take_narrow(call, args->index_type, args->num_rows);
    plan->starts = lw_take(call, 1 + args->num_targets, sizeof(int32_t));
    plan->members = lw_take(call, args->num_rows, sizeof(int32_t));
    return LW_OK;
}

static lw_status workspace_size(lw_call call, const void *user, int64_t *bytes)
{
    scatter_plan plan;
    LW_TRY(plan_scatter(&call, user, &plan));
    return lw_workspace_size(&call, bytes);
}

static lw_status scatter(lw_call call, const void *user, bool backward)
{
    scatter_plan plan;
    LW_TRY(plan_scatter(&call, user, &plan));

    const lw_scatter_args *args = &plan.args;
    const bool picks = args->reduce == LW_REDUCE_MAX || args->reduce == LW_REDUCE_MIN;
    if (args->arg && !picks)
        return lw_fail(&call, LW_ERROR_ARGUMENT, "arg is given, but reduce is neither max nor min");
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    const lw_array arrays[] = {
        {backward ? "grad_src" : "src", args->src, args->num_rows, args->channels, args->src_stride, bytes,
         backward ? LW_OUT : LW_IN},
        {"index", args->index, 1, args->num_rows, 0, lw_index_bytes(args->index_type), LW_IN},
        {backward ? "grad_out" : "out", args->out, args->num_targets, args->channels, args->out_stride, bytes,
         backward ? LW_IN : LW_OUT},
        {"arg", args->arg, picks ? args->num_targets : 0, args->channels, 0, sizeof(int32_t),
         backward ? LW_IN : LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    const lw_indices index = {args->index, args->index_type};
    LW_TRY(lw_check_indices(&call, lw_below("index", "num_targets", args->num_targets), index, args->num_rows, NULL));

    const lw_reduce_job job = {.groups = lw_group_rows(lw_narrow(index, args->num_rows, plan.index), args->num_rows,
                                                       args->num_targets, plan.starts, plan.members),
                               .rows = args->src,
                               .reduced = args->out,
                               .rows_stride = args->src_stride,
                               .reduced_stride = args->out_stride,
                               .channels = args->channels,
                               .args = args->arg,
                               .reduce = args->reduce};
    const lw_rows_kernels *kernels = LW_PICK(lw_rows_table, &call, args->dtype);
    lw_run_reduce(&call, backward ? kernels->spread : kernels->reduce, &job);
    return LW_OK;
}

_Static_assert(sizeof(lw_scatter_args) == sizeof(lw_scatter_backward_args), "the two structs match member for member");

lw_status lw_scatter_workspace_size(const lw_context *context, const lw_scatter_args *args, int64_t *bytes)
{
    return workspace_size((lw_call){.op = "scatter", .context = context}, args, bytes);
}

lw_status lw_scatter(const lw_context *context, const lw_scatter_args *args)
{
    return scatter((lw_call){.op = "scatter", .context = context}, args, false);
}

lw_status lw_scatter_backward_workspace_size(const lw_context *context, const lw_scatter_backward_args *args,
                                             int64_t *bytes)
{
    return workspace_size((lw_call){.op = "scatter_backward", .context = context}, args, bytes);
}

lw_status lw_scatter_backward(const lw_context *context, const lw_scatter_backward_args *args)
{
    return scatter((lw_call){.op = "scatter_backward", .context = context}, args, true);
}
