/* Walks a tree of upright bounds, a node's children at a time. */
#include "ops/boxes/table.h"
#include "vector/template.h"

LW_INLINE uint32_t touched_children(const lw_node *node, const lw_bounds *bounds)
{
    uint32_t apart = 0;
    FOR_UNROLLED(v, LW_FAN / VEC_LANES)
        FOR_UNROLLED(axis, 3) {
            const vec low = vec_load(&node->low[axis][v * VEC_LANES], VEC_LANES);
            const vec high = vec_load(&node->high[axis][v * VEC_LANES], VEC_LANES);
            apart |= (vec_mask_to_bits(vec_less(high, vec_set(bounds->low[axis]))) |
                      vec_mask_to_bits(vec_less(vec_set(bounds->high[axis]), low)))
                     << v * VEC_LANES;
        }
    return apart ^ ((1U << LW_FAN) - 1);
}

int64_t KERNEL(touching)(const lw_tree *tree, const lw_bounds *bounds, int32_t *rows)
{
    uint32_t left[LW_MAX_LEVELS]; /* the children still to visit, in each node on the way down */
    int64_t count = 0, index = 0;
    int level = tree->top;
    for (;;) {
        const lw_node *node = &tree->levels[level][index];
        left[level] = touched_children(node, bounds);
        for (; !level && left[0]; left[0] &= left[0] - 1)
            rows[count++] = node->row[__builtin_ctz(left[0])];
        for (; !left[level]; level++, index /= LW_FAN)
            if (level == tree->top)
                return count;
        index = index * LW_FAN + __builtin_ctz(left[level]);
        left[level] &= left[level] - 1;
        level--;
    }
}
