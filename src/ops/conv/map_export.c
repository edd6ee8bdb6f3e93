#include "ops/conv/map.h"

typedef struct export_plan {
    lw_conv_map_export_args args;
    lw_map map;
    int32_t *starts, *inputs, *taps;
} export_plan;

static lw_status plan_export(lw_call *call, const lw_conv_map_export_args *user, export_plan *plan)
{
    lw_conv_map_export_args *args = &plan->args;
    const lw_conv_map_info *info = &plan->map.info;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_reserved(call, args->reserved));
    LW_TRY(!args->map && call->is_query ? lw_assume_pairs(call, args->max_pairs, &plan->map)
                                        : lw_map_open(call, args->map, args->map_bytes, &plan->map));
    if (args->index_type == LW_INDEX_INT32 && info->num_outputs * info->taps > INT32_MAX)
        return lw_fail(call, LW_ERROR_LIMIT, "index_type is int32, but valid_indices runs to %" PRId64,
                       info->num_outputs * info->taps);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->starts = lw_take(call, info->num_outputs + 1, sizeof(int32_t));
    plan->inputs = lw_take(call, info->num_pairs, sizeof(int32_t));
    plan->taps = lw_take(call, info->num_pairs, sizeof(int32_t));
    return LW_OK;
}

static void set_index(void *list, lw_index_type type, int64_t i, int64_t value)
{
    if (type == LW_INDEX_INT64)
        ((int64_t *)list)[i] = value;
    else
        ((int32_t *)list)[i] = (int32_t)value;
}

lw_status lw_conv_map_export_workspace_size(const lw_context *context, const lw_conv_map_export_args *args,
                                            int64_t *bytes)
{
    lw_call call = {.op = "conv_map_export", .context = context, .is_query = true};
    export_plan plan;
    LW_TRY(plan_export(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_conv_map_export(const lw_context *context, const lw_conv_map_export_args *user)
{
    lw_call call = {.op = "conv_map_export", .context = context};
    export_plan plan;
    LW_TRY(plan_export(&call, user, &plan));

    const lw_conv_map_export_args *args = &plan.args;
    const lw_conv_map_info *info = &plan.map.info;
    const int32_t index_bytes = lw_index_bytes(args->index_type);
    const lw_array arrays[] = {
        lw_map_array(&plan.map, args->map),
        {"outidx_offset", args->outidx_offset, 1, info->num_pairs, 0, index_bytes, LW_OUT},
        {"valid_indices", args->valid_indices, 1, info->num_pairs, 0, index_bytes, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    lw_map_group_by_output(&plan.map, plan.starts, plan.inputs, plan.taps);
    for (int64_t row = 0; row < info->num_outputs; row++) {
        for (int64_t p = plan.starts[row]; p < plan.starts[row + 1]; p++) {
            set_index(args->outidx_offset, args->index_type, p, plan.inputs[p]);
            set_index(args->valid_indices, args->index_type, p, row * info->taps + plan.taps[p]);
        }
    }
    return LW_OK;
}
