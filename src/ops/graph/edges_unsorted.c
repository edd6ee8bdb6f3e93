/* Unsorted edges stay where they are: they stream past a table with a row for each node, once for each step. */
#include "ops/graph/edge_walk.h"

#include <stdatomic.h>

typedef struct unsorted {
    const lw_edge_plan *plan;
    lw_indices ids;
    int64_t num_ids;
    float *maxima, *carries;
    atomic_bool *needs_maxima;
} unsorted;

static lw_edge_job unsorted_job(const unsorted *all, int32_t slot)
{
    lw_edge_job job = lw_edge_job_of(all->plan, slot);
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
    const lw_selection edges = {
        all->ids, 0, plan->num_edges, all->num_ids * owner / owners, all->num_ids * (owner + 1) / owners, owners == 1};
    if (!lw_reduce_selection(plan, slot, unsorted_job(all, slot), edges))
        atomic_store_explicit(all->needs_maxima, true, memory_order_relaxed);
}

static void write_tile(const void *shared, int64_t tile, int32_t slot)
{
    const unsorted *all = shared;
    const int64_t first = tile * LW_TILE_EDGES, end = lw_min(first + LW_TILE_EDGES, all->plan->num_edges);
    lw_run_step(all->plan, slot, unsorted_job(all, slot), (lw_selection){all->ids, first, end, 0, all->num_ids, true},
                LW_EDGES_WRITE);
}

/* Whether some node has about 500 edges or more, by a jittered sample that depends on the index alone. */
static bool has_long_group(const unsorted *all)
{
    enum { SAMPLE_EVERY = 64, LONG_SAMPLES = 8 };
    uint8_t *samples = (uint8_t *)all->plan->node_sums;
    memset(samples, 0, (size_t)all->num_ids);
    for (int64_t e = 0; e + SAMPLE_EVERY <= all->plan->num_edges; e += SAMPLE_EVERY) {
        const int64_t jitter = (int64_t)((uint64_t)e * LW_GOLDEN_RATIO >> 32) % SAMPLE_EVERY;
        if (++samples[lw_index(all->ids, e + jitter)] == LONG_SAMPLES)
            return true;
    }
    return false;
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

void lw_walk_unsorted_edges(const lw_call *call, const lw_edge_plan *plan, int64_t max_id)
{
    const lw_indices index = {plan->index, plan->index_type};
    unsorted all = max_id < plan->table_rows ? (unsorted){.plan = plan, .ids = index, .num_ids = max_id + 1}
                                             : rank_ids(plan, index, max_id);
    atomic_bool needs_maxima = false;
    all.needs_maxima = &needs_maxima;
    all.carries = has_long_group(&all) ? plan->node_carries : NULL;
    lw_run_tiles(call, plan->slots, plan->slots, reduce_owned, &all);
    if (needs_maxima) {
        all.maxima = plan->node_maxima;
        lw_run_tiles(call, plan->slots, plan->slots, reduce_owned, &all);
    }
    lw_run_tiles(call, plan->slots, lw_ceil_div(plan->num_edges, LW_TILE_EDGES), write_tile, &all);
}
