/* Sorted edges (a ptr, or an index that ascends) are cut into runs of whole groups, and each run is finished while it
 * is in the cache. Unsorted edges stay where they are: they stream past a table with a row for each node, once for each
 * step. Both ways add a group's terms in the order of its edges, however the work is split. */
#include "ops/edges.h"

#include <stdatomic.h>

/* Long enough to hide the search for its ends. */
enum { TILE_EDGES = 64 * LW_EDGE_RUN };

typedef struct run_lists {
    int32_t labels[LW_EDGE_RUN + 1 + LW_EDGE_LOOKAHEAD];
    int32_t edges[LW_EDGE_RUN + 1];
} run_lists;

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
    const lw_kernels *kernels = lw_call_kernels(call, plan->dtype);
    plan->kernel = plan->backward ? kernels->softmax_backward : kernels->softmax;
    plan->slots = lw_slots(call, lw_ceil_div(edges, TILE_EDGES), edges * lw_max(heads, LW_BLOCK_LANES) * 8);
    plan->labels = lw_take_scratch(call, plan->slots, sizeof(run_lists));
    plan->terms = lw_take_scratch(call, plan->slots, (run_lanes + LW_REPEAT_LANES) * 4);
    plan->scores = lw_take_scratch(call, plan->slots, plan->backward ? 0 : run_lanes * 4);
    plan->sums = lw_take_scratch(call, plan->slots, run_lanes * 4);
    plan->maxima = lw_take_scratch(call, plan->slots, run_lanes * 4);
    plan->carries = lw_take_scratch(call, plan->slots, heads * 4);
    if (plan->ptr)
        return LW_OK;

    /* The tables never have more rows than there are edges. Larger ids are replaced by their ranks. */
    const bool ids_fit = plan->num_nodes && plan->num_nodes <= edges;
    plan->table_rows = ids_fit ? plan->num_nodes : edges;
    plan->node_sums = lw_take(call, plan->table_rows * heads, sizeof(float));
    plan->node_maxima = lw_take(call, plan->backward ? 0 : plan->table_rows * heads, sizeof(float));
    plan->node_carries = lw_take(call, plan->table_rows * heads, sizeof(float));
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

/* A task's job, with its own scratch. */
static lw_edge_job job_of(const lw_edge_plan *plan, int32_t slot)
{
    const run_lists *lists = lw_scratch_of(plan->labels, slot);
    lw_edge_job job = plan->arrays;
    job.labels = lists->labels;
    job.edges = lists->edges;
    job.terms = lw_scratch_of(plan->terms, slot);
    job.scores = lw_scratch_of(plan->scores, slot);
    job.sums = lw_scratch_of(plan->sums, slot);
    job.maxima = plan->backward ? NULL : lw_scratch_of(plan->maxima, slot);
    return job;
}

/* Step by step: unsorted edges, and sorted groups that are longer than a run */

/* The edges [first, end) whose ids are in [low, high). Without ids, every edge has the id 0. */
typedef struct selection {
    lw_indices ids;
    int64_t first, end, low, high;
    bool all; /* no id is outside */
} selection;

/* Lists the next run, moves `first` past it, and returns its length. */
static int64_t pick_run(selection *edges, run_lists *restrict lists)
{
    const lw_indices ids = edges->ids;
    const int64_t low = edges->low, high = edges->high, end = edges->end;
    int64_t first = edges->first, count = 0;
    if (edges->all) {
        count = lw_min(LW_EDGE_RUN, end - first);
        for (int32_t i = 0; i < count; i++)
            lists->edges[i] = (int32_t)first + i;
        for (int64_t i = 0; i < count; i++)
            lists->labels[i] = ids.data ? (int32_t)lw_index(ids, first + i) : 0;
        first += count;
    }
    for (; count < LW_EDGE_RUN && first < end; first++) {
        const int64_t id = lw_index(ids, first);
        lists->edges[count] = (int32_t)first;
        lists->labels[count] = (int32_t)id;
        count += (uint64_t)(id - low) < (uint64_t)(high - low);
    }
    for (int64_t i = 0; i < LW_EDGE_LOOKAHEAD; i++)
        lists->labels[count + i] =
            ids.data && edges->all && first + i < end ? (int32_t)lw_index(ids, first + i) : (int32_t)low;
    edges->first = first;
    return count;
}

static bool run_step(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, selection edges, lw_edge_step step)
{
    while (edges.first < edges.end) {
        job.count = pick_run(&edges, lw_scratch_of(plan->labels, slot));
        if (job.count && !plan->kernel(&job, step))
            return false;
    }
    return true;
}

