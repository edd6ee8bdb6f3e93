/* Sparse rows into a dense grid that is zero elsewhere. Of rows with the same coordinates the first is taken, and only
 * it gets a gradient. The dense array is [batch_size, channels, z, y, x], or [batch_size, z, y, x, channels]. */
#ifndef LANEWISE_DENSE_H
#define LANEWISE_DENSE_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_to_dense_args {
    uint64_t size;                      /* sizeof(lw_to_dense_args) */
    int64_t num_voxels;                 /* at most LW_MAX_ROWS */
    int64_t channels;                   /* at most LW_MAX_CHANNELS */
    int64_t ndim;                       /* 1 to LW_MAX_DIMS */
    int64_t batch_size;                 /* at most LW_MAX_ROWS */
    int64_t spatial_shape[LW_MAX_DIMS]; /* the first ndim are read; each at most INT32_MAX */
    const void *features;               /* [num_voxels, channels] */
    const void *indices;                /* [num_voxels, 1 + ndim] as (batch, z, y, x), in any row order */
    void *out;                          /* the dense array */
    void *workspace;                    /* see lw_to_dense_workspace_size() */
    int64_t workspace_bytes;            /* its size */
    int64_t features_stride;            /* 0: channels */
    int64_t indices_stride;             /* 0: 1 + ndim */
    lw_dtype dtype;                     /* of features and out; 0: fp32 */
    lw_index_type index_type;           /* of indices; 0: int32 */
    int32_t channels_last;              /* 1 or 0 */
    int32_t reserved;                   /* must be 0 */
} lw_to_dense_args;

LW_API lw_status lw_to_dense(const lw_context *context, const lw_to_dense_args *args);
LW_API lw_status lw_to_dense_workspace_size(const lw_context *context, const lw_to_dense_args *args, int64_t *bytes);

typedef struct lw_to_dense_backward_args {
    uint64_t size;                      /* sizeof(lw_to_dense_backward_args) */
    int64_t num_voxels;                 /* at most LW_MAX_ROWS */
    int64_t channels;                   /* at most LW_MAX_CHANNELS */
    int64_t ndim;                       /* 1 to LW_MAX_DIMS */
    int64_t batch_size;                 /* at most LW_MAX_ROWS */
    int64_t spatial_shape[LW_MAX_DIMS]; /* the first ndim are read; each at most INT32_MAX */
    const void *grad_out;               /* the dense array's gradient */
    const void *indices;                /* [num_voxels, 1 + ndim] */
    void *grad_features;                /* [num_voxels, channels] */
    void *workspace;                    /* see lw_to_dense_backward_workspace_size() */
    int64_t workspace_bytes;            /* its size */
    int64_t grad_features_stride;       /* 0: channels */
    int64_t indices_stride;             /* 0: 1 + ndim */
    lw_dtype dtype;                     /* of grad_out and grad_features; 0: fp32 */
    lw_index_type index_type;           /* of indices; 0: int32 */
    int32_t channels_last;              /* 1 or 0 */
    int32_t reserved;                   /* must be 0 */
} lw_to_dense_backward_args;

LW_API lw_status lw_to_dense_backward(const lw_context *context, const lw_to_dense_backward_args *args);
LW_API lw_status lw_to_dense_backward_workspace_size(const lw_context *context, const lw_to_dense_backward_args *args,
                                                     int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
