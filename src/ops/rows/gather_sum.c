/* Edges are grouped by the row that they add to, and each group is then a weighted reduction. The features' gradient is
 * the same sum with every edge turned round. */
#include "lanewise/gather_sum.h"

#include "ops/rows/reduce.h"

/* The forward pass's arguments. For the backward pass, `out` is its gradient. */
typedef struct edge_plan {
    lw_gather_sum_args args;
    int32_t *sources, *targets; /* room for each edge's, as int32 */
    int32_t *starts, *members, *edges, *head_of;
} edge_plan;

static lw_status plan_edges(lw_call *call, edge_plan *plan, bool backward)
{
    lw_gather_sum_args *args = &plan->args;
    LW_TRY(LW_CHECK_COUNT(call, args, num_edges, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_sources, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_targets, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, heads, LW_MAX_CHANNELS));
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(lw_check_index_type(call, args->index_type));
    args->heads = lw_max(args->heads, 1);
    if (args->channels % args->heads)
        return lw_fail(call, LW_ERROR_ARGUMENT, "heads is %" PRId64 ", but must divide channels, %" PRId64, args->heads,
                       args->channels);
    lw_default_stride(&args->features_stride, args->channels);
    lw_default_stride(&args->out_stride, args->channels);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->sources = lw_take_narrow(call, args->index_type, args->num_edges);
    plan->targets = lw_take(call, args->num_edges, sizeof(int32_t));
    plan->starts = lw_take(call, 1 + (backward ? args->num_sources : args->num_targets), sizeof(int32_t));
    plan->members = lw_take(call, args->num_edges, sizeof(int32_t));
    plan->edges = lw_take(call, args->num_edges, sizeof(int32_t));
    plan->head_of = lw_take(call, args->channels + LW_REPEAT_LANES, sizeof(int32_t));
    return LW_OK;
}

enum { EDGE_ARRAYS = 3 };

/* One end of every edge. */
typedef struct edge_ends {
    const int32_t *rows;
    bool ascending;
    const void *ptr; /* for targets, in place of those */
} edge_ends;

/* Fills the first EDGE_ARRAYS of `arrays`, and checks them all. */
static lw_status check_edges(const lw_call *call, const edge_plan *plan, lw_array *arrays, int count,
                             edge_ends *sources, edge_ends *targets)
{
    const lw_gather_sum_args *args = &plan->args;
    const int64_t edges = args->num_edges;
    const int32_t bytes = lw_index_bytes(args->index_type);
    if (args->target && args->ptr)
        return lw_fail(call, LW_ERROR_ARGUMENT, "target and ptr are both given, but only one may be");
    if (edges && !args->target && !args->ptr)
        return lw_fail(call, LW_ERROR_ARGUMENT, "target and ptr are both NULL, but one must be given");
    arrays[0] = (lw_array){"source", args->source, 1, edges, 0, bytes, LW_IN};
    arrays[1] = args->ptr ? (lw_array){"ptr", args->ptr, 1, args->num_targets + 1, 0, bytes, LW_IN}
                          : (lw_array){"target", args->target, 1, edges, 0, bytes, LW_IN};
    arrays[2] =
        (lw_array){"weights", args->weights, edges, args->heads, 0, lw_dtype_bytes(args->dtype), LW_IN | LW_OPTIONAL};
    LW_TRY(lw_check_arrays(call, arrays, count));

    const lw_indices source = {args->source, args->index_type}, target = {arrays[1].data, args->index_type};
    lw_index_summary summary;
    LW_TRY(lw_check_indices(call, lw_below("source", "num_sources", args->num_sources), source, edges, &summary));
    *sources = (edge_ends){lw_narrow(source, edges, plan->sources), .ascending = summary.ascending};
    *targets = (edge_ends){.ptr = args->ptr};
    if (args->ptr)
        return lw_check_ptr(call, "ptr", target, args->num_targets, "num_edges", edges);
    LW_TRY(lw_check_indices(call, lw_below("target", "num_targets", args->num_targets), target, edges, &summary));
    *targets = (edge_ends){lw_narrow(target, edges, plan->targets), .ascending = summary.ascending};
    return LW_OK;
}

static void find_starts(const int32_t *ascending_rows, int64_t edges, int64_t groups, int32_t *starts)
{
    memset(starts, 0, (size_t)groups * sizeof *starts);
    for (int64_t e = 0; e < edges; e++)
        starts[ascending_rows[e]]++;
    lw_sizes_to_starts(starts, groups);
}

/* Completes a job that has its two arrays, and runs it. Each group keeps its edges in their order. */
static void sum_along(const lw_call *call, const edge_plan *plan, lw_reduce_job job, const int32_t *from, edge_ends to,
                      int64_t groups)
{
    const lw_gather_sum_args *args = &plan->args;
    job.groups = (lw_groups){plan->starts, from, groups, args->num_edges};
    if (to.ptr) {
        job.groups.starts = lw_narrow((lw_indices){to.ptr, args->index_type}, groups, plan->starts);
    } else if (to.ascending) {
        find_starts(to.rows, args->num_edges, groups, plan->starts);
    } else {
        lw_group_rows(to.rows, args->num_edges, groups, plan->starts, plan->edges);
        for (int64_t i = 0; i < args->num_edges; i++)
            plan->members[i] = from[plan->edges[i]];
        job.groups.members = plan->members;
        job.weight_rows = plan->edges;
    }

    const int64_t head_channels = args->channels / args->heads;
    for (int64_t c = 0; head_channels && c < args->channels + LW_REPEAT_LANES; c++)
        plan->head_of[c] = (int32_t)lw_min(c / head_channels, args->heads - 1);
    job.channels = args->channels;
    job.reduce = LW_REDUCE_SUM;
    job.weights = args->weights;
    job.head_of = plan->head_of;
    job.heads = args->heads;
    const lw_rows_kernels *kernels = LW_PICK(lw_rows_table, call, args->dtype);
    lw_run_reduce(call, args->weights ? kernels->weigh : kernels->reduce, &job);
}

