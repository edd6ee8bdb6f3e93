#include "lanewise/farthest_points.h"

#include "ops/points/table.h"
#include "ops/points/tree.h"

/* For each point and each sample, in bytes that take as long to read. */
enum { COST = 512 };

typedef struct sampling_plan {
    lw_farthest_points_args args;
    lw_forest forest;
    lw_farthest *of_blocks, *of_nodes;
    lw_farthest_fn *kernel;
} sampling_plan;

static lw_status plan_sampling(lw_call *call, const lw_farthest_points_args *user, sampling_plan *plan)
{
    lw_farthest_points_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_clouds, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, count, LW_MAX_ROWS));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->points_stride, 3);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    const lw_clouds clouds = {args->points,
                              args->num_points,
                              args->points_stride,
                              {args->ptr, args->index_type},
                              lw_max(1, args->num_clouds)};
    plan->forest = lw_take_forest(call, clouds);
    plan->of_blocks = lw_take(call, plan->forest.num_blocks, sizeof *plan->of_blocks);
    plan->of_nodes = lw_take(call, plan->forest.num_nodes, sizeof *plan->of_nodes);
    return LW_OK;
}

static void sample_clouds(const void *shared, int64_t first, int64_t count)
{
    const sampling_plan *plan = shared;
    const lw_farthest_points_args *args = &plan->args;
    for (int64_t cloud = first; cloud < first + count; cloud++) {
        lw_build_tree(&plan->forest, cloud);
        const lw_tree *tree = &plan->forest.trees[cloud];
        plan->kernel(&(lw_farthest_job){tree, plan->of_blocks + (tree->blocks - plan->forest.blocks),
                                        plan->of_nodes + (tree->levels[0] - plan->forest.nodes), args->points,
                                        args->points_stride, args->count, args->indices + cloud * args->count});
    }
}

lw_status lw_farthest_points_workspace_size(const lw_context *context, const lw_farthest_points_args *args,
                                            int64_t *bytes)
{
    lw_call call = {.op = "farthest_points", .context = context};
    sampling_plan plan;
    LW_TRY(plan_sampling(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_farthest_points(const lw_context *context, const lw_farthest_points_args *user)
{
    lw_call call = {.op = "farthest_points", .context = context};
    sampling_plan plan;
    LW_TRY(plan_sampling(&call, user, &plan));

    const lw_farthest_points_args *args = &plan.args;
    const bool split = args->num_clouds || args->ptr;
    const int64_t clouds = split ? args->num_clouds : 1;
    const lw_array arrays[] = {
        {"points", args->points, args->num_points, 3, args->points_stride, sizeof(float), LW_IN},
        {"ptr", args->ptr, split, clouds + 1, 0, lw_index_bytes(args->index_type), LW_IN},
        {"indices", args->indices, clouds, args->count, 0, sizeof(int32_t), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    if (split)
        LW_TRY(lw_check_ptr(&call, "ptr", plan.forest.clouds.ptr, clouds, "num_points", args->num_points));

    plan.kernel = LW_PICK(lw_points_table, &call, LW_FLOAT32)->farthest;
    if (args->count && clouds)
        lw_run_ranges(&call, clouds, (args->num_points / clouds + args->count) * COST, sample_clouds, &plan);
    return LW_OK;
}
