/* The two ways through a graph's edges, and what they share. Both add a group's terms in the order of its edges,
 * however the work is split. */
#ifndef LW_OPS_GRAPH_EDGE_WALK_H
#define LW_OPS_GRAPH_EDGE_WALK_H

#include "ops/graph/edges.h"

/* Long enough to hide the search for its ends. */
enum { LW_TILE_EDGES = 64 * LW_EDGE_RUN };

typedef struct lw_run_lists {
    int32_t labels[LW_EDGE_RUN + 1 + LW_EDGE_LOOKAHEAD];
    int32_t edges[LW_EDGE_RUN + 1];
} lw_run_lists;

/* A task's job, with its own scratch. */
LW_INLINE lw_edge_job lw_edge_job_of(const lw_edge_plan *plan, int32_t slot)
{
    const lw_run_lists *lists = lw_scratch_of(plan->labels, slot);
    lw_edge_job job = plan->arrays;
    job.labels = lists->labels;
    job.edges = lists->edges;
    job.terms = lw_scratch_of(plan->terms, slot);
    job.scores = lw_scratch_of(plan->scores, slot);
    job.sums = lw_scratch_of(plan->sums, slot);
    job.maxima = plan->backward ? NULL : lw_scratch_of(plan->maxima, slot);
    return job;
}

/* The edges [first, end) whose ids are in [low, high). Without ids, every edge has the id 0. */
typedef struct lw_selection {
    lw_indices ids;
    int64_t first, end, low, high;
    bool all; /* no id is outside */
} lw_selection;

/* Takes the edges through one step, a run at a time. Both return false if the job needs maxima after all. */
bool lw_run_step(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, lw_selection edges, lw_edge_step step);

/* Every step before the write. */
bool lw_reduce_selection(const lw_edge_plan *plan, int32_t slot, lw_edge_job job, lw_selection edges);

void lw_walk_sorted_edges(const lw_call *call, const lw_edge_plan *plan);
void lw_walk_unsorted_edges(const lw_call *call, const lw_edge_plan *plan, int64_t max_id);

#endif
