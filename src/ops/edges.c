/* Sorted edges (a ptr, or an index that ascends) are cut into runs of whole groups, and each run is finished while it
 * is in the cache. Unsorted edges stay where they are: they stream past a table with a row for each node, once for each
 * step. Both ways add a group's terms in the order of its edges, however the work is split. */
#include "ops/edges.h"

/* Long enough to hide the search for its ends. */
enum { TILE_EDGES = 64 * LW_EDGE_RUN };

typedef struct labels {
    int32_t groups[LW_EDGE_RUN + 1 + LW_EDGE_LOOKAHEAD];
    int32_t edges[LW_EDGE_RUN + 1];
} labels;

static int64_t table_cols(const lw_edge_plan *plan, int64_t heads)
{
    return plan->backward ? heads : 2 * heads;
}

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

    const int64_t run = lw_min(edges, LW_EDGE_RUN), width = lw_min(heads, LW_REPEAT_LANES);
    const int64_t run_table = lw_max(run * table_cols(plan, width), table_cols(plan, heads));
    plan->kernel = lw_call_kernels(call, plan->dtype)->softmax;
    plan->slots = lw_slots(call, lw_ceil_div(edges, TILE_EDGES), edges * lw_max(heads, LW_BLOCK_LANES) * 8);
    plan->labels = lw_take_scratch(call, plan->slots, sizeof(labels));
    plan->terms = lw_take_scratch(call, plan->slots, (run * width + LW_REPEAT_LANES) * 4);
    plan->run_tables = lw_take_scratch(call, plan->slots, run_table * 4);
    if (plan->ptr)
        return LW_OK;

    /* The table never has more rows than there are edges. Larger ids are replaced by their ranks. */
    const bool ids_fit = plan->num_nodes && plan->num_nodes <= edges;
    plan->table_rows = ids_fit ? plan->num_nodes : edges;
    plan->table = lw_take(call, plan->table_rows * table_cols(plan, heads), sizeof(float));
    plan->sort = lw_take_sort(call, ids_fit ? 0 : edges);
    plan->ranks = lw_take(call, ids_fit ? 0 : edges, sizeof *plan->ranks);
    return LW_OK;
}

lw_array lw_edge_groups_array(const lw_edge_plan *plan)
{
    const int32_t bytes = lw_index_bytes(plan->index_type);
    if (plan->ptr)
        return (lw_array){"ptr", plan->ptr, 1, plan->num_nodes + 1, 0, bytes, LW_IN};
    return (lw_array){plan->index ? "index" : "index (or ptr)", plan->index, 1, plan->num_edges, 0, bytes, LW_IN};
}

/* The job of one task, with its arrays starting at edge `first`. */
static lw_edge_job job_at(const lw_edge_plan *plan, int32_t slot, int64_t first, int64_t count)
{
    lw_edge_job job = plan->arrays;
    job.src = lw_at(job.src, first * job.src_stride, plan->dtype);
    job.grad = job.grad ? lw_at(job.grad, first * job.grad_stride, plan->dtype) : NULL;
    job.out = lw_at(job.out, first * job.out_stride, plan->dtype);
    job.count = count;
    job.groups = ((labels *)lw_scratch_of(plan->labels, slot))->groups;
    job.terms = lw_scratch_of(plan->terms, slot);
    job.table = lw_scratch_of(plan->run_tables, slot);
    return job;
}

static bool skips(const lw_edge_plan *plan, lw_edge_step step)
{
    return plan->backward && (step == LW_EDGES_MAX || step == LW_EDGES_INVERT);
}

static bool is_table_step(lw_edge_step step)
{
    return step == LW_EDGES_CLEAR || step == LW_EDGES_INVERT;
}

/* Sorted edges */

/* The first edge from `edge` on that opens a group, or the number of edges. */
static int64_t next_group(const lw_edge_plan *plan, int64_t edge)
{
    const lw_indices ptr = {plan->ptr, plan->index_type}, index = {plan->index, plan->index_type};
    if (!edge || edge >= plan->num_edges)
        return lw_min(edge, plan->num_edges);
    if (plan->ptr)
        return lw_index(ptr, lw_lower_bound(ptr, plan->num_nodes, edge));
    const int64_t id = lw_index(index, edge - 1);
    return id == INT64_MAX ? plan->num_edges : lw_lower_bound(index, plan->num_edges, id + 1);
}

