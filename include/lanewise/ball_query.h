/* The first k points, by row and not by distance, with min_radius^2 <= d^2 < radius^2 from each query.
 * Distances, clouds and points that are not finite are as in knn.h, and the radii are squared in fp32. */
#ifndef LANEWISE_BALL_QUERY_H
#define LANEWISE_BALL_QUERY_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_ball_query_args {
    uint64_t size;            /* sizeof(lw_ball_query_args) */
    int64_t num_points;       /* at most LW_MAX_ROWS */
    int64_t num_queries;      /* at most LW_MAX_ROWS */
    int64_t num_clouds;       /* at most LW_MAX_ROWS; 0 without ptr */
    int64_t k;                /* at most LW_MAX_ROWS */
    const float *points;      /* [num_points, 3]: x, y, z. Wider rows take a stride */
    const float *queries;     /* [num_queries, 3] */
    const void *ptr;          /* [num_clouds + 1]; starts at 0, never falls and ends at num_points */
    const void *queries_ptr;  /* [num_clouds + 1]; likewise, and ends at num_queries */
    int32_t *indices;         /* [num_queries, k]: ascending rows of `points`, then -1 */
    void *workspace;          /* see lw_ball_query_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t points_stride;    /* 0: 3 */
    int64_t queries_stride;   /* 0: 3 */
    int64_t indices_stride;   /* 0: k */
    float radius;             /* at least 0 */
    float min_radius;         /* at least 0 */
    lw_index_type index_type; /* of ptr and queries_ptr; 0: int32 */
    int32_t reserved;         /* 0 */
} lw_ball_query_args;

LW_API lw_status lw_ball_query(const lw_context *context, const lw_ball_query_args *args);
LW_API lw_status lw_ball_query_workspace_size(const lw_context *context, const lw_ball_query_args *args,
                                              int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
