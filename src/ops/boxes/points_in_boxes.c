#include "ops/boxes/index.h"

enum { TILE_POINTS = 1024 };

typedef struct inside_plan {
    lw_points_in_boxes_args args;
    lw_box_index index;
    int32_t slots;
    lw_touching_fn *touching;
} inside_plan;

static lw_status plan_inside(lw_call *call, const lw_points_in_boxes_args *user, inside_plan *plan)
{
    lw_points_in_boxes_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_boxes, LW_MAX_ROWS));
    LW_TRY(lw_check_box_columns(call, args->columns));
    lw_default_stride(&args->points_stride, 3);
    lw_default_stride(&args->boxes_stride, args->columns);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->slots = lw_slots(call, lw_ceil_div(args->num_points, TILE_POINTS), args->num_points * LW_BOX_COST / 4);
    plan->index = lw_take_box_index(call, args->num_boxes, plan->slots);
    return LW_OK;
}

static bool holds(const lw_box *box, const float point[3])
{
    const double dx = point[0] - box->x, dy = point[1] - box->y;
    return fabs(dx * box->cos + dy * box->sin) < box->half_x && fabs(dy * box->cos - dx * box->sin) < box->half_y &&
           fabs(point[2] - box->z) <= box->half_z;
}

static void place_tile(const void *shared, int64_t tile, int32_t slot)
{
    const inside_plan *plan = shared;
    const lw_points_in_boxes_args *args = &plan->args;
    const int64_t first = tile * TILE_POINTS, end = lw_min(first + TILE_POINTS, args->num_points);
    int32_t *near = lw_scratch_of(plan->index.found, slot);
    for (int64_t i = first; i < end; i++) {
        const float *point = args->points + i * args->points_stride;
        const lw_bounds bounds = {{point[0], point[1], 0}, {point[0], point[1], 0}};
        uint8_t *mask = args->mask ? memset(args->mask + i * args->num_boxes, 0, (size_t)args->num_boxes) : NULL;
        int32_t lowest = LW_NO_ROW;
        for (int64_t j = lw_is_finite(point) ? plan->touching(&plan->index.tree, &bounds, near) : 0; j--;) {
            if (!holds(&plan->index.boxes[near[j]], point))
                continue;
            lowest = (int32_t)lw_min(lowest, near[j]);
            if (mask)
                mask[near[j]] = 1;
        }
        if (args->indices)
            args->indices[i] = lowest == LW_NO_ROW ? -1 : lowest;
    }
}

lw_status lw_points_in_boxes_workspace_size(const lw_context *context, const lw_points_in_boxes_args *args,
                                            int64_t *bytes)
{
    lw_call call = {.op = "points_in_boxes", .context = context};
    inside_plan plan;
    LW_TRY(plan_inside(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_points_in_boxes(const lw_context *context, const lw_points_in_boxes_args *user)
{
    lw_call call = {.op = "points_in_boxes", .context = context};
    inside_plan plan;
    LW_TRY(plan_inside(&call, user, &plan));

    const lw_points_in_boxes_args *args = &plan.args;
    const lw_array arrays[] = {
        {"points", args->points, args->num_points, 3, args->points_stride, sizeof(float), LW_IN},
        {"boxes", args->boxes, args->num_boxes, args->columns, args->boxes_stride, sizeof(float), LW_IN},
        {"indices", args->indices, 1, args->num_points, 0, sizeof(int32_t), LW_OUT | LW_OPTIONAL},
        {"mask", args->mask, args->num_points, args->num_boxes, 0, 1, LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    plan.touching = LW_PICK(lw_boxes_table, &call, LW_FLOAT32)->touching;
    lw_build_box_index(&call, &plan.index, (lw_box_rows){args->boxes, args->columns, .stride = args->boxes_stride});
    lw_run_tiles(&call, plan.slots, lw_ceil_div(args->num_points, TILE_POINTS), place_tile, &plan);
    return LW_OK;
}
