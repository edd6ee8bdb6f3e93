/* Multi-scale deformable attention. For each query and head, the sum over levels and points of a weight times the
 * bilinear sample of that head's channels at (x * width - 0.5, y * height - 0.5), computed in fp32 with no FMA.
 *
 * A corner outside the map counts as 0, so a sample just outside (0, 1) still adds something. One that is farther out,
 * or not finite, adds nothing, whatever its weight. */
#ifndef LANEWISE_ATTENTION_H
#define LANEWISE_ATTENTION_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_deformable_attention_args {
    uint64_t size;                  /* sizeof(lw_deformable_attention_args) */
    int64_t batch_size;             /* at most LW_MAX_ROWS */
    int64_t pixels;                 /* of all levels, in one batch item; at most LW_MAX_ROWS */
    int64_t heads;                  /* heads * channels is at most LW_MAX_CHANNELS */
    int64_t channels;               /* of one head */
    int64_t queries;                /* 4 * queries * levels * points is at most LW_MAX_ROWS */
    int64_t levels;                 /* of the feature pyramid */
    int64_t points;                 /* of one query, head and level */
    const void *value;              /* [batch_size, pixels, heads, channels] */
    const void *spatial_shapes;     /* [levels, 2] as (height, width) */
    const void *level_start_index;  /* [levels]; pixel (row, col) is start + row * width + col */
    const void *sampling_locations; /* [batch_size, queries, heads, levels, points, 2] as (x, y) */
    const void *attention_weights;  /* [batch_size, queries, heads, levels, points] */
    void *out;                      /* [batch_size, queries, heads, channels] */
    void *workspace;                /* see lw_deformable_attention_workspace_size() */
    int64_t workspace_bytes;        /* its size */
    lw_dtype dtype;                 /* of value and out; 0: fp32 */
    lw_dtype location_dtype;        /* of sampling_locations: fp32 or `dtype`; 0: fp32 */
    lw_dtype weights_dtype;         /* of attention_weights: fp32 or `dtype`; 0: fp32 */
    lw_index_type index_type;       /* of spatial_shapes and level_start_index; 0: int32 */
} lw_deformable_attention_args;

LW_API lw_status lw_deformable_attention(const lw_context *context, const lw_deformable_attention_args *args);
LW_API lw_status lw_deformable_attention_workspace_size(const lw_context *context,
                                                        const lw_deformable_attention_args *args, int64_t *bytes);

/* Members that the forward call has too mean the same here. Each gradient has its input's shape and type. */
typedef struct lw_deformable_attention_backward_args {
    uint64_t size; /* sizeof(lw_deformable_attention_backward_args) */
    int64_t batch_size;
    int64_t pixels;
    int64_t heads;
    int64_t channels;
    int64_t queries;
    int64_t levels;
    int64_t points;
    const void *value;
    const void *spatial_shapes;
    const void *level_start_index;
    const void *sampling_locations;
    const void *attention_weights;
    const void *grad_out; /* [batch_size, queries, heads, channels], of `dtype` */
    void *workspace;      /* see lw_deformable_attention_backward_workspace_size() */
    int64_t workspace_bytes;
    lw_dtype dtype;
    lw_dtype location_dtype;
    lw_dtype weights_dtype;
    lw_index_type index_type;
    void *grad_value;     /* NULL: not wanted */
    void *grad_locations; /* NULL: not wanted */
    void *grad_weights;   /* NULL: not wanted */
} lw_deformable_attention_backward_args;

LW_API lw_status lw_deformable_attention_backward(const lw_context *context,
                                                  const lw_deformable_attention_backward_args *args);
LW_API lw_status lw_deformable_attention_backward_workspace_size(const lw_context *context,
                                                                 const lw_deformable_attention_backward_args *args,
                                                                 int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
