/* The kernels that search clouds of points, and the tree that they search. */
#ifndef LW_OPS_POINTS_TABLE_H
#define LW_OPS_POINTS_TABLE_H

#include "core/variants.h"

/* The points of a block and the children of a node; and the levels of nodes that LW_MAX_ROWS points need. */
enum { LW_FAN = 16, LW_MAX_LEVELS = 7 };

/* Fills a block or a node past its last entry, at an infinite distance from everything. */
enum { LW_NO_ROW = INT32_MAX };

typedef struct lw_block {
    float at[3][LW_FAN];
    int32_t row[LW_FAN];
} lw_block;

/* The bounds of each child. Its lowest row lets a search skip a child that could only lose a tie. */
typedef struct lw_node {
    float low[3][LW_FAN], high[3][LW_FAN];
    int32_t row[LW_FAN];
} lw_node;

/* The finite points of one cloud. Child j of node i is entry i * LW_FAN + j of the level below, and the blocks lie
 * below level 0. */
typedef struct lw_tree {
    const lw_block *blocks;
    const lw_node *levels[LW_MAX_LEVELS];
    int top; /* the level that is one node */
} lw_tree;

/* Finite queries that lie close together, and where their results go. The lanes past `count` repeat the last. */
typedef struct lw_packet {
    float at[3][LW_FAN];
    int32_t *rows[LW_FAN];
    float *distances[LW_FAN]; /* may be NULL */
    int count;
} lw_packet;

/* `k` is at least 1, and `room` has lw_nearest_room(k) bytes. */
typedef void lw_nearest_fn(const lw_tree *tree, const lw_packet *packet, int64_t k, void *room);

LW_INLINE int64_t lw_nearest_room(int64_t k)
{
    return (k + 2) * LW_FAN * 8;
}

lw_nearest_fn LW_VARIANTS(nearest, LW_F32);

typedef struct lw_points_kernels {
    lw_nearest_fn *nearest;
} lw_points_kernels;

extern const lw_points_kernels lw_points_table[LW_NUM_ISAS][1];

#endif
