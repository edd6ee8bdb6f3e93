/* The kernels that search clouds of points. */
#ifndef LW_OPS_POINTS_TABLE_H
#define LW_OPS_POINTS_TABLE_H

#include "core/variants.h"
#include "ops/points/nodes.h"

/* Finite queries that lie close together, and where their results go. The lanes past `count` repeat the last. */
typedef struct lw_packet {
    float at[3][LW_FAN];
    int32_t *rows[LW_FAN];
    float *distances[LW_FAN]; /* may be NULL */
    int count;
} lw_packet;

/* The k nearest points, or the k lowest rows in a ball. */
typedef struct lw_goal {
    int64_t k;
    bool in_ball;
    float min_square, max_square; /* of the ball's radii */
} lw_goal;

/* `k` is at least 1, and `room` has lw_nearest_room(k) bytes. */
typedef void lw_nearest_fn(const lw_tree *tree, const lw_packet *packet, const lw_goal *goal, void *room);

LW_INLINE int64_t lw_nearest_room(int64_t k)
{
    return (k + 2) * LW_FAN * 8;
}

/* For each entry of a block or a node, its point that is farthest from those taken so far. */
typedef struct lw_farthest {
    float distance[LW_FAN];
    int32_t inverted_row[LW_FAN]; /* LW_NO_ROW minus it */
} lw_farthest;

typedef struct lw_farthest_job {
    const lw_tree *tree;
    lw_farthest *of_blocks, *of_nodes; /* scratch, laid out as the tree's own */
    const float *points;
    int64_t points_stride, count;
    int32_t *rows; /* [count] */
} lw_farthest_job;

typedef void lw_farthest_fn(const lw_farthest_job *job);

lw_nearest_fn LW_VARIANTS(nearest, LW_F32);
lw_farthest_fn LW_VARIANTS(farthest, LW_F32);

typedef struct lw_points_kernels {
    lw_nearest_fn *nearest;
    lw_farthest_fn *farthest;
} lw_points_kernels;

extern const lw_points_kernels lw_points_table[LW_NUM_ISAS][1];

#endif
