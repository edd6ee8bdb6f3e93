/* Reductions of rows by group. Dynamic scatter has two steps: group the points by voxel once, then reduce any number of
 * feature arrays. lw_scatter() takes each row's target. */
#ifndef LANEWISE_SCATTER_H
#define LANEWISE_SCATTER_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Voxels ascend lexicographically, and the points of a voxel keep their order. A point with a negative coordinate is
 * dropped: such points come first in `argsort`, in their order. Of `prefix_sum` and `voxel_coors`, only the first
 * *num_voxels rows are written. */
typedef struct lw_group_points_args {
    uint64_t size;            /* sizeof(lw_group_points_args) */
    int64_t num_points;       /* at most LW_MAX_ROWS */
    int64_t ndim;             /* 1 to LW_MAX_DIMS */
    const void *coors;        /* [num_points, ndim], none above INT32_MAX */
    int32_t *prefix_sum;      /* [num_points] where each voxel starts in argsort */
    int32_t *argsort;         /* [num_points] the points, voxel by voxel */
    int32_t *voxel_coors;     /* [num_points, ndim]; NULL: not wanted */
    int64_t *num_voxels;      /* [1] */
    void *workspace;          /* see lw_group_points_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t coors_stride;     /* 0: ndim */
    lw_index_type index_type; /* of coors; 0: int32 */
    int32_t reserved;         /* must be 0 */
} lw_group_points_args;

LW_API lw_status lw_group_points(const lw_context *context, const lw_group_points_args *args);
LW_API lw_status lw_group_points_workspace_size(const lw_context *context, const lw_group_points_args *args,
                                                int64_t *bytes);

typedef int32_t lw_reduce;
enum {
    LW_REDUCE_MAX = 0, /* NaN wins */
    LW_REDUCE_SUM = 1,
    LW_REDUCE_MEAN = 2,
    LW_REDUCE_MIN = 3, /* NaN wins; for lw_scatter() only */
};

/* Voxel v reduces the rows argsort[prefix_sum[v] .. prefix_sum[v + 1]) of feats, and the last voxel ends at num_points.
 * The rows before prefix_sum[0] are dropped points. An empty voxel gives 0.
 *
 * In compare_mask, channel c is bit c % 8 of byte c / 8. For each voxel and channel, the first row in argsort order
 * that holds the maximum has that bit set. All other bits are 0. */
typedef struct lw_dynamic_scatter_args {
    uint64_t size;              /* sizeof(lw_dynamic_scatter_args) */
    int64_t num_points;         /* at most LW_MAX_ROWS */
    int64_t num_voxels;         /* at most LW_MAX_ROWS */
    int64_t channels;           /* at most LW_MAX_CHANNELS */
    const void *feats;          /* [num_points, channels] */
    const void *prefix_sum;     /* [num_voxels], from 0 to num_points, never falling */
    const void *argsort;        /* [num_points], a permutation */
    void *voxel_feats;          /* [num_voxels, channels] */
    uint8_t *compare_mask;      /* [num_points, ceil(channels / 8)], for max only; NULL: not wanted */
    void *workspace;            /* see lw_dynamic_scatter_workspace_size() */
    int64_t workspace_bytes;    /* its size */
    int64_t feats_stride;       /* 0: channels */
    int64_t voxel_feats_stride; /* 0: channels */
    lw_reduce reduce;           /* 0: max */
    lw_dtype dtype;             /* of feats and voxel_feats; 0: fp32 */
    lw_index_type index_type;   /* of prefix_sum and argsort; 0: int32 */
    int32_t reserved;           /* must be 0 */
} lw_dynamic_scatter_args;

LW_API lw_status lw_dynamic_scatter(const lw_context *context, const lw_dynamic_scatter_args *args);
LW_API lw_status lw_dynamic_scatter_workspace_size(const lw_context *context, const lw_dynamic_scatter_args *args,
                                                   int64_t *bytes);

