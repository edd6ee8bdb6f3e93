/* Sorted edges (a ptr, or an index that ascends) are cut into runs of whole groups, and each run is finished while it
 * is in the cache. A group that is longer than a run goes step by step. */
#include "ops/graph/edge_walk.h"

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

/* Marks which of `count` edges open a group; `first` does. `node` is a cursor into ptr that is at or just past it. */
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
    const lw_selection edges = {.first = first, .end = end, .high = 1, .all = true};
    lw_edge_job job = lw_edge_job_of(plan, slot);
    job.carries = lw_scratch_of(plan->carries, slot);
    job.maxima = NULL;
    while (!lw_reduce_selection(plan, slot, job, edges))
        job.maxima = lw_scratch_of(plan->maxima, slot);
    lw_run_step(plan, slot, job, edges, LW_EDGES_WRITE);
}

/* A tile takes the groups that open inside it. */
static void run_sorted_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_edge_plan *plan = shared;
    const lw_edge_job job = lw_edge_job_of(plan, slot);
    int32_t *labels = ((lw_run_lists *)lw_scratch_of(plan->labels, slot))->labels;
    int64_t first = next_group(plan, tile * LW_TILE_EDGES);
    const int64_t end = next_group(plan, (tile + 1) * LW_TILE_EDGES);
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

void lw_walk_sorted_edges(const lw_call *call, const lw_edge_plan *plan)
{
    lw_run_tiles(call, plan->slots, lw_ceil_div(plan->num_edges, LW_TILE_EDGES), run_sorted_tile, plan);
}
