/* Dynamic scatter: the caller brings the groups, which are checked and then reduced. */
#include "ops/rows/reduce.h"

/* The groups as the caller gives them, and the room to check them in. */
typedef struct grouping {
    int64_t num_points, num_voxels;
    lw_indices prefix_sum, argsort;
    int32_t *narrow_prefix_sum, *narrow_argsort;
    uint8_t *seen;
} grouping;

static lw_status plan_grouping(lw_call *call, grouping *given, int64_t channels, lw_dtype dtype, lw_reduce reduce,
                               const void *compare_mask)
{
    LW_TRY(LW_CHECK_COUNT(call, given, num_points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, given, num_voxels, LW_MAX_ROWS));
    LW_TRY(lw_check_range(call, "channels", channels, 0, LW_MAX_CHANNELS));
    LW_TRY(lw_check_float_dtype(call, dtype));
    LW_TRY(lw_check_index_type(call, given->argsort.type));
    LW_TRY(lw_check_choice(call, "reduce", reduce, LW_REDUCE_MEAN, "LW_REDUCE_MAX, LW_REDUCE_SUM or LW_REDUCE_MEAN"));
    if (compare_mask && reduce != LW_REDUCE_MAX)
        return lw_fail(call, LW_ERROR_ARGUMENT, "compare_mask is given, but reduce is not max");
    given->narrow_prefix_sum = lw_take_narrow(call, given->prefix_sum.type, given->num_voxels);
    given->narrow_argsort = lw_take_narrow(call, given->argsort.type, given->num_points);
    given->seen = lw_take(call, given->num_points, 1);
    return LW_OK;
}

