/* The spatial index of the family: a tree of bounding boxes for each cloud, in the workspace. This is the header
 * that other families include. */
#ifndef LW_OPS_POINTS_TREE_H
#define LW_OPS_POINTS_TREE_H

#include "ops/points/curve.h"
#include "ops/points/nodes.h"

typedef struct lw_forest {
    lw_clouds clouds;
    lw_curve curve;
    lw_tree *trees;
    lw_block *blocks;
    lw_node *nodes;
    int64_t num_blocks, num_nodes;
} lw_forest;

lw_forest lw_take_forest(lw_call *call, lw_clouds clouds);

/* Different clouds may be built at once. */
void lw_build_tree(const lw_forest *forest, int64_t cloud);

/* The nodes of all levels, in a tree whose level 0 has so many children. */
LW_INLINE int64_t lw_tree_nodes(int64_t children)
{
    return children / (LW_FAN / 2) + 2;
}

/* Makes a tree of nodes whose first `children` entries the caller has filled. */
lw_tree lw_link_nodes(lw_node *nodes, int64_t children);

#endif
