/* Max pooling over a kernel map: each output is the maximum of its active inputs, and NaN wins. The gradient goes to
 * the first input that holds the maximum, counting by tap and then by row. */
#ifndef LANEWISE_POOL_H
#define LANEWISE_POOL_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_sparse_max_pool_args {
    uint64_t size;           /* sizeof(lw_sparse_max_pool_args) */
    int64_t num_inputs;      /* must be the map's */
    int64_t num_outputs;     /* must be the map's */
    int64_t channels;        /* at most LW_MAX_CHANNELS */
    const void *map;         /* from lw_conv_map() */
    int64_t map_bytes;       /* its size */
    const void *features;    /* [num_inputs, channels] */
    void *out;               /* [num_outputs, channels] */
    void *workspace;         /* see lw_sparse_max_pool_workspace_size() */
    int64_t workspace_bytes; /* its size */
    int64_t features_stride; /* 0: channels */
    int64_t out_stride;      /* 0: channels */
    lw_dtype dtype;          /* of features and out; 0: fp32 */
    int32_t reserved;        /* must be 0 */
    int64_t max_pairs;       /* for a size query with no map; num_inputs times its taps are always enough */
} lw_sparse_max_pool_args;

LW_API lw_status lw_sparse_max_pool(const lw_context *context, const lw_sparse_max_pool_args *args);
LW_API lw_status lw_sparse_max_pool_workspace_size(const lw_context *context, const lw_sparse_max_pool_args *args,
                                                   int64_t *bytes);

typedef struct lw_sparse_max_pool_backward_args {
    uint64_t size;                /* sizeof(lw_sparse_max_pool_backward_args) */
    int64_t num_inputs;           /* must be the map's */
    int64_t num_outputs;          /* must be the map's */
    int64_t channels;             /* at most LW_MAX_CHANNELS */
    const void *map;              /* from lw_conv_map() */
    int64_t map_bytes;            /* its size */
    const void *grad_out;         /* [num_outputs, channels] */
    const void *features;         /* [num_inputs, channels] */
    void *grad_features;          /* [num_inputs, channels] */
    void *workspace;              /* see lw_sparse_max_pool_backward_workspace_size() */
    int64_t workspace_bytes;      /* its size */
    int64_t grad_out_stride;      /* 0: channels */
    int64_t features_stride;      /* 0: channels */
    int64_t grad_features_stride; /* 0: channels */
    lw_dtype dtype;               /* of all three arrays; 0: fp32 */
    int32_t reserved;             /* must be 0 */
    int64_t max_pairs;            /* as in the forward call */
} lw_sparse_max_pool_backward_args;

LW_API lw_status lw_sparse_max_pool_backward(const lw_context *context, const lw_sparse_max_pool_backward_args *args);
LW_API lw_status lw_sparse_max_pool_backward_workspace_size(const lw_context *context,
                                                            const lw_sparse_max_pool_backward_args *args,
                                                            int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
