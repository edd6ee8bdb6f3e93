/* The k nearest points to each query, by ascending squared distance and then by row.
 * A squared distance is (dx*dx + dy*dy) + dz*dz in fp32, unfused, so every ISA gives the bits of the plain loop.
 * A point that is not finite is nobody's neighbour, and such a query has none. */
#ifndef LANEWISE_KNN_H
#define LANEWISE_KNN_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `ptr` and `queries_ptr` split the rows into clouds, and a query sees its own cloud only. Give both or neither. */
typedef struct lw_knn_args {
    uint64_t size;            /* sizeof(lw_knn_args) */
    int64_t num_points;       /* at most LW_MAX_ROWS */
    int64_t num_queries;      /* at most LW_MAX_ROWS */
    int64_t num_clouds;       /* at most LW_MAX_ROWS; 0 without ptr */
    int64_t k;                /* at most LW_MAX_ROWS; may exceed a cloud's points */
    const float *points;      /* [num_points, 3]: x, y, z. Wider rows take a stride */
    const float *queries;     /* [num_queries, 3] */
    const void *ptr;          /* [num_clouds + 1]; starts at 0, never falls and ends at num_points */
    const void *queries_ptr;  /* [num_clouds + 1]; likewise, and ends at num_queries */
    int32_t *indices;         /* [num_queries, k]: rows of `points`, then -1 for each missing neighbour */
    float *distances;         /* [num_queries, k]: squared, and infinity for those; may be NULL */
    void *workspace;          /* see lw_knn_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t points_stride;    /* 0: 3 */
    int64_t queries_stride;   /* 0: 3 */
    int64_t indices_stride;   /* 0: k */
    int64_t distances_stride; /* 0: k */
    lw_index_type index_type; /* of ptr and queries_ptr; 0: int32 */
    int32_t reserved;         /* 0 */
} lw_knn_args;

LW_API lw_status lw_knn(const lw_context *context, const lw_knn_args *args);
LW_API lw_status lw_knn_workspace_size(const lw_context *context, const lw_knn_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
