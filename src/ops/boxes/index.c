#include "ops/boxes/index.h"

#include <float.h>

lw_status lw_check_box_columns(const lw_call *call, int64_t columns)
{
    if (columns != 5 && columns != 7)
        return lw_fail(call, LW_ERROR_ARGUMENT, "columns is %" PRId64 ", but must be 5 or 7", columns);
    return LW_OK;
}

lw_box lw_read_box(const float *row, int64_t columns)
{
    const bool solid = columns == 7;
    const float *sizes = row + (solid ? 3 : 2);
    bool valid = sizes[0] > 0 && sizes[1] > 0 && (!solid || sizes[2] > 0);
    for (int64_t i = 0; i < columns; i++)
        valid = valid && isfinite(row[i]);
    if (!valid)
        return (lw_box){0};
    const double heading = row[columns - 1];
    return (lw_box){row[0],         row[1],         solid ? row[2] : 0,
                    sizes[0] / 2.0, sizes[1] / 2.0, solid ? sizes[2] / 2.0 : FLT_MAX,
                    cos(heading),   sin(heading)};
}

/* Rounding keeps order, so bounds that touch still do as floats. */
lw_bounds lw_box_bounds(const lw_box *box, float layer)
{
    const double x = fabs(box->cos) * box->half_x + fabs(box->sin) * box->half_y;
    const double y = fabs(box->sin) * box->half_x + fabs(box->cos) * box->half_y;
    return (lw_bounds){{(float)(box->x - x), (float)(box->y - y), layer},
                       {(float)(box->x + x), (float)(box->y + y), layer}};
}

lw_box_index lw_take_box_index(lw_call *call, int64_t count, int32_t slots)
{
    lw_box_index index = {count, .curve = lw_take_curve(call, count)};
    index.boxes = lw_take(call, count, sizeof *index.boxes);
    index.centres = lw_take(call, count, sizeof *index.centres);
    index.nodes = lw_take(call, lw_tree_nodes(count), sizeof *index.nodes);
    index.found = lw_take_scratch(call, slots, count * (int64_t)sizeof(int32_t));
    return index;
}

typedef struct reading {
    const lw_box_index *index;
    lw_box_rows rows;
} reading;

static void read_boxes(const void *shared, int64_t first, int64_t count)
{
    const reading *job = shared;
    for (int64_t i = first; i < first + count; i++) {
        const int64_t row = job->rows.order ? job->rows.order[i] : i;
        const lw_box box = job->index->boxes[i] =
            lw_read_box(job->rows.data + row * job->rows.stride, job->rows.columns);
        float *centre = job->index->centres[i];
        centre[0] = box.half_x > 0 ? (float)box.x : NAN;
        centre[1] = (float)box.y;
        centre[2] = job->rows.labels.data ? (float)lw_index(job->rows.labels, row) : 0;
    }
}

void lw_build_box_index(const lw_call *call, lw_box_index *index, lw_box_rows rows)
{
    lw_run_ranges(call, index->count, LW_BOX_COST, read_boxes, &(reading){index, rows});
    const lw_clouds centres = {(const float *)index->centres, index->count, 3, .count = 1};
    const int64_t count = lw_order_cloud(&index->curve, &centres, 0);
    for (int64_t i = 0; i < count; i++) {
        lw_node *node = &index->nodes[i / LW_FAN];
        const int32_t row = node->row[i % LW_FAN] = index->curve.rows[i];
        const lw_bounds bounds = lw_box_bounds(&index->boxes[row], index->centres[row][2]);
        for (int axis = 0; axis < 3; axis++) {
            node->low[axis][i % LW_FAN] = bounds.low[axis];
            node->high[axis][i % LW_FAN] = bounds.high[axis];
        }
    }
    index->tree = lw_link_nodes(index->nodes, count);
}
