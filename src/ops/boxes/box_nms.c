/* The boxes are indexed by rank. Each one that is kept then drops those near it that rank below it. */
#include "ops/boxes/index.h"

typedef struct nms_plan {
    lw_box_nms_args args;
    int64_t room; /* in `keep` */
    lw_sort ranking;
    lw_box_index index;
    bool *open; /* by rank: neither kept nor dropped yet */
} nms_plan;

static lw_status plan_nms(lw_call *call, const lw_box_nms_args *user, nms_plan *plan)
{
    lw_box_nms_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_boxes, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, max_keep, LW_MAX_ROWS));
    LW_TRY(lw_check_box_columns(call, args->columns));
    LW_TRY(lw_check_not_negative(call, "threshold", args->threshold));
    LW_TRY(lw_check_index_type(call, args->index_type));
    lw_default_stride(&args->boxes_stride, args->columns);

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->room = args->max_keep ? lw_min(args->max_keep, args->num_boxes) : args->num_boxes;
    plan->ranking = lw_take_sort(call, args->num_boxes);
    plan->index = lw_take_box_index(call, args->num_boxes, 1);
    plan->open = lw_take(call, args->num_boxes, sizeof *plan->open);
    return LW_OK;
}

/* Rises as the score falls. Both zeros have one key, and NaN has the last. */
static uint32_t score_key(float score)
{
    int32_t bits;
    memcpy(&bits, &score, sizeof bits);
    const uint32_t size = bits & INT32_MAX;
    return isnan(score) ? UINT32_MAX : bits < 0 ? INT32_MAX + size : INT32_MAX - size;
}

static void drop_near(const nms_plan *plan, const lw_boxes_kernels *kernels, int64_t rank)
{
    const lw_box *kept = &plan->index.boxes[rank];
    const lw_bounds bounds = lw_box_bounds(kept, plan->index.centres[rank][2]);
    int32_t *near = lw_scratch_of(plan->index.found, 0);
    int64_t count = 0;
    for (int64_t i = 0, touching = kernels->touching(&plan->index.tree, &bounds, near); i < touching; i++) {
        __builtin_prefetch(&plan->index.boxes[near[i]]);
        near[count] = near[i];
        count += plan->open[near[i]];
    }

    /* An IoU is above the threshold where the shared area is above this share of both, less a margin for rounding. */
    const float threshold = plan->args.threshold;
    const double share = threshold / (1.0 + threshold) * (1 - 1e-6), area = lw_box_area(kept);
    const lw_indices labels = {plan->args.labels, plan->args.index_type};
    const int32_t *rows = plan->ranking.order;
    for (int64_t i = 0; i < count; i++) {
        const lw_box *other = &plan->index.boxes[near[i]];
        const double shared = kernels->shared_area(kept, other, share * (area + lw_box_area(other)));
        if (lw_iou(shared, area, lw_box_area(other)) > threshold)
            plan->open[near[i]] = labels.data && lw_index(labels, rows[near[i]]) != lw_index(labels, rows[rank]);
    }
}

static int64_t suppress(const lw_call *call, nms_plan *plan)
{
    const lw_box_nms_args *args = &plan->args;
    for (int64_t i = 0; i < args->num_boxes; i++) {
        plan->ranking.keys[i] = score_key(args->scores[i]);
        plan->open[i] = true;
    }
    lw_sort_keys(&plan->ranking, args->num_boxes, UINT32_MAX);
    lw_build_box_index(
        call, &plan->index,
        (lw_box_rows){
            args->boxes, args->columns, args->boxes_stride, plan->ranking.order, {args->labels, args->index_type}});

    int64_t kept = 0;
    for (int64_t rank = 0; rank < args->num_boxes && kept < plan->room; rank++) {
        if (!plan->open[rank])
            continue;
        plan->open[rank] = false;
        args->keep[kept++] = plan->ranking.order[rank];
        if (args->threshold < 1 && plan->index.boxes[rank].half_x > 0)
            drop_near(plan, LW_PICK(lw_boxes_table, call, LW_FLOAT32), rank);
    }
    return kept;
}

lw_status lw_box_nms_workspace_size(const lw_context *context, const lw_box_nms_args *args, int64_t *bytes)
{
    lw_call call = {.op = "box_nms", .context = context};
    nms_plan plan;
    LW_TRY(plan_nms(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_box_nms(const lw_context *context, const lw_box_nms_args *user)
{
    lw_call call = {.op = "box_nms", .context = context};
    nms_plan plan;
    LW_TRY(plan_nms(&call, user, &plan));

    const lw_box_nms_args *args = &plan.args;
    const lw_array arrays[] = {
        {"boxes", args->boxes, args->num_boxes, args->columns, args->boxes_stride, sizeof(float), LW_IN},
        {"scores", args->scores, 1, args->num_boxes, 0, sizeof(float), LW_IN},
        {"labels", args->labels, 1, args->num_boxes, 0, lw_index_bytes(args->index_type), LW_IN | LW_OPTIONAL},
        {"keep", args->keep, 1, plan.room, 0, sizeof(int32_t), LW_OUT},
        {"num_kept", args->num_kept, 1, 1, 0, sizeof(int64_t), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    *args->num_kept = args->num_boxes ? suppress(&call, &plan) : 0;
    return LW_OK;
}
