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
    forest.blocks = lw_take(call, first_block(clouds.count, clouds.num_rows), sizeof *forest.blocks);
    forest.nodes = lw_take(call, first_node(clouds.count, clouds.num_rows), sizeof *forest.nodes);
    return forest;
}

/* Makes child `j` of `node` the bounds of the first `count` entries of a block or another node. */
LW_INLINE void bound(lw_node *node, int64_t j, float low[3][LW_FAN], float high[3][LW_FAN], const int32_t *rows,
                     int64_t count)
{
    for (int axis = 0; axis < 3; axis++) {
        float min = INFINITY, max = -INFINITY;
        for (int64_t i = 0; i < count; i++) {
            min = min < low[axis][i] ? min : low[axis][i];
            max = max > high[axis][i] ? max : high[axis][i];
        }
        node->low[axis][j] = min;
        node->high[axis][j] = max;
    }
    int32_t lowest = LW_NO_ROW;
    for (int64_t i = 0; i < count; i++)
        lowest = lowest < rows[i] ? lowest : rows[i];
    node->row[j] = lowest;
}

void lw_build_tree(const lw_forest *forest, int64_t cloud)
{
    const int64_t first = lw_cloud_start(&forest->clouds, cloud);
    const int32_t *rows = forest->curve.rows + first;
    lw_block *blocks = forest->blocks + first_block(cloud, first);
    lw_node *nodes = forest->nodes + first_node(cloud, first), *below = NULL;
    lw_tree *tree = &forest->trees[cloud];

    int64_t entries = lw_order_cloud(&forest->curve, &forest->clouds, cloud);
    for (int64_t i = 0; i < lw_round_up(entries, LW_FAN); i++) {
        lw_block *block = &blocks[i / LW_FAN];
        block->row[i % LW_FAN] = i < entries ? rows[i] : LW_NO_ROW;
        for (int axis = 0; axis < 3; axis++)
            block->at[axis][i % LW_FAN] = i < entries ? lw_point(&forest->clouds, rows[i])[axis] : INFINITY;
    }

    *tree = (lw_tree){.blocks = blocks, .top = -1};
    do {
        const int64_t children = lw_ceil_div(entries, LW_FAN), count = lw_max(1, lw_ceil_div(children, LW_FAN));
        for (int64_t i = 0; i < count * LW_FAN; i++) {
            const int64_t size = lw_min(LW_FAN, entries - i * LW_FAN);
            if (size <= 0)
                bound(&nodes[i / LW_FAN], i % LW_FAN, NULL, NULL, NULL, 0);
            else if (below)
                bound(&nodes[i / LW_FAN], i % LW_FAN, below[i].low, below[i].high, below[i].row, size);
            else
                bound(&nodes[i / LW_FAN], i % LW_FAN, blocks[i].at, blocks[i].at, blocks[i].row, size);
        }
        tree->levels[++tree->top] = below = nodes;
        nodes += count;
        entries = children;
    } while (entries > LW_FAN);
}