static lw_status plan_forward(lw_call *call, const lw_gather_sum_args *user, edge_plan *plan)
{
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    return plan_edges(call, plan, false);
}

lw_status lw_gather_sum_workspace_size(const lw_context *context, const lw_gather_sum_args *args, int64_t *bytes)
{
    lw_call call = {.op = "gather_sum", .context = context};
    edge_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_gather_sum(const lw_context *context, const lw_gather_sum_args *user)
{
    lw_call call = {.op = "gather_sum", .context = context};
    edge_plan plan;
    LW_TRY(plan_forward(&call, user, &plan));

    const lw_gather_sum_args *args = &plan.args;
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    lw_array arrays[] = {
        [EDGE_ARRAYS] = {"features", args->features, args->num_sources, args->channels, args->features_stride, bytes,
                         LW_IN},
        {"out", args->out, args->num_targets, args->channels, args->out_stride, bytes, LW_OUT},
    };
    edge_ends sources, targets;
    LW_TRY(check_edges(&call, &plan, arrays, LW_COUNT(arrays), &sources, &targets));

    const lw_reduce_job job = {.rows = args->features,
                               .reduced = args->out,
                               .rows_stride = args->features_stride,
                               .reduced_stride = args->out_stride};
    sum_along(&call, &plan, job, sources.rows, targets, args->num_targets);
    return LW_OK;
}

static lw_status plan_backward(lw_call *call, const lw_gather_sum_backward_args *user,
                               lw_gather_sum_backward_args *args, edge_plan *plan)
{
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    plan->args = (lw_gather_sum_args){.num_edges = args->num_edges,
                                      .num_sources = args->num_sources,
                                      .num_targets = args->num_targets,
                                      .channels = args->channels,
                                      .heads = args->heads,
                                      .features = args->features,
                                      .source = args->source,
                                      .target = args->target,
                                      .ptr = args->ptr,
                                      .weights = args->weights,
                                      .out = (void *)args->grad_out,
                                      .workspace = args->workspace,
                                      .workspace_bytes = args->workspace_bytes,
                                      .features_stride = args->features_stride,
                                      .out_stride = args->grad_out_stride,
                                      .dtype = args->dtype,
                                      .index_type = args->index_type};
    return plan_edges(call, plan, true);
}

lw_status lw_gather_sum_backward_workspace_size(const lw_context *context, const lw_gather_sum_backward_args *user,
                                                int64_t *bytes)
{
    lw_call call = {.op = "gather_sum_backward", .context = context};
    lw_gather_sum_backward_args args;
    edge_plan plan;
    LW_TRY(plan_backward(&call, user, &args, &plan));
    return lw_workspace_size(&call, bytes);
}

static const int32_t *expand_ptr(const edge_plan *plan)
{
    const lw_indices ptr = {plan->args.ptr, plan->args.index_type};
    for (int32_t t = 0; t < plan->args.num_targets; t++)
        for (int64_t e = lw_index(ptr, t), end = lw_index(ptr, t + 1); e < end; e++)
            plan->targets[e] = t;
    return plan->targets;
}

lw_status lw_gather_sum_backward(const lw_context *context, const lw_gather_sum_backward_args *user)
{
    lw_call call = {.op = "gather_sum_backward", .context = context};
    lw_gather_sum_backward_args own;
    edge_plan plan;
    LW_TRY(plan_backward(&call, user, &own, &plan));

    const lw_gather_sum_args *args = &plan.args;
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    lw_array arrays[] = {
        [EDGE_ARRAYS] = {"features", args->features, args->num_sources, args->channels, args->features_stride, bytes,
                         own.grad_weights ? LW_IN : LW_IN | LW_OPTIONAL},
        {"grad_out", args->out, args->num_targets, args->channels, args->out_stride, bytes, LW_IN},
        {"grad_features", own.grad_features, args->num_sources, args->channels, 0, bytes, LW_OUT | LW_OPTIONAL},
        {"grad_weights", own.grad_weights, args->num_edges, args->heads, 0, bytes, LW_OUT | LW_OPTIONAL},
    };
    edge_ends sources, targets;
    LW_TRY(check_edges(&call, &plan, arrays, LW_COUNT(arrays), &sources, &targets));

    const int32_t *target_rows = args->ptr ? expand_ptr(&plan) : targets.rows;
    const lw_reduce_job job = {.rows = args->out,
                               .reduced = own.grad_features,
                               .rows_stride = args->out_stride,
                               .reduced_stride = args->channels};
    if (own.grad_features)
        sum_along(&call, &plan, job, target_rows, sources, args->num_sources);

    const lw_dots_job dots = {args->features,   args->out,        sources.rows,
                              target_rows,      own.grad_weights, args->features_stride,
                              args->out_stride, args->heads,      args->channels / args->heads};
    if (own.grad_weights && args->channels)
        lw_run_ranges(&call, args->num_edges, 2 * lw_round_up(args->channels * 4, LW_CACHE_LINE),
                      LW_PICK(lw_rows_table, &call, args->dtype)->dots, &dots);
    else if (own.grad_weights)
        memset(own.grad_weights, 0, (size_t)(args->num_edges * args->heads * bytes));
    return LW_OK;
}