/* Sum copies a voxel's gradient to its rows, mean divides it by their count, and max follows the mask. Dropped rows
 * get 0. */
typedef struct lw_dynamic_scatter_backward_args {
    uint64_t size;               /* sizeof(lw_dynamic_scatter_backward_args) */
    int64_t num_points;          /* at most LW_MAX_ROWS */
    int64_t num_voxels;          /* at most LW_MAX_ROWS */
    int64_t channels;            /* at most LW_MAX_CHANNELS */
    const void *grad_out;        /* [num_voxels, channels] */
    const void *prefix_sum;      /* as in the forward call */
    const void *argsort;         /* as in the forward call */
    const uint8_t *compare_mask; /* from the forward call; needed for max, and for max only */
    void *grad_feats;            /* [num_points, channels] */
    void *workspace;             /* see lw_dynamic_scatter_backward_workspace_size() */
    int64_t workspace_bytes;     /* its size */
    int64_t grad_out_stride;     /* 0: channels */
    int64_t grad_feats_stride;   /* 0: channels */
    lw_reduce reduce;            /* 0: max */
    lw_dtype dtype;              /* of grad_out and grad_feats; 0: fp32 */
    lw_index_type index_type;    /* of prefix_sum and argsort; 0: int32 */
    int32_t reserved;            /* must be 0 */
} lw_dynamic_scatter_backward_args;

LW_API lw_status lw_dynamic_scatter_backward(const lw_context *context, const lw_dynamic_scatter_backward_args *args);
LW_API lw_status lw_dynamic_scatter_backward_workspace_size(const lw_context *context,
                                                            const lw_dynamic_scatter_backward_args *args,
                                                            int64_t *bytes);

/* out[t] reduces the rows of src whose index is t, and is 0 if there are none. */
typedef struct lw_scatter_args {
    uint64_t size;       /* sizeof(lw_scatter_args) */
    int64_t num_rows;    /* at most LW_MAX_ROWS */
    int64_t num_targets; /* at most LW_MAX_ROWS */
    int64_t channels;    /* at most LW_MAX_CHANNELS */
    const void *src;     /* [num_rows, channels] */
    const void *index;   /* [num_rows], each below num_targets */
    void *out;           /* [num_targets, channels] */
    int32_t *arg;        /* [num_targets, channels]: the first row with the max or min, or num_rows; NULL: not wanted */
    void *workspace;     /* see lw_scatter_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t src_stride;       /* 0: channels */
    int64_t out_stride;       /* 0: channels */
    lw_reduce reduce;         /* 0: max */
    lw_dtype dtype;           /* of src and out; 0: fp32 */
    lw_index_type index_type; /* of index; 0: int32 */
    int32_t reserved;         /* must be 0 */
} lw_scatter_args;

LW_API lw_status lw_scatter(const lw_context *context, const lw_scatter_args *args);
LW_API lw_status lw_scatter_workspace_size(const lw_context *context, const lw_scatter_args *args, int64_t *bytes);

/* Members that the forward call has too mean the same here. */
typedef struct lw_scatter_backward_args {
    uint64_t size; /* sizeof(lw_scatter_backward_args) */
    int64_t num_rows;
    int64_t num_targets;
    int64_t channels;
    void *grad_src; /* [num_rows, channels] */
    const void *index;
    const void *grad_out; /* [num_targets, channels] */
    const int32_t *arg;   /* needed for max and min, and for those only */
    void *workspace;      /* see lw_scatter_backward_workspace_size() */
    int64_t workspace_bytes;
    int64_t grad_src_stride; /* 0: channels */
    int64_t grad_out_stride; /* 0: channels */
    lw_reduce reduce;
    lw_dtype dtype;
    lw_index_type index_type;
    int32_t reserved;
} lw_scatter_backward_args;

LW_API lw_status lw_scatter_backward(const lw_context *context, const lw_scatter_backward_args *args);
LW_API lw_status lw_scatter_backward_workspace_size(const lw_context *context, const lw_scatter_backward_args *args,
                                                    int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