/* Numbers the groups of `count` edges from 0; `first` opens one. `node` is a cursor into ptr that is already near. */
static void label_run(const lw_edge_plan *plan, int32_t *restrict groups, int64_t first, int64_t count, int64_t *node)
{
    const lw_indices ptr = {plan->ptr, plan->index_type}, index = {plan->index, plan->index_type};
    int32_t group = 0;
    if (!plan->ptr) {
        groups[0] = 0;
        for (int64_t e = 1; e < count; e++)
            groups[e] = group += lw_index(index, first + e) != lw_index(index, first + e - 1);
        return;
    }

    int64_t n = *node;
    while (lw_index(ptr, n) < first)
        n++;
    while (n > 0 && lw_index(ptr, n - 1) > first)
        n--;
    memset(groups, 0, (size_t)count * sizeof *groups);
    for (; lw_index(ptr, n) < first + count; n++)
        groups[lw_index(ptr, n) - first] = 1;
    *node = n;
    groups[0] = 0;
    for (int64_t e = 1; e < count; e++)
        groups[e] = group += groups[e];
}

/* A group longer than a run goes step by step, through the first row of the table. Its labels are all 0 already. */
static void run_long_group(const lw_edge_plan *plan, int32_t slot, int64_t first, int64_t end)
{
    for (lw_edge_step step = LW_EDGES_CLEAR; step <= LW_EDGES_WRITE; step++) {
        const int64_t stop = is_table_step(step) ? first + 1 : end;
        for (int64_t e = first; e < stop && !skips(plan, step); e += LW_EDGE_RUN) {
            const lw_edge_job job = job_at(plan, slot, e, lw_min(LW_EDGE_RUN, stop - e));
            plan->kernel(&job, step);
        }
    }
}

/* A tile takes the groups that open inside it. */
static void run_sorted_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_edge_plan *plan = shared;
    int32_t *groups = ((labels *)lw_scratch_of(plan->labels, slot))->groups;
    int64_t first = next_group(plan, tile * TILE_EDGES);
    const int64_t end = next_group(plan, (tile + 1) * TILE_EDGES);
    int64_t node = plan->ptr ? lw_lower_bound((lw_indices){plan->ptr, plan->index_type}, plan->num_nodes, first) : 0;

    while (first < end) {
        /* One label more than a run holds shows whether its last group is whole. */
        int64_t count = lw_min(LW_EDGE_RUN + 1, end - first);
        label_run(plan, groups, first, count, &node);
        if (count > LW_EDGE_RUN)
            for (count = LW_EDGE_RUN; count > 0 && groups[count - 1] == groups[LW_EDGE_RUN];)
                count--;

        if (count) {
            const lw_edge_job job = job_at(plan, slot, first, count);
            plan->kernel(&job, LW_EDGES_ALL);
        } else {
            count = next_group(plan, first + 1) - first;
            run_long_group(plan, slot, first, first + count);
        }
        first += count;
    }
}

/* Unsorted edges */

typedef struct unsorted {
    const lw_edge_plan *plan;
    lw_indices ids;
    int64_t num_ids;
} unsorted;

/* Runs one step on those of the edges [first, end) whose ids are in [low, high). */
static void run_step(const unsorted *all, int32_t slot, lw_edge_step step, int64_t first, int64_t end, int64_t low,
                     int64_t high)
{
    const lw_edge_plan *plan = all->plan;
    const lw_indices ids = all->ids;
    labels *restrict picked = lw_scratch_of(plan->labels, slot);
    lw_edge_job job = job_at(plan, slot, 0, 0);
    job.edges = picked->edges;
    job.table = plan->table;

    while (first < end) {
        int64_t count = 0;
        if (high - low == all->num_ids) {
            count = lw_min(LW_EDGE_RUN, end - first);
            for (int64_t i = 0; i < count; i++) {
                picked->edges[i] = (int32_t)(first + i);
                picked->groups[i] = (int32_t)lw_index(ids, first + i);
            }
            first += count;
        }
        for (; count < LW_EDGE_RUN && first < end; first++) {
            const int64_t id = lw_index(ids, first);
            picked->edges[count] = (int32_t)first;
            picked->groups[count] = (int32_t)id;
            count += (uint64_t)(id - low) < (uint64_t)(high - low);
        }
        for (int64_t i = 0; i < LW_EDGE_LOOKAHEAD; i++)
            picked->groups[count + i] = (int32_t)lw_index(ids, lw_min(first + i, end - 1));
        job.count = count;
        if (count)
            plan->kernel(&job, step);
    }
}

