/* Groups points by sorting them on a key that packs their coordinates, with just the bits that this input needs. Key 0
 * is kept for dropped points, which so come first. */
#include "core/driver.h"
#include "core/sort.h"
#include "lanewise/scatter.h"

typedef struct group_plan {
    lw_group_points_args args;
    lw_sort sort;
    int64_t extents[LW_MAX_DIMS];
} group_plan;

static lw_status plan_groups(lw_call *call, const lw_group_points_args *user, group_plan *plan)
{
    lw_group_points_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_points, LW_MAX_ROWS));
    LW_TRY(lw_check_range(call, "ndim", args->ndim, 1, LW_MAX_DIMS));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_reserved(call, args->reserved));
    lw_default_stride(&args->coors_stride, args->ndim);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->sort = lw_take_sort(call, args->num_points);
    return LW_OK;
}

LW_INLINE int64_t coordinate(const lw_group_points_args *args, int64_t point, int64_t axis)
{
    return lw_index((lw_indices){args->coors, args->index_type}, point * args->coors_stride + axis);
}

static lw_status measure_extents(const lw_call *call, group_plan *plan)
{
    const lw_group_points_args args = plan->args;
    for (int64_t axis = 0; axis < args.ndim; axis++) {
        int64_t max = 0;
        for (int64_t i = 0; i < args.num_points; i++)
            max = lw_max(max, coordinate(&args, i, axis));
        for (int64_t i = 0; max > INT32_MAX; i++)
            if (coordinate(&args, i, axis) > INT32_MAX)
                return lw_fail(call, LW_ERROR_INDEX,
                               "coors[%" PRId64 "][%" PRId64 "] is %" PRId64 ", but the limit is %d", i, axis,
                               coordinate(&args, i, axis), INT32_MAX);
        plan->extents[axis] = max + 1;
    }
    return LW_OK;
}

static int64_t volume(const group_plan *plan, int64_t first_axis, int64_t end_axis)
{
    int64_t sites = 1;
    for (int64_t axis = first_axis; axis < end_axis; axis++)
        sites = lw_mul(sites, plan->extents[axis]);
    return sites;
}

/* Keys for the points in `order`, or for all in their own order, from the axes [first_axis, end_axis). */
typedef struct key_job {
    group_plan plan;
    const int32_t *order;
    int64_t first_axis, end_axis;
} key_job;

static void make_keys(const void *shared, int64_t first, int64_t count)
{
    const key_job job = *(const key_job *)shared;
    for (int64_t i = first; i < first + count; i++) {
        uint64_t key = 0;
        int64_t signs = 0;
        for (int64_t axis = 0; axis < job.plan.args.ndim; axis++) {
            const int64_t value = coordinate(&job.plan.args, job.order ? job.order[i] : i, axis);
            signs |= value;
            if (axis >= job.first_axis && axis < job.end_axis)
                key = key * (uint64_t)job.plan.extents[axis] + (uint64_t)value;
        }
        job.plan.sort.keys[i] = signs < 0 ? 0 : (int64_t)(key + 1);
    }
}

static void sort_points(const lw_call *call, const group_plan *plan, const int32_t *order, int64_t first_axis,
                        int64_t end_axis)
{
    const key_job job = {*plan, order, first_axis, end_axis};
    lw_run_ranges(call, plan->args.num_points, 32, make_keys, &job);
    lw_sort_keys(&plan->sort, plan->args.num_points, volume(plan, first_axis, end_axis));
}

/* Coordinates too wide for one key are sorted twice, the later axes first; two axes always fit. Each key then becomes
 * its voxel's number, so that equal keys mean the same voxel here too. */
static void sort_wide_points(const lw_call *call, const group_plan *plan)
{
    const lw_group_points_args *args = &plan->args;
    int32_t *order = plan->sort.order;
    int64_t *keys = plan->sort.keys;
    sort_points(call, plan, NULL, 2, args->ndim);
    memcpy(args->argsort, order, (size_t)args->num_points * sizeof *order);
    sort_points(call, plan, args->argsort, 0, 2);

    for (int64_t i = 0, voxel = 0; i < args->num_points; i++) {
        order[i] = args->argsort[order[i]];
        bool opens = !voxel;
        for (int64_t axis = 0; axis < args->ndim && !opens; axis++)
            opens = coordinate(args, order[i], axis) != coordinate(args, order[i - 1], axis);
        if (keys[i])
            keys[i] = voxel += opens;
    }
}

static int64_t write_groups(const group_plan *plan)
{
    const lw_group_points_args args = plan->args;
    const int64_t *keys = plan->sort.keys;
    memcpy(args.argsort, plan->sort.order, (size_t)args.num_points * sizeof *args.argsort);

    /* Every position is stored and only the starts are kept, so the list is built in scratch. */
    int32_t *starts = plan->sort.order;
    int64_t voxels = 0, previous = 0;
    for (int32_t i = 0; i < args.num_points; i++) {
        starts[voxels] = i;
        voxels += keys[i] != previous;
        previous = keys[i];
    }
    memcpy(args.prefix_sum, starts, (size_t)voxels * sizeof *starts);

    for (int64_t v = 0; args.voxel_coors && v < voxels; v++)
        for (int64_t axis = 0; axis < args.ndim; axis++)
            args.voxel_coors[v * args.ndim + axis] = (int32_t)coordinate(&args, args.argsort[starts[v]], axis);
    return voxels;
}

lw_status lw_group_points_workspace_size(const lw_context *context, const lw_group_points_args *args, int64_t *bytes)
{
    lw_call call = {.op = "group_points", .context = context};
    group_plan plan;
    LW_TRY(plan_groups(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_group_points(const lw_context *context, const lw_group_points_args *user)
{
    lw_call call = {.op = "group_points", .context = context};
    group_plan plan;
    LW_TRY(plan_groups(&call, user, &plan));

    const lw_group_points_args *args = &plan.args;
    const int64_t points = args->num_points, ndim = args->ndim;
    const lw_array arrays[] = {
        {"coors", args->coors, points, ndim, args->coors_stride, lw_index_bytes(args->index_type), LW_IN},
        {"prefix_sum", args->prefix_sum, 1, points, 0, sizeof(int32_t), LW_OUT},
        {"argsort", args->argsort, 1, points, 0, sizeof(int32_t), LW_OUT},
        {"voxel_coors", args->voxel_coors, points, ndim, 0, sizeof(int32_t), LW_OUT | LW_OPTIONAL},
        {"num_voxels", args->num_voxels, 1, 1, 0, sizeof(int64_t), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(measure_extents(&call, &plan));

    if (volume(&plan, 0, ndim) == INT64_MAX)
        sort_wide_points(&call, &plan);
    else
        sort_points(&call, &plan, NULL, 0, ndim);
    *args->num_voxels = points ? write_groups(&plan) : 0;
    return LW_OK;
}
