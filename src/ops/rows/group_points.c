/* Groups points by sorting them on a key that packs their coordinates, with just the bits that this input needs. Key 0
 * is kept for dropped points, which so come first. */
#include "core/sort.h"
#include "ops/rows/reduce.h"

/* A pass that sums something up takes the points in pieces, one for each task. */
enum { MAX_PIECES = 64, POINT_COST_BYTES = 32 };

typedef struct group_plan {
    lw_group_points_args args;
    lw_sort sort;
    int32_t pieces;
    int64_t extents[LW_MAX_DIMS];
} group_plan;

typedef struct piece_job {
    const group_plan *plan;
    int64_t *results; /* the same number for each piece */
} piece_job;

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
    plan->pieces = lw_slots(call, MAX_PIECES, args->num_points * POINT_COST_BYTES);
    return LW_OK;
}

LW_INLINE int64_t coordinate(const lw_group_points_args *args, int64_t point, int64_t axis)
{
    return lw_index((lw_indices){args->coors, args->index_type}, point * args->coors_stride + axis);
}

static int64_t piece_start(const group_plan *plan, int64_t piece)
{
    return plan->args.num_points * piece / plan->pieces;
}

/* Calls function(..., ndim) with a constant, so that a loop over the axes unrolls. */
#define WITH_NDIM(ndim, function, ...)        \
    ((ndim) == 1   ? function(__VA_ARGS__, 1) \
     : (ndim) == 2 ? function(__VA_ARGS__, 2) \
     : (ndim) == 3 ? function(__VA_ARGS__, 3) \
                   : function(__VA_ARGS__, LW_MAX_DIMS))

LW_INLINE void find_maxima(const lw_group_points_args args, int64_t first, int64_t end, int64_t *results, int ndim)
{
    int64_t maxima[LW_MAX_DIMS] = {0};
    for (int64_t i = first; i < end; i++)
        for (int axis = 0; axis < ndim; axis++)
            maxima[axis] = lw_max(maxima[axis], coordinate(&args, i, axis));
    memcpy(results, maxima, sizeof maxima);
}

static void measure_piece(const void *shared, int64_t piece, int32_t slot)
{
    (void)slot;
    const piece_job *job = shared;
    const group_plan *plan = job->plan;
    WITH_NDIM(plan->args.ndim, find_maxima, plan->args, piece_start(plan, piece), piece_start(plan, piece + 1),
              job->results + piece * LW_MAX_DIMS);
}

