/* knn and ball query, which differ only in their goal. */
#include "lanewise/ball_query.h"
#include "lanewise/knn.h"
#include "ops/points/table.h"
#include "ops/points/tree.h"

/* The costs are in bytes that take as long to read. */
enum { TILE_QUERIES = 256, BUILD_COST = 256, NEIGHBOUR_COST = 128 };

typedef struct search_plan {
    lw_knn_args args;
    lw_forest forest;
    lw_clouds queries;
    lw_curve order; /* of the queries, so that a packet of them is compact */
    bool on_itself; /* the queries are the points, and have their order */
    lw_goal goal;   /* with no more neighbours than can be found */
    int32_t slots;
    lw_scratch scratch;
    lw_nearest_fn *kernel;
} search_plan;

/* Completes a plan that has its arguments and its kind of goal. */
static lw_status plan_search(lw_call *call, search_plan *plan)
{
    lw_knn_args *args = &plan->args;
    LW_TRY(LW_CHECK_COUNT(call, args, num_points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_queries, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_clouds, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, k, LW_MAX_ROWS));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->points_stride, 3);
    lw_default_stride(&args->queries_stride, 3);
    lw_default_stride(&args->indices_stride, args->k);
    lw_default_stride(&args->distances_stride, args->k);

    const int64_t clouds = lw_max(1, args->num_clouds);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->forest = lw_take_forest(
        call, (lw_clouds){args->points, args->num_points, args->points_stride, {args->ptr, args->index_type}, clouds});
    plan->queries = (lw_clouds){
        args->queries, args->num_queries, args->queries_stride, {args->queries_ptr, args->index_type}, clouds};
    plan->order = lw_take_curve(call, args->num_queries);
    plan->goal.k = lw_min(args->k, args->num_points);
    plan->slots = lw_slots(call, lw_ceil_div(args->num_queries, TILE_QUERIES),
                           lw_mul(args->num_queries, (args->k + LW_FAN) * NEIGHBOUR_COST));
    plan->scratch = lw_take_scratch(call, plan->slots, lw_nearest_room(plan->goal.k));
    return LW_OK;
}

static void prepare_cloud(const void *shared, int64_t first, int64_t count)
{
    const search_plan *plan = shared;
    for (int64_t cloud = first; cloud < first + count; cloud++) {
        lw_build_tree(&plan->forest, cloud);
        if (!plan->on_itself)
            lw_order_cloud(&plan->order, &plan->queries, cloud);
    }
}

/* Searches for the queries of one cloud from `first` to `end` in the curve's order, LW_FAN at most. */
static void search_packet(const search_plan *plan, int64_t cloud, int64_t first, int64_t end, int32_t slot)
{
    const lw_knn_args *args = &plan->args;
    const int32_t *order = plan->on_itself ? plan->forest.curve.rows : plan->order.rows;
    lw_packet packet;
    packet.count = 0;
    for (int64_t i = first; i < end; i++) {
        const float *query = lw_point(&plan->queries, order[i]);
        int32_t *rows = args->indices + order[i] * args->indices_stride;
        float *distances = args->distances ? args->distances + order[i] * args->distances_stride : NULL;
        const int64_t sought = lw_is_finite(query) ? plan->goal.k : 0;
        for (int64_t j = sought; j < args->k; j++) {
            rows[j] = -1;
            if (distances)
                distances[j] = INFINITY;
        }
        if (!sought)
            continue;
        for (int axis = 0; axis < 3; axis++)
            packet.at[axis][packet.count] = query[axis];
        lw_prefetch(rows, 0);
        lw_prefetch(distances, 0);
        packet.rows[packet.count] = rows;
        packet.distances[packet.count++] = distances;
    }
    if (!packet.count)
        return;
    for (int lane = packet.count; lane < LW_FAN; lane++)
        for (int axis = 0; axis < 3; axis++)
            packet.at[axis][lane] = packet.at[axis][lane - 1];
    plan->kernel(&plan->forest.trees[cloud], &packet, &plan->goal, lw_scratch_of(plan->scratch, slot));
}

static void search_tile(const void *shared, int64_t tile, int32_t slot)
{
    const search_plan *plan = shared;
    const int64_t last = lw_min((tile + 1) * TILE_QUERIES, plan->args.num_queries);
    for (int64_t first = tile * TILE_QUERIES, end; first < last; first = end) {
        const int64_t cloud = lw_cloud_of(&plan->queries, first);
        end = lw_min(lw_min(first + LW_FAN, last), lw_cloud_start(&plan->queries, cloud + 1));
        search_packet(plan, cloud, first, end, slot);
    }
}

