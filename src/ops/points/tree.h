/* The spatial index of the family: a tree of bounding boxes for each cloud, in the workspace. */
#ifndef LW_OPS_POINTS_TREE_H
#define LW_OPS_POINTS_TREE_H

#include "ops/points/curve.h"
#include "ops/points/table.h"

typedef struct lw_forest {
    lw_clouds clouds;
    lw_curve curve;
    lw_tree *trees;
    lw_block *blocks;
    lw_node *nodes;
} lw_forest;

lw_forest lw_take_forest(lw_call *call, lw_clouds clouds);

/* Different clouds may be built at once. */
void lw_build_tree(const lw_forest *forest, int64_t cloud);

#endif
