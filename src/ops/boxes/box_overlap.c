#include "ops/boxes/index.h"

enum { TILE_BOXES = 32 };

typedef struct overlap_plan {
    lw_box_overlap_args args;
    lw_box_index index; /* of `b` */
    int32_t slots;
    const lw_boxes_kernels *kernels;
} overlap_plan;

static lw_status plan_overlap(lw_call *call, const lw_box_overlap_args *user, overlap_plan *plan)
{
    lw_box_overlap_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_a, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_b, LW_MAX_ROWS));
    LW_TRY(lw_check_box_columns(call, args->columns));
    LW_TRY(lw_check_choice(call, "measure", args->measure, LW_MEASURE_AREA,
                           "LW_MEASURE_IOU_BEV, LW_MEASURE_IOU_3D or LW_MEASURE_AREA"));
    LW_TRY(lw_check_flag(call, "aligned", args->aligned));
    if (args->measure == LW_MEASURE_IOU_3D && args->columns != 7)
        return lw_fail(call, LW_ERROR_ARGUMENT, "measure is a volume's, but boxes of 5 columns have no height");
    if (args->aligned && args->num_a != args->num_b)
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "num_b is %" PRId64 ", but aligned boxes need as many as num_a, %" PRId64, args->num_b,
                       args->num_a);
    lw_default_stride(&args->a_stride, args->columns);
    lw_default_stride(&args->b_stride, args->columns);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->slots =
        lw_slots(call, lw_ceil_div(args->num_a, TILE_BOXES), lw_mul(args->num_a, LW_BOX_COST + 16 * args->num_b));
    plan->index = lw_take_box_index(call, args->aligned ? 0 : args->num_b, plan->slots);
    return LW_OK;
}

static float measure(const overlap_plan *plan, const lw_box *a, const lw_box *b)
{
    const double area = plan->kernels->shared_area(a, b, 0);
    if (plan->args.measure != LW_MEASURE_IOU_3D)
        return plan->args.measure == LW_MEASURE_AREA ? (float)area : lw_iou(area, lw_box_area(a), lw_box_area(b));
    const double height = lw_common_length(a->half_z, b->z - a->z, b->half_z);
    return lw_iou(area * height, lw_box_area(a) * 2 * a->half_z, lw_box_area(b) * 2 * b->half_z);
}

static void measure_aligned(const void *shared, int64_t first, int64_t count)
{
    const overlap_plan *plan = shared;
    const lw_box_overlap_args *args = &plan->args;
    for (int64_t i = first; i < first + count; i++) {
        const lw_box a = lw_read_box(args->a + i * args->a_stride, args->columns);
        const lw_box b = lw_read_box(args->b + i * args->b_stride, args->columns);
        args->out[i] = measure(plan, &a, &b);
    }
}

static void measure_tile(const void *shared, int64_t tile, int32_t slot)
{
    const overlap_plan *plan = shared;
    const lw_box_overlap_args *args = &plan->args;
    int32_t *near = lw_scratch_of(plan->index.found, slot);
    for (int64_t i = tile * TILE_BOXES; i < lw_min((tile + 1) * TILE_BOXES, args->num_a); i++) {
        const lw_box a = lw_read_box(args->a + i * args->a_stride, args->columns);
        const lw_bounds bounds = lw_box_bounds(&a, 0);
        float *out = memset(args->out + i * args->num_b, 0, (size_t)args->num_b * sizeof *out);
        for (int64_t j = plan->kernels->touching(&plan->index.tree, &bounds, near); j--;)
            out[near[j]] = measure(plan, &a, &plan->index.boxes[near[j]]);
    }
}

lw_status lw_box_overlap_workspace_size(const lw_context *context, const lw_box_overlap_args *args, int64_t *bytes)
{
    lw_call call = {.op = "box_overlap", .context = context};
    overlap_plan plan;
    LW_TRY(plan_overlap(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_box_overlap(const lw_context *context, const lw_box_overlap_args *user)
{
    lw_call call = {.op = "box_overlap", .context = context};
    overlap_plan plan;
    LW_TRY(plan_overlap(&call, user, &plan));

    const lw_box_overlap_args *args = &plan.args;
    const lw_array arrays[] = {
        {"a", args->a, args->num_a, args->columns, args->a_stride, sizeof(float), LW_IN},
        {"b", args->b, args->num_b, args->columns, args->b_stride, sizeof(float), LW_IN},
        {"out", args->out, args->num_a, args->aligned ? 1 : args->num_b, 0, sizeof(float), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    plan.kernels = LW_PICK(lw_boxes_table, &call, LW_FLOAT32);
    if (args->aligned) {
        lw_run_ranges(&call, args->num_a, LW_BOX_COST, measure_aligned, &plan);
    } else if (args->num_b) {
        lw_build_box_index(&call, &plan.index, (lw_box_rows){args->b, args->columns, .stride = args->b_stride});
        lw_run_tiles(&call, plan.slots, lw_ceil_div(args->num_a, TILE_BOXES), measure_tile, &plan);
    }
    return LW_OK;
}
