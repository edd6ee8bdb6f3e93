#include "ops/points/tree.h"

/* Where a cloud's blocks and nodes begin. These leave room for its tree without a look at the other clouds. */
static int64_t first_block(int64_t cloud, int64_t first_row)
{
    return first_row / LW_FAN + cloud;
}

static int64_t first_node(int64_t cloud, int64_t first_row)
{
    return first_row / (LW_FAN * LW_FAN / 2) + 2 * cloud;
}

lw_forest lw_take_forest(lw_call *call, lw_clouds clouds)
{
    lw_forest forest = {.clouds = clouds, .curve = lw_take_curve(call, clouds.num_rows)};
    forest.trees = lw_take(call, clouds.count, sizeof *forest.trees);
    forest.num_blocks = first_block(clouds.count, clouds.num_rows);
    forest.num_nodes = first_node(clouds.count, clouds.num_rows);
    forest.blocks = lw_take(call, forest.num_blocks, sizeof *forest.blocks);
    forest.nodes = lw_take(call, forest.num_nodes, sizeof *forest.nodes);
    return forest;
}

/* Makes child `j` of a level the bounds of the first `count` entries of a block or another node. */
LW_INLINE void bound(lw_node *level, int64_t j, float low[3][LW_FAN], float high[3][LW_FAN], const int32_t *rows,
                     int64_t count)
{
    lw_node *node = &level[j / LW_FAN];
    for (int axis = 0; axis < 3; axis++) {
        float min = INFINITY, max = -INFINITY;
        for (int64_t i = 0; i < count; i++) {
            min = min < low[axis][i] ? min : low[axis][i];
            max = max > high[axis][i] ? max : high[axis][i];
        }
        node->low[axis][j % LW_FAN] = min;
        node->high[axis][j % LW_FAN] = max;
    }
    int32_t lowest = LW_NO_ROW;
    for (int64_t i = 0; i < count; i++)
        lowest = lowest < rows[i] ? lowest : rows[i];
    node->row[j % LW_FAN] = lowest;
}

lw_tree lw_link_nodes(lw_node *nodes, int64_t children)
{
    for (lw_tree tree = {0};; tree.top++) {
        const int64_t count = lw_max(1, lw_ceil_div(children, LW_FAN));
        for (int64_t j = children; j < count * LW_FAN; j++)
            bound(nodes, j, NULL, NULL, NULL, 0);
        tree.levels[tree.top] = nodes;
        if (count == 1)
            return tree;
        for (int64_t j = 0; j < count; j++)
            bound(nodes + count, j, nodes[j].low, nodes[j].high, nodes[j].row, LW_FAN);
        nodes += count;
        children = count;
    }
}

void lw_build_tree(const lw_forest *forest, int64_t cloud)
{
    const int64_t first = lw_cloud_start(&forest->clouds, cloud);
    const int32_t *rows = forest->curve.rows + first;
    lw_block *blocks = forest->blocks + first_block(cloud, first);
    lw_node *nodes = forest->nodes + first_node(cloud, first);

    const int64_t points = lw_order_cloud(&forest->curve, &forest->clouds, cloud), count = lw_ceil_div(points, LW_FAN);
    for (int64_t i = 0; i < count * LW_FAN; i++) {
        lw_block *block = &blocks[i / LW_FAN];
        block->row[i % LW_FAN] = i < points ? rows[i] : LW_NO_ROW;
        for (int axis = 0; axis < 3; axis++)
            block->at[axis][i % LW_FAN] = i < points ? lw_point(&forest->clouds, rows[i])[axis] : INFINITY;
    }
    for (int64_t j = 0; j < count; j++)
        bound(nodes, j, blocks[j].at, blocks[j].at, blocks[j].row, lw_min(LW_FAN, points - j * LW_FAN));
    forest->trees[cloud] = lw_link_nodes(nodes, count);
    forest->trees[cloud].blocks = blocks;
    forest->trees[cloud].num_blocks = count;
}
