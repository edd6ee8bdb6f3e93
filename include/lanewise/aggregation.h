/* Deformable aggregation, from Sparse4D. out[b,a,c] is the sum over points, cameras and levels of
 * weights[b,a,point,camera,level,c / (channels / groups)] times the bilinear sample of that map at
 * (x * width - 0.5, y * height - 0.5), computed in fp32 with no FMA.
 *
 * A (point, camera) is skipped, its weights unread, unless 0 < x < 1 and 0 < y < 1; so NaN is skipped. A corner outside
 * the map adds nothing. */
#ifndef LANEWISE_AGGREGATION_H
#define LANEWISE_AGGREGATION_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_deformable_aggregation_args {
    uint64_t size;                 /* sizeof(lw_deformable_aggregation_args) */
    int64_t batch_size;            /* at most LW_MAX_ROWS */
    int64_t pixels;                /* rows of features in one batch item; at most LW_MAX_ROWS */
    int64_t channels;              /* at most LW_MAX_CHANNELS */
    int64_t anchors;               /* 4 * anchors * points * cameras * levels is at most LW_MAX_ROWS */
    int64_t points;                /* in each anchor */
    int64_t cameras;               /* each has `levels` maps */
    int64_t levels;                /* of the feature pyramid */
    int64_t groups;                /* divides channels */
    const void *features;          /* [batch_size, pixels, channels] */
    const void *spatial_shape;     /* [cameras, levels, 2] as (height, width) */
    const void *scale_start_index; /* [cameras, levels]; pixel (row, col) is row start + row * width + col */
    const void *sampling_location; /* [batch_size, anchors, points, cameras, 2] as (x, y) */
    const void *weights;           /* [batch_size, anchors, points, cameras, levels, groups] */
    void *out;                     /* [batch_size, anchors, channels] */
    void *workspace;               /* see lw_deformable_aggregation_workspace_size() */
    int64_t workspace_bytes;       /* its size */
    int64_t features_stride;       /* from pixel to pixel, also across batch items; 0: channels */
    lw_dtype dtype;                /* of features and out; 0: fp32 */
    lw_dtype location_dtype;       /* of sampling_location: fp32 or `dtype`; 0: fp32 */
    lw_dtype weights_dtype;        /* of weights: fp32 or `dtype`; 0: fp32 */
    lw_index_type index_type;      /* of spatial_shape and scale_start_index; 0: int32 */
} lw_deformable_aggregation_args;

LW_API lw_status lw_deformable_aggregation(const lw_context *context, const lw_deformable_aggregation_args *args);
LW_API lw_status lw_deformable_aggregation_workspace_size(const lw_context *context,
                                                          const lw_deformable_aggregation_args *args, int64_t *bytes);

/* Members that the forward call has too mean the same here. Each gradient has its input's shape and type, and is
 * contiguous. A skipped sample's gradients are 0. */
typedef struct lw_deformable_aggregation_backward_args {
    uint64_t size; /* sizeof(lw_deformable_aggregation_backward_args) */
    int64_t batch_size;
    int64_t pixels;
    int64_t channels;
    int64_t anchors;
    int64_t points;
    int64_t cameras;
    int64_t levels;
    int64_t groups;
    const void *grad_out; /* [batch_size, anchors, channels], of `dtype` */
    const void *features;
    const void *spatial_shape;
    const void *scale_start_index;
    const void *sampling_location;
    const void *weights;
    void *grad_features; /* NULL: not wanted */
    void *grad_location; /* NULL: not wanted */
    void *grad_weights;  /* NULL: not wanted */
    void *workspace;     /* see lw_deformable_aggregation_backward_workspace_size() */
    int64_t workspace_bytes;
    int64_t features_stride;
    lw_dtype dtype;
    lw_dtype location_dtype;
    lw_dtype weights_dtype;
    lw_index_type index_type;
} lw_deformable_aggregation_backward_args;

LW_API lw_status lw_deformable_aggregation_backward(const lw_context *context,
                                                    const lw_deformable_aggregation_backward_args *args);
LW_API lw_status lw_deformable_aggregation_backward_workspace_size(const lw_context *context,
                                                                   const lw_deformable_aggregation_backward_args *args,
                                                                   int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