/* Rows that are in range form a permutation unless one is missing. The fast loop only stores, so it has no chain. */
static lw_status check_permutation(const lw_call *call, const int32_t *rows, int64_t count, uint8_t *seen)
{
    if (!count)
        return LW_OK;
    memset(seen, 0, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        seen[rows[i]] = 1;
    if (!memchr(seen, 0, (size_t)count))
        return LW_OK;

    int64_t i = 0;
    while (seen[rows[i]]--)
        i++;
    return lw_fail(call, LW_ERROR_INDEX, "argsort[%" PRId64 "] is %d again, but argsort must be a permutation", i,
                   rows[i]);
}

static lw_status check_grouping(const lw_call *call, const grouping *given, lw_groups *groups)
{
    const int64_t points = given->num_points, voxels = given->num_voxels;
    LW_TRY(lw_check_offsets(call, "prefix_sum", given->prefix_sum, voxels, "num_points", points));
    LW_TRY(lw_check_indices(call, lw_below("argsort", "num_points", points), given->argsort, points, NULL));
    *groups = (lw_groups){lw_narrow(given->prefix_sum, voxels, given->narrow_prefix_sum),
                          lw_narrow(given->argsort, points, given->narrow_argsort), voxels, points};
    return check_permutation(call, groups->members, points, given->seen);
}

static void clear_dropped_rows(const lw_groups *groups, void *rows, int64_t step_bytes, int64_t row_bytes)
{
    const int64_t dropped = lw_group_end(groups, -1);
    for (int64_t i = 0; rows && row_bytes && i < dropped; i++)
        memset((char *)rows + groups->members[i] * step_bytes, 0, (size_t)row_bytes);
}

static lw_status plan_forward(lw_call *call, const lw_dynamic_scatter_args *user, lw_dynamic_scatter_args *args,
                              grouping *given)
{
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->feats_stride, args->channels);
    lw_default_stride(&args->voxel_feats_stride, args->channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    *given = (grouping){.num_points = args->num_points,
                        .num_voxels = args->num_voxels,
                        .prefix_sum = {args->prefix_sum, args->index_type},
                        .argsort = {args->argsort, args->index_type}};
    return plan_grouping(call, given, args->channels, args->dtype, args->reduce, args->compare_mask);
}

lw_status lw_dynamic_scatter_workspace_size(const lw_context *context, const lw_dynamic_scatter_args *user,
                                            int64_t *bytes)
{
    lw_call call = {.op = "dynamic_scatter", .context = context};
    lw_dynamic_scatter_args args;
    grouping given;
    LW_TRY(plan_forward(&call, user, &args, &given));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_dynamic_scatter(const lw_context *context, const lw_dynamic_scatter_args *user)
{
    lw_call call = {.op = "dynamic_scatter", .context = context};
    lw_dynamic_scatter_args args;
    grouping given;
    LW_TRY(plan_forward(&call, user, &args, &given));

    const int32_t bytes = lw_dtype_bytes(args.dtype), index_bytes = lw_index_bytes(args.index_type);
    const int64_t mask_bytes = lw_ceil_div(args.channels, 8);
    const lw_array arrays[] = {
        {"feats", args.feats, args.num_points, args.channels, args.feats_stride, bytes, LW_IN},
        {"prefix_sum", args.prefix_sum, 1, args.num_voxels, 0, index_bytes, LW_IN},
        {"argsort", args.argsort, 1, args.num_points, 0, index_bytes, LW_IN},
        {"voxel_feats", args.voxel_feats, args.num_voxels, args.channels, args.voxel_feats_stride, bytes, LW_OUT},
        {"compare_mask", args.compare_mask, args.num_points, mask_bytes, 0, 1, LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    lw_reduce_job job = {.rows = args.feats,
                         .reduced = args.voxel_feats,
                         .rows_stride = args.feats_stride,
                         .reduced_stride = args.voxel_feats_stride,
                         .channels = args.channels,
                         .mask = args.compare_mask,
                         .reduce = args.reduce};
    LW_TRY(check_grouping(&call, &given, &job.groups));

    clear_dropped_rows(&job.groups, args.compare_mask, mask_bytes, mask_bytes);
    lw_run_reduce(&call, LW_PICK(lw_rows_table, &call, args.dtype)->reduce, &job);
    return LW_OK;
}

static lw_status plan_backward(lw_call *call, const lw_dynamic_scatter_backward_args *user,
                               lw_dynamic_scatter_backward_args *args, grouping *given)
{
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->grad_out_stride, args->channels);
    lw_default_stride(&args->grad_feats_stride, args->channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    *given = (grouping){.num_points = args->num_points,
                        .num_voxels = args->num_voxels,
                        .prefix_sum = {args->prefix_sum, args->index_type},
                        .argsort = {args->argsort, args->index_type}};
    return plan_grouping(call, given, args->channels, args->dtype, args->reduce, args->compare_mask);
}

lw_status lw_dynamic_scatter_backward_workspace_size(const lw_context *context,
                                                     const lw_dynamic_scatter_backward_args *user, int64_t *bytes)
{
    lw_call call = {.op = "dynamic_scatter_backward", .context = context};
    lw_dynamic_scatter_backward_args args;
    grouping given;
    LW_TRY(plan_backward(&call, user, &args, &given));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_dynamic_scatter_backward(const lw_context *context, const lw_dynamic_scatter_backward_args *user)
{
    lw_call call = {.op = "dynamic_scatter_backward", .context = context};
    lw_dynamic_scatter_backward_args args;
    grouping given;
    LW_TRY(plan_backward(&call, user, &args, &given));

    const int32_t bytes = lw_dtype_bytes(args.dtype), index_bytes = lw_index_bytes(args.index_type);
    const int64_t mask_bytes = args.reduce == LW_REDUCE_MAX ? lw_ceil_div(args.channels, 8) : 0;
    const lw_array arrays[] = {
        {"grad_out", args.grad_out, args.num_voxels, args.channels, args.grad_out_stride, bytes, LW_IN},
        {"prefix_sum", args.prefix_sum, 1, args.num_voxels, 0, index_bytes, LW_IN},
        {"argsort", args.argsort, 1, args.num_points, 0, index_bytes, LW_IN},
        {"compare_mask", args.compare_mask, args.num_points, mask_bytes, 0, 1, LW_IN},
        {"grad_feats", args.grad_feats, args.num_points, args.channels, args.grad_feats_stride, bytes, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    lw_reduce_job job = {.rows = args.grad_feats,
                         .reduced = (void *)args.grad_out,
                         .rows_stride = args.grad_feats_stride,
                         .reduced_stride = args.grad_out_stride,
                         .channels = args.channels,
                         .mask = (uint8_t *)args.compare_mask,
                         .reduce = args.reduce};
    LW_TRY(check_grouping(&call, &given, &job.groups));

    clear_dropped_rows(&job.groups, args.grad_feats, lw_mul(args.grad_feats_stride, bytes), args.channels * bytes);
    lw_run_reduce(&call, LW_PICK(lw_rows_table, &call, args.dtype)->spread, &job);
    return LW_OK;
}
