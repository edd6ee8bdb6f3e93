/* Takes a graph's edges through a kernel of kernels/edges.h, group by group. */
#ifndef LW_OPS_GRAPH_EDGES_H
#define LW_OPS_GRAPH_EDGES_H

#include "core/driver.h"
#include "core/sort.h"
#include "lanewise/softmax.h"
#include "ops/graph/table.h"

typedef struct lw_edge_plan {
    /* Set by the driver. */
    int64_t num_edges, num_nodes;
    const void *index, *ptr;
    lw_index_type index_type;
    lw_dtype dtype;
    bool backward;
    lw_edge_job arrays; /* the arrays, their strides and heads */

    /* Set by lw_plan_edges(). */
    lw_edge_fn *kernel;
    int32_t slots;
    lw_scratch labels, scores, terms, sums, maxima, carries; /* for sorted edges, the tables too */
    int64_t table_rows;
    float *node_sums, *node_maxima, *node_carries;
    lw_sort sort;
    int32_t *ranks;
} lw_edge_plan;

/* Checks the sizes and types, and takes the workspace. */
lw_status lw_plan_edges(lw_call *call, lw_edge_plan *plan);

/* The plan's index or ptr, for the driver's table of arrays. */
lw_array lw_edge_groups_array(const lw_edge_plan *plan);

/* Checks index or ptr, and runs. */
lw_status lw_run_edges(const lw_call *call, const lw_edge_plan *plan);

#endif