static lw_status measure_extents(const lw_call *call, group_plan *plan)
{
    const lw_group_points_args args = plan->args;
    int64_t maxima[MAX_PIECES * LW_MAX_DIMS];
    lw_run_tiles(call, plan->pieces, plan->pieces, measure_piece, &(piece_job){plan, maxima});
    for (int64_t axis = 0; axis < args.ndim; axis++) {
        int64_t max = 0;
        for (int64_t piece = 0; piece < plan->pieces; piece++)
            max = lw_max(max, maxima[piece * LW_MAX_DIMS + axis]);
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

/* Keys for the points in `order`, or for all in their own order. */
typedef struct key_job {
    lw_group_points_args args;
    const int32_t *order;
    int64_t steps[LW_MAX_DIMS]; /* 0 for an axis that is left out */
    int64_t *keys;
    int32_t *narrow_keys; /* if not NULL, in place of `keys` */
} key_job;

LW_INLINE void pack_keys(const key_job job, int64_t first, int64_t end, int ndim)
{
    for (int64_t i = first; i < end; i++) {
        uint64_t key = 1;
        int64_t signs = 0;
        for (int axis = 0; axis < ndim; axis++) {
            const int64_t value = coordinate(&job.args, job.order ? job.order[i] : i, axis);
            signs |= value;
            key += (uint64_t)value * (uint64_t)job.steps[axis];
        }
        key &= -(uint64_t)(signs >= 0);
        if (job.narrow_keys)
            job.narrow_keys[i] = (int32_t)key;
        else
            job.keys[i] = (int64_t)key;
    }
}

static void pack_range(const void *shared, int64_t first, int64_t count)
{
    const key_job *job = shared;
    WITH_NDIM(job->args.ndim, pack_keys, *job, first, first + count);
}

static void make_keys(const lw_call *call, const group_plan *plan, key_job job, int64_t first_axis, int64_t end_axis)
{
    job.args = plan->args;
    for (int64_t axis = first_axis; axis < end_axis; axis++)
        job.steps[axis] = volume(plan, axis + 1, end_axis);
    lw_run_ranges(call, job.args.num_points, POINT_COST_BYTES, pack_range, &job);
}

static void sort_points(const lw_call *call, const group_plan *plan, const int32_t *order, int64_t first_axis,
                        int64_t end_axis)
{
    make_keys(call, plan, (key_job){.order = order, .keys = plan->sort.keys}, first_axis, end_axis);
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

/* Every position is stored and only the starts are kept, so each piece lists them in scratch, over its own `order`. */
static void list_starts(const void *shared, int64_t piece, int32_t slot)
{
    (void)slot;
    const piece_job *job = shared;
    const group_plan *plan = job->plan;
    const int64_t first = piece_start(plan, piece), end = piece_start(plan, piece + 1), *keys = plan->sort.keys;
    int32_t *starts = plan->sort.order + first;
    memcpy(plan->args.argsort + first, starts, (size_t)(end - first) * sizeof *starts);
    int64_t voxels = 0, previous = first ? keys[first - 1] : 0;
    for (int64_t i = first; i < end; i++) {
        starts[voxels] = (int32_t)i;
        voxels += keys[i] != previous;
        previous = keys[i];
    }
    job->results[piece] = voxels;
}

/* Both ways write argsort and prefix_sum, and return the number of voxels. */
static int64_t group_by_sorting(const lw_call *call, const group_plan *plan, int64_t cells)
{
    if (cells == INT64_MAX)
        sort_wide_points(call, plan);
    else
        sort_points(call, plan, NULL, 0, plan->args.ndim);

    int64_t counts[MAX_PIECES], voxels = 0;
    lw_run_tiles(call, plan->pieces, plan->pieces, list_starts, &(piece_job){plan, counts});
    for (int64_t piece = 0; piece < plan->pieces; voxels += counts[piece++])
        memcpy(plan->args.prefix_sum + voxels, plan->sort.order + piece_start(plan, piece),
               (size_t)counts[piece] * sizeof(int32_t));
    return voxels;
}

/* One pass with a counter for each cell, in the sort's memory. */
static int64_t group_by_counting(const lw_call *call, const group_plan *plan, int64_t cells)
{
    const lw_group_points_args *args = &plan->args;
    int32_t *starts = (int32_t *)plan->sort.words[0];
    make_keys(call, plan, (key_job){.narrow_keys = plan->sort.order}, 0, args->ndim);
    lw_group_rows(plan->sort.order, args->num_points, 1 + cells, starts, args->argsort);

    int64_t voxels = 0;
    for (int64_t key = 1; key <= cells; key++) {
        starts[voxels] = starts[key];
        voxels += starts[key + 1] != starts[key];
    }
    memcpy(args->prefix_sum, starts, (size_t)voxels * sizeof *starts);
    return voxels;
}

static void write_coors(const void *shared, int64_t first, int64_t count)
{
    const lw_group_points_args args = *(const lw_group_points_args *)shared;
    for (int64_t v = first; v < first + count; v++)
        for (int64_t axis = 0, point = args.argsort[args.prefix_sum[v]]; axis < args.ndim; axis++)
            args.voxel_coors[v * args.ndim + axis] = (int32_t)coordinate(&args, point, axis);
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

    /* Counting is serial, but where its counters fit it is twice as fast as the sort on two threads. */
    const int64_t cells = volume(&plan, 0, ndim);
    const bool counts = plan.pieces <= 4 && cells <= lw_min(2 * points - 2, INT32_MAX);
    const int64_t voxels = !points ? 0 : (counts ? group_by_counting : group_by_sorting)(&call, &plan, cells);
    if (args->voxel_coors)
        lw_run_ranges(&call, voxels, LW_CACHE_LINE, write_coors, args);
    *args->num_voxels = voxels;
    return LW_OK;
}
