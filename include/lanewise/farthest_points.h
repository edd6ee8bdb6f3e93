/* Farthest point sampling: a cloud's first point, and then each time the one farthest from all that are taken. Ties go
 * to the lower row, so a count above the distinct points repeats the first. Distances are as in knn.h, and a point that
 * is not finite is never taken. */
#ifndef LANEWISE_FARTHEST_POINTS_H
#define LANEWISE_FARTHEST_POINTS_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_farthest_points_args {
    uint64_t size;       /* sizeof(lw_farthest_points_args) */
    int64_t num_points;  /* at most LW_MAX_ROWS */
    int64_t num_clouds;  /* at most LW_MAX_ROWS; 0 without ptr */
    int64_t count;       /* to take from each cloud; at most LW_MAX_ROWS */
    const float *points; /* [num_points, 3]: x, y, z. Wider rows take a stride */
    const void *ptr;     /* [num_clouds + 1]; starts at 0, never falls and ends at num_points; NULL: one cloud */
    int32_t *indices;    /* [num_clouds, count], or [count] without ptr: rows of `points`; -1 for a cloud with none */
    void *workspace;     /* see lw_farthest_points_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t points_stride;    /* 0: 3 */
    lw_index_type index_type; /* of ptr; 0: int32 */
    int32_t reserved;         /* 0 */
} lw_farthest_points_args;

LW_API lw_status lw_farthest_points(const lw_context *context, const lw_farthest_points_args *args);
LW_API lw_status lw_farthest_points_workspace_size(const lw_context *context, const lw_farthest_points_args *args,
                                                   int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
