/* Reads boxes, and puts them in a tree of their upright bounds, so that each meets only those that are near it. */
#ifndef LW_OPS_BOXES_INDEX_H
#define LW_OPS_BOXES_INDEX_H

#include "lanewise/boxes.h"
#include "ops/boxes/table.h"
#include "ops/points/tree.h"

/* For one box or one point, in bytes that take as long to read. */
enum { LW_BOX_COST = 512 };

lw_status lw_check_box_columns(const lw_call *call, int64_t columns);

/* A box of 5 columns reaches over every finite z. */
lw_box lw_read_box(const float *row, int64_t columns);

/* Its third axis holds `layer` alone. Only boxes of one layer can touch. */
lw_bounds lw_box_bounds(const lw_box *box, float layer);

typedef struct lw_box_index {
    int64_t count;
    lw_box *boxes;
    float (*centres)[3]; /* x, y and the layer; NaN for an empty box */
    lw_curve curve;
    lw_node *nodes;
    lw_tree tree;
    lw_scratch found; /* [count] rows, for each task */
} lw_box_index;

lw_box_index lw_take_box_index(lw_call *call, int64_t count, int32_t slots);

typedef struct lw_box_rows {
    const float *data;
    int64_t columns, stride;
    const int32_t *order; /* the row of each of the index's boxes; NULL: its own */
    lw_indices labels;    /* by row, and each a layer, though large ones may share one; no data: 0 */
} lw_box_rows;

void lw_build_box_index(const lw_call *call, lw_box_index *index, lw_box_rows rows);

/* Intersection over union, from the two sizes and what they share. */
LW_INLINE float lw_iou(double shared, double a, double b)
{
    return shared > 0 ? (float)(shared / (a + b - shared)) : 0;
}

#endif
