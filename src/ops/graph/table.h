/* The kernels of the graph's softmax, and the jobs that they take. */
#ifndef LW_OPS_GRAPH_TABLE_H
#define LW_OPS_GRAPH_TABLE_H

#include "core/variants.h"

/* Edges in one job: their terms and their groups' statistics stay in the first-level cache at 8 heads. */
enum { LW_EDGE_RUN = 256 };
/* How many edges ahead the tables are prefetched; `labels` has that many spare entries. */
enum { LW_EDGE_LOOKAHEAD = 32 };

typedef enum lw_edge_step {
    LW_EDGES_ALL,   /* every step at once, for consecutive edges that make up whole groups */
    LW_EDGES_CLEAR, /* on `count` rows of the tables */
    LW_EDGES_MAX,   /* only with maxima */
    LW_EDGES_SUM,
    LW_EDGES_CLOSE, /* on `count` rows of the tables */
    LW_EDGES_WRITE,
} lw_edge_step;

typedef struct lw_edge_job {
    const void *src;  /* backward: the forward's output */
    const void *grad; /* forward: src again, and unused */
    void *out;
    int64_t src_stride, grad_stride, out_stride;
    int64_t heads;
    int64_t count;
    /* [count] for LW_EDGES_ALL, 0 where a group opens and -1 elsewhere; otherwise each edge's row of the tables */
    const int32_t *labels;
    const int32_t *edges; /* [count] each edge's row of the arrays; not for LW_EDGES_ALL */
    /* Tables of [groups, heads]. LW_EDGES_ALL needs sums and maxima, as scratch the size of `terms`. */
    float *sums;
    float *maxima;  /* NULL: try without */
    float *carries; /* NULL: no group is long */
    float *terms;   /* scratch: [count, min(heads, LW_REPEAT_LANES)], and a spare repeat */
    void *scores;   /* forward only; scratch the size of `terms` */
} lw_edge_job;

/* Returns false if it met a score that needs maxima, and the job has none. */
typedef bool lw_edge_fn(const lw_edge_job *job, lw_edge_step step);

lw_edge_fn LW_VARIANTS(softmax, LW_FLOATS);
lw_edge_fn LW_VARIANTS(softmax_backward, LW_FLOATS);

typedef struct lw_graph_kernels {
    lw_edge_fn *softmax;
    lw_edge_fn *softmax_backward;
} lw_graph_kernels;

extern const lw_graph_kernels lw_graph_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
