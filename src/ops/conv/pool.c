/* Max pooling is the scatter's reduction, with each window as a group. The backward pass runs it again for the mask,
 * and then each input collects the gradients of the windows that it won. */
#include "lanewise/pool.h"
#include "ops/conv/map.h"

typedef struct pool_plan {
    lw_map map;
    lw_reduce_job windows;
    int32_t *starts, *inputs;
} pool_plan;

/* `forward` has the members that both passes share. */
static lw_status plan_windows(lw_call *call, lw_sparse_max_pool_args *forward, pool_plan *plan)
{
    LW_TRY(LW_CHECK_COUNT(call, forward, channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_float_dtype(call, forward->dtype));
    LW_TRY(lw_check_reserved(call, forward->reserved));
    if (!forward->map && call->is_query) {
        LW_TRY(LW_CHECK_COUNT(call, forward, num_inputs, LW_MAX_ROWS));
        LW_TRY(LW_CHECK_COUNT(call, forward, num_outputs, LW_MAX_ROWS));
        LW_TRY(lw_assume_pairs(call, forward->max_pairs, &plan->map));
    } else {
        LW_TRY(lw_map_open(call, forward->map, forward->map_bytes, &plan->map));
        LW_TRY(lw_map_check_rows(call, &plan->map, forward->num_inputs, forward->num_outputs, false));
    }
    lw_default_stride(&forward->features_stride, forward->channels);
    lw_default_stride(&forward->out_stride, forward->channels);
    lw_set_workspace(call, forward->workspace, forward->workspace_bytes);
    plan->starts = lw_take(call, forward->num_outputs + 1, sizeof(int32_t));
    plan->inputs = lw_take(call, plan->map.info.num_pairs, sizeof(int32_t));
    plan->windows = (lw_reduce_job){.rows = forward->features,
                                    .reduced = forward->out,
                                    .rows_stride = forward->features_stride,
                                    .reduced_stride = forward->out_stride,
                                    .channels = forward->channels,
                                    .reduce = LW_REDUCE_MAX};
    return LW_OK;
}

static void pool_windows(const lw_call *call, pool_plan *plan, lw_dtype dtype)
{
    plan->windows.groups = lw_map_group_by_output(&plan->map, plan->starts, plan->inputs, NULL);
    lw_run_reduce(call, LW_PICK(lw_rows_table, call, dtype)->reduce, &plan->windows);
}

lw_status lw_sparse_max_pool_workspace_size(const lw_context *context, const lw_sparse_max_pool_args *user,
                                            int64_t *bytes)
{
    lw_call call = {.op = "sparse_max_pool", .context = context, .is_query = true};
    lw_sparse_max_pool_args args;
    pool_plan plan;
    LW_TRY(lw_read_args(&call, user, &args, sizeof args));
    LW_TRY(plan_windows(&call, &args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_sparse_max_pool(const lw_context *context, const lw_sparse_max_pool_args *user)
{
    lw_call call = {.op = "sparse_max_pool", .context = context};
    lw_sparse_max_pool_args args;
    pool_plan plan;
    LW_TRY(lw_read_args(&call, user, &args, sizeof args));
    LW_TRY(plan_windows(&call, &args, &plan));

    const int32_t bytes = lw_dtype_bytes(args.dtype);
    const lw_array arrays[] = {
        lw_map_array(&plan.map, args.map),
        {"features", args.features, args.num_inputs, args.channels, args.features_stride, bytes, LW_IN},
        {"out", args.out, args.num_outputs, args.channels, args.out_stride, bytes, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    pool_windows(&call, &plan, args.dtype);
    return LW_OK;
}

typedef struct backward_plan {
    lw_sparse_max_pool_backward_args args;
    pool_plan pool;
    int32_t *starts;    /* [num_inputs + 1] */
    int32_t *outputs;   /* [num_pairs] each input's windows */
    int32_t *positions; /* [num_pairs] and its place in each, which is its row of the mask */
} backward_plan;

static lw_status plan_backward(lw_call *call, const lw_sparse_max_pool_backward_args *user, backward_plan *plan)
{
    lw_sparse_max_pool_backward_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    lw_sparse_max_pool_args forward = {.num_inputs = args->num_inputs,
                                       .num_outputs = args->num_outputs,
                                       .channels = args->channels,
                                       .map = args->map,
                                       .map_bytes = args->map_bytes,
                                       .features = args->features,
                                       .workspace = args->workspace,
                                       .workspace_bytes = args->workspace_bytes,
                                       .features_stride = args->features_stride,
                                       .dtype = args->dtype,
                                       .reserved = args->reserved,
                                       .max_pairs = args->max_pairs};
    LW_TRY(plan_windows(call, &forward, &plan->pool));
    lw_default_stride(&args->grad_out_stride, args->channels);
    lw_default_stride(&args->grad_features_stride, args->channels);

    const int64_t pairs = plan->pool.map.info.num_pairs;
    plan->pool.windows.reduced = lw_take(call, args->num_outputs * args->channels, lw_dtype_bytes(args->dtype));
    plan->pool.windows.mask = lw_take(call, pairs, lw_ceil_div(args->channels, 8));
    plan->pool.windows.mask_by_position = true;
    plan->starts = lw_take(call, args->num_inputs + 1, sizeof(int32_t));
    plan->outputs = lw_take(call, pairs, sizeof(int32_t));
    plan->positions = lw_take(call, pairs, sizeof(int32_t));
    return LW_OK;
}

static lw_groups group_by_input(const backward_plan *plan)
{
    const lw_groups *windows = &plan->pool.windows.groups;
    int32_t *cursors = lw_open_cursors(plan->starts, plan->args.num_inputs);
    for (int64_t p = 0; p < windows->num_members; p++)
        cursors[windows->members[p]]++;
    lw_sizes_to_starts(cursors, plan->args.num_inputs);
    for (int32_t output = 0; output < windows->num_groups; output++) {
        for (int32_t p = windows->starts[output], end = windows->starts[output + 1]; p < end; p++) {
            const int32_t place = cursors[windows->members[p]]++;
            plan->outputs[place] = output;
            plan->positions[place] = p;
        }
    }
    return (lw_groups){plan->starts, plan->outputs, plan->args.num_inputs, windows->num_members};
}

lw_status lw_sparse_max_pool_backward_workspace_size(const lw_context *context,
                                                     const lw_sparse_max_pool_backward_args *args, int64_t *bytes)
{
    lw_call call = {.op = "sparse_max_pool_backward", .context = context, .is_query = true};
    backward_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_sparse_max_pool_backward(const lw_context *context, const lw_sparse_max_pool_backward_args *user)
{
    lw_call call = {.op = "sparse_max_pool_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, user, &plan));

    const lw_sparse_max_pool_backward_args *args = &plan.args;
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    const lw_array arrays[] = {
        lw_map_array(&plan.pool.map, args->map),
        {"grad_out", args->grad_out, args->num_outputs, args->channels, args->grad_out_stride, bytes, LW_IN},
        {"features", args->features, args->num_inputs, args->channels, args->features_stride, bytes, LW_IN},
        {"grad_features", args->grad_features, args->num_inputs, args->channels, args->grad_features_stride, bytes,
         LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    pool_windows(&call, &plan.pool, args->dtype);
    const lw_reduce_job job = {.groups = group_by_input(&plan),
                               .rows = args->grad_out,
                               .reduced = args->grad_features,
                               .rows_stride = args->grad_out_stride,
                               .reduced_stride = args->grad_features_stride,
                               .channels = args->channels,
                               .mask = plan.pool.windows.mask,
                               .mask_rows = plan.positions};
    lw_run_reduce(&call, LW_PICK(lw_rows_table, &call, args->dtype)->collect, &job);
    return LW_OK;
}