/* Each owner reduces a range of ids. It has to look through the whole index for them, but shares no row of the table.
 */
static void reduce_owned(const void *shared, int64_t owner, int32_t slot)
{
    const unsorted *all = shared;
    const lw_edge_plan *plan = all->plan;
    const int64_t low = all->num_ids * owner / plan->slots, high = all->num_ids * (owner + 1) / plan->slots;
    lw_edge_job rows = job_at(plan, slot, 0, high - low);
    rows.table = plan->table + low * table_cols(plan, rows.heads);

    for (lw_edge_step step = LW_EDGES_CLEAR; step < LW_EDGES_WRITE; step++) {
        if (skips(plan, step))
            continue;
        if (is_table_step(step))
            plan->kernel(&rows, step);
        else
            run_step(all, slot, step, 0, plan->num_edges, low, high);
    }
}

static void write_tile(const void *shared, int64_t tile, int32_t slot)
{
    const unsorted *all = shared;
    const int64_t first = tile * TILE_EDGES;
    run_step(all, slot, LW_EDGES_WRITE, first, lw_min(first + TILE_EDGES, all->plan->num_edges), 0, all->num_ids);
}

static unsorted rank_ids(const lw_edge_plan *plan, lw_indices index, int64_t max_id)
{
    const lw_sort *sort = &plan->sort;
    for (int64_t e = 0; e < plan->num_edges; e++)
        sort->keys[e] = lw_index(index, e);
    lw_sort_keys(sort, plan->num_edges, max_id);
    int32_t rank = 0;
    for (int64_t i = 0; i < plan->num_edges; i++)
        plan->ranks[sort->order[i]] = rank += i && sort->keys[i] != sort->keys[i - 1];
    return (unsorted){plan, {plan->ranks, LW_INDEX_INT32}, rank + 1};
}

static lw_status check_ptr(const lw_call *call, const lw_edge_plan *plan)
{
    const lw_indices ptr = {plan->ptr, plan->index_type};
    const int64_t first = lw_index(ptr, 0), last = lw_index(ptr, plan->num_nodes);
    if (first != 0)
        return lw_fail(call, LW_ERROR_INDEX, "ptr[0] is %" PRId64 ", but must be 0", first);
    LW_TRY(lw_check_offsets(call, "ptr", ptr, plan->num_nodes + 1, "num_edges", plan->num_edges));
    if (last != plan->num_edges)
        return lw_fail(call, LW_ERROR_INDEX, "ptr[%" PRId64 "] is %" PRId64 ", but must end at num_edges, %" PRId64,
                       plan->num_nodes, last, plan->num_edges);
    return LW_OK;
}

lw_status lw_run_edges(const lw_call *call, const lw_edge_plan *plan)
{
    const lw_indices index = {plan->index, plan->index_type};
    lw_index_summary ids = {.ascending = true};
    lw_index_rule rule = lw_below("index", "num_nodes", plan->num_nodes);
    if (!plan->num_nodes)
        rule.max = INT64_MAX;
    LW_TRY(plan->ptr ? check_ptr(call, plan) : lw_check_indices(call, rule, index, plan->num_edges, &ids));
    if (!plan->num_edges || !plan->arrays.heads)
        return LW_OK;

    const int64_t tiles = lw_ceil_div(plan->num_edges, TILE_EDGES);
    if (ids.ascending) {
        lw_run_tiles(call, plan->slots, tiles, run_sorted_tile, plan);
        return LW_OK;
    }
    const unsorted all =
        ids.max < plan->table_rows ? (unsorted){plan, index, ids.max + 1} : rank_ids(plan, index, ids.max);
    lw_run_tiles(call, plan->slots, plan->slots, reduce_owned, &all);
    lw_run_tiles(call, plan->slots, tiles, write_tile, &all);
    return LW_OK;
}
