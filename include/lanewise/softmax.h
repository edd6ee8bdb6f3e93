/* Softmax over the edges that share a node, for each head:
 *     out = exp(src - max of the group) / (sum of those exps in the group + 1e-16).
 * -inf gives exactly 0. A group that is all -inf, or holds NaN or +inf, gives NaN in that head and touches no other. */
#ifndef LANEWISE_SOFTMAX_H
#define LANEWISE_SOFTMAX_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Groups come from `index` or from `ptr`: give one of them, or neither when there are no edges. */
typedef struct lw_graph_softmax_args {
    uint64_t size;            /* sizeof(lw_graph_softmax_args) */
    int64_t num_edges;        /* at most LW_MAX_ROWS */
    int64_t heads;            /* at most LW_MAX_CHANNELS */
    int64_t num_nodes;        /* with ptr, its groups; with index, a bound that every id must be below, or 0: none */
    const void *src;          /* [num_edges, heads] */
    const void *index;        /* [num_edges] node ids, in any order and of any size, but not negative */
    const void *ptr;          /* [num_nodes + 1]; starts at 0, never falls and ends at num_edges */
    void *out;                /* [num_edges, heads]; may be `src`, with the same stride */
    void *workspace;          /* see lw_graph_softmax_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t src_stride;       /* 0: heads */
    int64_t out_stride;       /* 0: heads */
    lw_dtype dtype;           /* of src and out; 0: fp32 */
    lw_index_type index_type; /* of index or ptr; 0: int32 */
} lw_graph_softmax_args;

LW_API lw_status lw_graph_softmax(const lw_context *context, const lw_graph_softmax_args *args);
LW_API lw_status lw_graph_softmax_workspace_size(const lw_context *context, const lw_graph_softmax_args *args,
                                                 int64_t *bytes);

/* grad_src = output * (grad_out - the group's sum of output * grad_out). */
typedef struct lw_graph_softmax_backward_args {
    uint64_t size;            /* sizeof(lw_graph_softmax_backward_args) */
    int64_t num_edges;        /* at most LW_MAX_ROWS */
    int64_t heads;            /* at most LW_MAX_CHANNELS */
    int64_t num_nodes;        /* as in the forward call */
    const void *grad_out;     /* [num_edges, heads] */
    const void *output;       /* [num_edges, heads], the forward call's result */
    const void *index;        /* as in the forward call */
    const void *ptr;          /* as in the forward call */
    void *grad_src;           /* [num_edges, heads]; may be `grad_out` or `output`, with the same stride */
    void *workspace;          /* see lw_graph_softmax_backward_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t grad_out_stride;  /* 0: heads */
    int64_t output_stride;    /* 0: heads */
    int64_t grad_src_stride;  /* 0: heads */
    lw_dtype dtype;           /* of all three arrays; 0: fp32 */
    lw_index_type index_type; /* of index or ptr; 0: int32 */
} lw_graph_softmax_backward_args;

LW_API lw_status lw_graph_softmax_backward(const lw_context *context, const lw_graph_softmax_backward_args *args);
LW_API lw_status lw_graph_softmax_backward_workspace_size(const lw_context *context,
                                                          const lw_graph_softmax_backward_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