static lw_status run_search(const lw_call *call, search_plan *plan)
{
    const lw_knn_args *args = &plan->args;
    const int64_t offsets = args->num_clouds || args->ptr || args->queries_ptr ? args->num_clouds + 1 : 0;
    const lw_array arrays[] = {
        {"points", args->points, args->num_points, 3, args->points_stride, sizeof(float), LW_IN},
        {"queries", args->queries, args->num_queries, 3, args->queries_stride, sizeof(float), LW_IN},
        {"ptr", args->ptr, 1, offsets, 0, lw_index_bytes(args->index_type), LW_IN},
        {"queries_ptr", args->queries_ptr, 1, offsets, 0, lw_index_bytes(args->index_type), LW_IN},
        {"indices", args->indices, args->num_queries, args->k, args->indices_stride, sizeof(int32_t), LW_OUT},
        {"distances", args->distances, args->num_queries, args->k, args->distances_stride, sizeof(float),
         LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(call, arrays, LW_COUNT(arrays)));
    if (offsets) {
        LW_TRY(lw_check_ptr(call, "ptr", plan->forest.clouds.ptr, args->num_clouds, "num_points", args->num_points));
        LW_TRY(
            lw_check_ptr(call, "queries_ptr", plan->queries.ptr, args->num_clouds, "num_queries", args->num_queries));
    }
    if (!args->num_queries || !args->k)
        return LW_OK;

    const int64_t clouds = plan->queries.count;
    plan->on_itself = args->queries == args->points && args->num_queries == args->num_points &&
                      args->queries_stride == args->points_stride && args->queries_ptr == args->ptr;
    plan->kernel = LW_PICK(lw_points_table, call, LW_FLOAT32)->nearest;
    lw_run_ranges(call, clouds, lw_ceil_div(args->num_points + args->num_queries, clouds) * BUILD_COST, prepare_cloud,
                  plan);
    lw_run_tiles(call, plan->slots, lw_ceil_div(args->num_queries, TILE_QUERIES), search_tile, plan);
    return LW_OK;
}

static lw_status plan_knn(lw_call *call, const lw_knn_args *user, search_plan *plan)
{
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    plan->goal = (lw_goal){0};
    return plan_search(call, plan);
}

static lw_status plan_ball_query(lw_call *call, const lw_ball_query_args *user, search_plan *plan)
{
    lw_ball_query_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    LW_TRY(lw_check_not_negative(call, "radius", args.radius));
    LW_TRY(lw_check_not_negative(call, "min_radius", args.min_radius));
    plan->goal = (lw_goal){0, true, args.min_radius * args.min_radius, args.radius * args.radius};
    plan->args = (lw_knn_args){.num_points = args.num_points,
                               .num_queries = args.num_queries,
                               .num_clouds = args.num_clouds,
                               .k = args.k,
                               .points = args.points,
                               .queries = args.queries,
                               .ptr = args.ptr,
                               .queries_ptr = args.queries_ptr,
                               .indices = args.indices,
                               .workspace = args.workspace,
                               .workspace_bytes = args.workspace_bytes,
                               .points_stride = args.points_stride,
                               .queries_stride = args.queries_stride,
                               .indices_stride = args.indices_stride,
                               .index_type = args.index_type,
                               .reserved = args.reserved};
    return plan_search(call, plan);
}

lw_status lw_knn_workspace_size(const lw_context *context, const lw_knn_args *args, int64_t *bytes)
{
    lw_call call = {.op = "knn", .context = context};
    search_plan plan;
    LW_TRY(plan_knn(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_knn(const lw_context *context, const lw_knn_args *args)
{
    lw_call call = {.op = "knn", .context = context};
    search_plan plan;
    LW_TRY(plan_knn(&call, args, &plan));
    return run_search(&call, &plan);
}

lw_status lw_ball_query_workspace_size(const lw_context *context, const lw_ball_query_args *args, int64_t *bytes)
{
    lw_call call = {.op = "ball_query", .context = context};
    search_plan plan;
    LW_TRY(plan_ball_query(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_ball_query(const lw_context *context, const lw_ball_query_args *args)
{
    lw_call call = {.op = "ball_query", .context = context};
    search_plan plan;
    LW_TRY(plan_ball_query(&call, args, &plan));
    return run_search(&call, &plan);
}
