/* out[t, c] is the sum, over the edges e whose target is t, of
 *     weights[e, c / (channels / heads)] * features[source[e], c].
 * Targets come from `target`, in any order, or from `ptr`. Give one of them. */
#ifndef LANEWISE_GATHER_SUM_H
#define LANEWISE_GATHER_SUM_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_gather_sum_args {
    uint64_t size;            /* sizeof(lw_gather_sum_args) */
    int64_t num_edges;        /* at most LW_MAX_ROWS */
    int64_t num_sources;      /* at most LW_MAX_ROWS */
    int64_t num_targets;      /* at most LW_MAX_ROWS */
    int64_t channels;         /* at most LW_MAX_CHANNELS */
    int64_t heads;            /* divides channels; 0: 1 */
    const void *features;     /* [num_sources, channels] */
    const void *source;       /* [num_edges], each below num_sources */
    const void *target;       /* [num_edges], each below num_targets */
    const void *ptr;          /* [num_targets + 1]; starts at 0, never falls and ends at num_edges */
    const void *weights;      /* [num_edges, heads]; NULL: ones */
    void *out;                /* [num_targets, channels]; 0 for a target with no edge */
    void *workspace;          /* see lw_gather_sum_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t features_stride;  /* 0: channels */
    int64_t out_stride;       /* 0: channels */
    lw_dtype dtype;           /* of features, weights and out; 0: fp32 */
    lw_index_type index_type; /* of source, target and ptr; 0: int32 */
} lw_gather_sum_args;

LW_API lw_status lw_gather_sum(const lw_context *context, const lw_gather_sum_args *args);
LW_API lw_status lw_gather_sum_workspace_size(const lw_context *context, const lw_gather_sum_args *args,
                                              int64_t *bytes);

/* The members that the forward pass has mean the same here. */
typedef struct lw_gather_sum_backward_args {
    uint64_t size; /* sizeof(lw_gather_sum_backward_args) */
    int64_t num_edges;
    int64_t num_sources;
    int64_t num_targets;
    int64_t channels;
    int64_t heads;
    const void *features; /* may be NULL without grad_weights */
    const void *source;
    const void *target;
    const void *ptr;
    const void *weights;
    const void *grad_out;    /* [num_targets, channels] */
    void *grad_features;     /* [num_sources, channels]; NULL: not wanted */
    void *grad_weights;      /* [num_edges, heads]; NULL: not wanted */
    void *workspace;         /* see lw_gather_sum_backward_workspace_size() */
    int64_t workspace_bytes; /* its size */
    int64_t features_stride;
    int64_t grad_out_stride; /* 0: channels */
    lw_dtype dtype;
    lw_index_type index_type;
} lw_gather_sum_backward_args;

LW_API lw_status lw_gather_sum_backward(const lw_context *context, const lw_gather_sum_backward_args *args);
LW_API lw_status lw_gather_sum_backward_workspace_size(const lw_context *context,
                                                       const lw_gather_sum_backward_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
