/* Points into the cells of a grid. On each axis cell = floor((p - min) / size), in fp32 with a true division, and a
 * point is kept when 0 <= cell < grid; NaN and inf are dropped. Sizes and ranges are given as (x, y, z), and
 * coordinates come out as (z, y, x). Time and memory follow the points, not the grid. */
#ifndef LANEWISE_VOXELIZE_H
#define LANEWISE_VOXELIZE_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The grid as (z, y, x): round((max - min) / size) in fp32, halves away from zero. Each axis must have from 1 to
 * INT32_MAX cells, and the whole grid fewer than 2^63 - 1. */
LW_API lw_status lw_voxel_grid_shape(const float voxel_size[3], const float point_range[6], int64_t shape[3]);

typedef struct lw_dynamic_voxelize_args {
    uint64_t size;         /* sizeof(lw_dynamic_voxelize_args) */
    int64_t num_points;    /* at most LW_MAX_ROWS */
    int64_t channels;      /* x, y, z and any further features; 3 to LW_MAX_CHANNELS */
    const void *points;    /* [num_points, channels] */
    int32_t *coors;        /* [num_points, 3]; -1 in all three for a dropped point */
    float voxel_size[3];   /* x, y, z */
    float point_range[6];  /* the minimum x, y, z, then the maximum */
    lw_dtype dtype;        /* of points; 0: fp32 */
    int64_t points_stride; /* 0: channels */
    int64_t coors_stride;  /* 4 leaves a column for the batch; 0: 3 */
} lw_dynamic_voxelize_args;

/* Each point's cell. Needs no workspace. */
LW_API lw_status lw_dynamic_voxelize(const lw_context *context, const lw_dynamic_voxelize_args *args);

/* Voxels come in order of first appearance and keep their first max_points points. Past max_voxels no voxel opens, but
 * points still join open ones. Outputs need room for V = min(num_points, max_voxels) voxels, of which only the first
 * *num_voxels are written. To need less, count them first, without `voxels`, and give that number as max_voxels. */
typedef struct lw_voxelize_args {
    uint64_t size;           /* sizeof(lw_voxelize_args) */
    int64_t num_points;      /* at most LW_MAX_ROWS */
    int64_t channels;        /* x, y, z and any further features; 3 to LW_MAX_CHANNELS */
    int64_t max_points;      /* in a voxel; at most LW_MAX_ROWS */
    int64_t max_voxels;      /* at most LW_MAX_ROWS */
    const void *points;      /* [num_points, channels] */
    void *voxels;            /* [V, max_points, channels], zero-padded; NULL: not wanted */
    void *means;             /* [V, channels], the mean of the points that each voxel keeps; NULL: not wanted */
    int32_t *coors;          /* [V, 3] */
    int32_t *counts;         /* [V] points kept; NULL: not wanted */
    int64_t *num_voxels;     /* [1] */
    void *workspace;         /* see lw_voxelize_workspace_size() */
    int64_t workspace_bytes; /* its size */
    float voxel_size[3];     /* x, y, z */
    float point_range[6];    /* the minimum x, y, z, then the maximum */
    lw_dtype dtype;          /* of points, voxels and means; 0: fp32 */
    int64_t points_stride;   /* 0: channels */
    int64_t coors_stride;    /* 4 leaves a column for the batch; 0: 3 */
    int32_t *rows;           /* [num_points] each point's voxel, past max_points too, or -1; NULL: not wanted */
} lw_voxelize_args;

LW_API lw_status lw_voxelize(const lw_context *context, const lw_voxelize_args *args);
LW_API lw_status lw_voxelize_workspace_size(const lw_context *context, const lw_voxelize_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
