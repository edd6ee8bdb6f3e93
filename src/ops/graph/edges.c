#include "ops/graph/edge_walk.h"

lw_status lw_plan_edges(lw_call *call, lw_edge_plan *plan)
{
    const int64_t edges = plan->num_edges, heads = plan->arrays.heads;
    LW_TRY(LW_CHECK_COUNT(call, plan, num_edges, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, &plan->arrays, heads, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, plan, num_nodes, plan->ptr ? LW_MAX_ROWS : INT64_MAX));
    LW_TRY(lw_check_float_dtype(call, plan->dtype));
    LW_TRY(lw_check_index_type(call, plan->index_type));
    if (plan->index && plan->ptr)
        return lw_fail(call, LW_ERROR_ARGUMENT, "index and ptr are both given, but only one may be");
    lw_default_stride(&plan->arrays.src_stride, heads);
    lw_default_stride(&plan->arrays.grad_stride, heads);
    lw_default_stride(&plan->arrays.out_stride, heads);
    if (!edges || !heads)
        return LW_OK;

    const int64_t run_lanes = lw_max(lw_min(edges, LW_EDGE_RUN) * lw_min(heads, LW_REPEAT_LANES), heads);
    const lw_graph_kernels *kernels = LW_PICK(lw_graph_table, call, plan->dtype);
    plan->kernel = plan->backward ? kernels->softmax_backward : kernels->softmax;
    plan->slots = lw_slots(call, lw_ceil_div(edges, LW_TILE_EDGES), edges * lw_max(heads, LW_BLOCK_LANES) * 8);
    plan->labels = lw_take_scratch(call, plan->slots, sizeof(lw_run_lists));
    plan->terms = lw_take_scratch(call, plan->slots, (run_lanes + LW_REPEAT_LANES) * 4);
    plan->scores = lw_take_scratch(call, plan->slots, plan->backward ? 0 : run_lanes * 4);
    plan->sums = lw_take_scratch(call, plan->slots, run_lanes * 4);
    plan->maxima = lw_take_scratch(call, plan->slots, run_lanes * 4);
    plan->carries = lw_take_scratch(call, plan->slots, heads * 4);
    if (plan->ptr)
        return LW_OK;

    /* The tables never have more rows than there are edges. Larger ids are replaced by their ranks, for which there is
     * always room, so that the size does not fall where the edges come to outnumber the nodes. */
    plan->table_rows = plan->num_nodes ? lw_min(plan->num_nodes, edges) : edges;
    plan->node_sums = lw_take(call, plan->table_rows * heads, sizeof(float));
    plan->node_maxima = lw_take(call, plan->backward ? 0 : plan->table_rows * heads, sizeof(float));
    plan->node_carries = lw_take(call, plan->table_rows * heads, sizeof(float));
    plan->sort = lw_take_sort(call, plan->table_rows);
    plan->ranks = lw_take(call, plan->table_rows, sizeof *plan->ranks);
    return LW_OK;
}

lw_array lw_edge_groups_array(const lw_edge_plan *plan)
{
    const int32_t bytes = lw_index_bytes(plan->index_type);
    if (plan->ptr)
        return (lw_array){"ptr", plan->ptr, 1, plan->num_nodes + 1, 0, bytes, LW_IN};
    return (lw_array){plan->index ? "index" : "index (or ptr)", plan->index, 1, plan->num_edges, 0, bytes, LW_IN};
}

lw_status lw_run_edges(const lw_call *call, const lw_edge_plan *plan)
{
    const lw_indices index = {plan->index, plan->index_type};
    lw_index_summary ids = {.ascending = true};
    lw_index_rule rule = lw_below("index", "num_nodes", plan->num_nodes);
    if (!plan->num_nodes)
        rule.max = INT64_MAX;
    LW_TRY(plan->ptr ? lw_check_ptr(call, "ptr", (lw_indices){plan->ptr, plan->index_type}, plan->num_nodes,
                                    "num_edges", plan->num_edges)
                     : lw_check_indices(call, rule, index, plan->num_edges, &ids));
    if (!plan->num_edges || !plan->arrays.heads)
        return LW_OK;

    if (ids.ascending)
        lw_walk_sorted_edges(call, plan);
    else
        lw_walk_unsorted_edges(call, plan, ids.max);
    return LW_OK;
}