/* Every step before the write. Returns false if the job needs maxima after all. */
static bool reduce_selection(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, selection edges)
{
    const int64_t offset = edges.low * job.heads;
    lw_edge_job rows = job;
    rows.count = edges.high - edges.low;
    rows.sums += offset;
    rows.maxima = job.maxima ? job.maxima + offset : NULL;
    rows.carries = job.carries ? job.carries + offset : NULL;

    plan->kernel(&rows, LW_EDGES_CLEAR);
    if (job.maxima)
        run_step(plan, slot, job, edges, LW_EDGES_MAX);
    return run_step(plan, slot, job, edges, LW_EDGES_SUM) && plan->kernel(&rows, LW_EDGES_CLOSE);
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

/* Marks which of `count` edges open a group; `first` does. `node` is a cursor into ptr that is already near. */
static void label_run(const lw_edge_plan *plan, int32_t *restrict labels, int64_t first, int64_t count, int64_t *node)
{
    const lw_indices ptr = {plan->ptr, plan->index_type}, index = {plan->index, plan->index_type};
    if (!plan->ptr) {
        labels[0] = 0;
        for (int64_t e = 1; e < count; e++)
            labels[e] = -(lw_index(index, first + e) == lw_index(index, first + e - 1));
        return;
    }

    int64_t n = *node;
    while (lw_index(ptr, n) < first)
        n++;
    while (lw_index(ptr, n) > first)
        n--;
    memset(labels, -1, (size_t)count * sizeof *labels);
    for (; lw_index(ptr, n) < first + count; n++)
        labels[lw_index(ptr, n) - first] = 0;
    *node = n;
}

static void run_whole_groups(const lw_edge_plan *plan, lw_edge_job job, int64_t first, int64_t count)
{
    job.src = lw_at(job.src, first * job.src_stride, plan->dtype);
    job.grad = lw_at(job.grad, first * job.grad_stride, plan->dtype);
    job.out = lw_at(job.out, first * job.out_stride, plan->dtype);
    job.count = count;
    plan->kernel(&job, LW_EDGES_ALL);
}

static void run_long_group(const lw_edge_plan *plan, int32_t slot, int64_t first, int64_t end)
{
    const selection edges = {.first = first, .end = end, .high = 1, .all = true};
    lw_edge_job job = job_of(plan, slot);
    job.carries = lw_scratch_of(plan->carries, slot);
    job.maxima = NULL;
    while (!reduce_selection(plan, slot, job, edges))
        job.maxima = lw_scratch_of(plan->maxima, slot);
    run_step(plan, slot, job, edges, LW_EDGES_WRITE);
}

/* A tile takes the groups that open inside it. */
static void run_sorted_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_edge_plan *plan = shared;
    const lw_edge_job job = job_of(plan, slot);
    int32_t *labels = ((run_lists *)lw_scratch_of(plan->labels, slot))->labels;
    int64_t first = next_group(plan, tile * TILE_EDGES);
    const int64_t end = next_group(plan, (tile + 1) * TILE_EDGES);
    int64_t node = plan->ptr ? lw_lower_bound((lw_indices){plan->ptr, plan->index_type}, plan->num_nodes, first) : 0;

    while (first < end) {
        /* One label more than a run holds shows whether its last group is whole. */
        int64_t count = lw_min(LW_EDGE_RUN + 1, end - first);
        label_run(plan, labels, first, count, &node);
        if (count > LW_EDGE_RUN)
            for (count = LW_EDGE_RUN; labels[count];)
                count--;

        if (count) {
            run_whole_groups(plan, job, first, count);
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
    float *maxima, *carries;
    atomic_bool *needs_maxima;
} unsorted;

static lw_edge_job unsorted_job(const unsorted *all, int32_t slot)
{
    lw_edge_job job = job_of(all->plan, slot);
    job.sums = all->plan->node_sums;
    job.maxima = all->maxima;
    job.carries = all->carries;
    return job;
}

/* Each owner reduces a range of ids. It has to look through the whole index for them, but shares no row of a table. */
static void reduce_owned(const void *shared, int64_t owner, int32_t slot)
{
    const unsorted *all = shared;
    const lw_edge_plan *plan = all->plan;
    const int64_t owners = plan->slots;
    const selection edges = {
        all->ids, 0, plan->num_edges, all->num_ids * owner / owners, all->num_ids * (owner + 1) / owners, owners == 1};
    if (!reduce_selection(plan, slot, unsorted_job(all, slot), edges))
        atomic_store_explicit(all->needs_maxima, true, memory_order_relaxed);
}

static void write_tile(const void *shared, int64_t tile, int32_t slot)
{
    const unsorted *all = shared;
    const int64_t first = tile * TILE_EDGES, end = lw_min(first + TILE_EDGES, all->plan->num_edges);
    run_step(all->plan, slot, unsorted_job(all, slot), (selection){all->ids, first, end, 0, all->num_ids, true},
             LW_EDGES_WRITE);
}

/* Whether some node has about a thousand edges or more, judged from a jittered sample that depends on the index alone.
 */
static bool has_long_group(const unsorted *all)
{
    enum { SAMPLE_EVERY = 64, LONG_SAMPLES = 16 };
    uint8_t *samples = (uint8_t *)all->plan->node_sums;
    memset(samples, 0, (size_t)all->num_ids);
    for (int64_t e = 0; e + SAMPLE_EVERY <= all->plan->num_edges; e += SAMPLE_EVERY) {
        const int64_t jitter = (int64_t)((uint64_t)e * LW_GOLDEN_RATIO >> 32) % SAMPLE_EVERY;
        if (++samples[lw_index(all->ids, e + jitter)] == LONG_SAMPLES)
            return true;
    }
    return false;
}

static void run_unsorted(const lw_call *call, unsorted all)
{
    const lw_edge_plan *plan = all.plan;
    atomic_bool needs_maxima = false;
    all.needs_maxima = &needs_maxima;
    all.carries = has_long_group(&all) ? plan->node_carries : NULL;
    lw_run_tiles(call, plan->slots, plan->slots, reduce_owned, &all);
    if (needs_maxima) {
        all.maxima = plan->node_maxima;
        lw_run_tiles(call, plan->slots, plan->slots, reduce_owned, &all);
    }
    lw_run_tiles(call, plan->slots, lw_ceil_div(plan->num_edges, TILE_EDGES), write_tile, &all);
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
    return (unsorted){.plan = plan, .ids = {plan->ranks, LW_INDEX_INT32}, .num_ids = rank + 1};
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

    if (ids.ascending)
        lw_run_tiles(call, plan->slots, lw_ceil_div(plan->num_edges, TILE_EDGES), run_sorted_tile, plan);
    else if (ids.max < plan->table_rows)
        run_unsorted(call, (unsorted){.plan = plan, .ids = index, .num_ids = ids.max + 1});
    else
        run_unsorted(call, rank_ids(plan, index, ids.max));
    return LW_OK;
}
