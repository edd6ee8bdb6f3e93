/* Edges that cannot be finished in one run go past a table once for each step. */
#include "ops/graph/edge_walk.h"

/* Lists the next run, moves `first` past it, and returns its length. */
static int64_t pick_run(lw_selection *edges, lw_run_lists *restrict lists)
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

bool lw_run_step(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, lw_selection edges, lw_edge_step step)
{
    while (edges.first < edges.end) {
        job.count = pick_run(&edges, lw_scratch_of(plan->labels, slot));
        if (job.count && !plan->kernel(&job, step))
            return false;
    }
    return true;
}

bool lw_reduce_selection(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, lw_selection edges)
{
    const int64_t offset = edges.low * job.heads;
    lw_edge_job rows = job;
    rows.count = edges.high - edges.low;
    rows.sums += offset;
    rows.maxima = job.maxima ? job.maxima + offset : NULL;
    rows.carries = job.carries ? job.carries + offset : NULL;

    plan->kernel(&rows, LW_EDGES_CLEAR);
    if (job.maxima)
        lw_run_step(plan, slot, job, edges, LW_EDGES_MAX);
    return lw_run_step(plan, slot, job, edges, LW_EDGES_SUM) && plan->kernel(&rows, LW_EDGES_CLOSE);
}
