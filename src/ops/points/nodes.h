/* The layout of a tree of bounding boxes, which kernels walk. */
#ifndef LW_OPS_POINTS_NODES_H
#define LW_OPS_POINTS_NODES_H

#include "core/base.h"

/* The points of a block and the children of a node; and the levels of nodes that LW_MAX_ROWS items need. */
enum { LW_FAN = 16, LW_MAX_LEVELS = 8 };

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

/* Child j of node i is entry i * LW_FAN + j of the level below. Below level 0 lie the blocks of a cloud's finite
 * points, or else its children are the items themselves. The levels follow each other in memory. */
typedef struct lw_tree {
    const lw_block *blocks;
    int64_t num_blocks;
    const lw_node *levels[LW_MAX_LEVELS];
    int top; /* the level that is one node */
} lw_tree;

#endif
