/* Hard voxelization. Order of first appearance makes the assignment sequential: one pass gives each point its voxel
 * through a hash table. The kept points are then listed voxel by voxel, and the outputs are filled from that list in
 * parallel. */
#include "ops/rows/reduce.h"
#include "ops/voxel/grid.h"

typedef struct voxel_plan {
    lw_voxelize_args args;
    lw_grid grid;
    int64_t capacity; /* voxels */
    int table_bits;
    int32_t *table;    /* a voxel's number plus 1, or 0; probed linearly and at most a quarter full */
    int64_t *keys;     /* [1 + capacity] each entry's cell; keys[0], for an empty one, is the key being sought */
    int32_t *voxel_of; /* [num_points]; -1 for a point with no voxel, and -2 - voxel if that is full */
    int32_t *starts;   /* [1 + capacity] */
    int32_t *members;  /* [num_points] */
} voxel_plan;

static lw_status plan_voxels(lw_call *call, const lw_voxelize_args *user, voxel_plan *plan)
{
    lw_voxelize_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_points, LW_MAX_ROWS));
    LW_TRY(lw_check_range(call, "channels", args->channels, 3, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, max_points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, max_voxels, LW_MAX_ROWS));
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(lw_make_grid(call, args->voxel_size, args->point_range, &plan->grid));
    lw_default_stride(&args->points_stride, args->channels);
    lw_default_stride(&args->coors_stride, 3);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);

    plan->capacity = lw_min(args->num_points, args->max_voxels);
    if (!plan->capacity)
        return LW_OK;
    plan->table_bits = lw_bit_width((uint64_t)plan->capacity * 4 - 1);
    plan->table = lw_take(call, INT64_C(1) << plan->table_bits, sizeof *plan->table);
    plan->keys = lw_take(call, 1 + plan->capacity, sizeof *plan->keys);
    plan->voxel_of = lw_take(call, args->num_points, sizeof *plan->voxel_of);
    plan->starts = lw_take(call, 1 + plan->capacity, sizeof *plan->starts);
    plan->members = lw_take(call, args->num_points, sizeof *plan->members);
    return LW_OK;
}

/* Two rounds of multiplying: with one, cells on a regular lattice pile up in a few places. */
static uint64_t hash(int64_t key, int bits)
{
    const uint64_t mixed = (uint64_t)key * LW_GOLDEN_RATIO;
    return (mixed ^ mixed >> 32) * LW_GOLDEN_RATIO >> (64 - bits);
}

/* Writes coors and voxel_of, leaves each voxel's count in starts[1 + voxel], and returns the number of voxels. */
static int64_t assign_points(const voxel_plan *shared, lw_cells_fn *find_cells)
{
    const voxel_plan plan = *shared;
    const lw_voxelize_args *args = &plan.args;
    const int64_t width = (int64_t)plan.grid.cells[0], height = (int64_t)plan.grid.cells[1];
    const uint64_t mask = (UINT64_C(1) << plan.table_bits) - 1;
    int32_t voxels = 0;
    memset(plan.table, 0, sizeof *plan.table << plan.table_bits);

    for (int64_t first = 0; first < args->num_points; first += LW_CELL_RUN) {
        const int64_t run = lw_min(LW_CELL_RUN, args->num_points - first);
        int32_t cells[3][LW_CELL_RUN];
        int64_t keys[LW_CELL_RUN];
        uint64_t homes[LW_CELL_RUN];
        find_cells(cells, &plan.grid, lw_at(args->points, first * args->points_stride, args->dtype),
                   args->points_stride, run);
        for (int64_t i = 0; i < run; i++) {
            const bool dropped = (cells[0][i] | cells[1][i] | cells[2][i]) < 0;
            keys[i] = dropped ? -1 : (cells[2][i] * height + cells[1][i]) * width + cells[0][i];
            homes[i] = hash(keys[i], plan.table_bits);
            lw_prefetch(plan.table + homes[i], 0);
        }

        for (int64_t i = 0; i < run; i++) {
            plan.voxel_of[first + i] = -1;
            if (keys[i] < 0)
                continue;
            uint64_t place = homes[i];
            for (plan.keys[0] = keys[i]; plan.keys[plan.table[place]] != keys[i];)
                place = (place + 1) & mask;

            int32_t entry = plan.table[place];
            if (!entry) {
                if (voxels == plan.capacity)
                    continue;
                for (int axis = 0; axis < 3; axis++)
                    args->coors[voxels * args->coors_stride + 2 - axis] = cells[axis][i];
                entry = plan.table[place] = ++voxels;
                plan.keys[entry] = keys[i];
                plan.starts[entry] = 0;
            }
            const bool kept = plan.starts[entry] < args->max_points;
            plan.starts[entry] += kept;
            plan.voxel_of[first + i] = kept ? entry - 1 : -1 - entry;
        }
    }
    return voxels;
}

/* A counting sort. Each voxel's cursor sits one place on, so that it ends as the next voxel's start. */
static lw_groups list_members(const voxel_plan *plan, int64_t voxels)
{
    int32_t *cursors = plan->starts + 1;
    const int32_t kept = lw_sizes_to_starts(cursors, voxels);
    plan->starts[0] = 0;
    for (int32_t i = 0; i < plan->args.num_points; i++)
        if (plan->voxel_of[i] >= 0)
            plan->members[cursors[plan->voxel_of[i]]++] = i;
    return (lw_groups){plan->starts, plan->members, voxels, kept};
}

/* One flat loop over the points: voxels hold one or two, so a loop over each would mostly be mispredicted. */
LW_INLINE void copy_points(const voxel_plan *shared, int64_t first, int64_t end, int64_t point_bytes)
{
    const voxel_plan plan = *shared;
    for (int64_t i = plan.starts[first], stop = plan.starts[end]; i < stop; i++) {
        const int64_t point = plan.members[i], voxel = plan.voxel_of[point];
        memcpy((char *)plan.args.voxels + (voxel * plan.args.max_points + i - plan.starts[voxel]) * point_bytes,
               lw_at(plan.args.points, point * plan.args.points_stride, plan.args.dtype), (size_t)point_bytes);
    }
}

static void fill_voxels(const void *shared, int64_t first, int64_t count)
{
    /* Zeros go in just ahead of the points, a piece that fits the first-level cache at a time. */
    enum { PIECE_BYTES = 16 << 10 };
    const voxel_plan *plan = shared;
    const int64_t point_bytes = plan->args.channels * lw_dtype_bytes(plan->args.dtype);
    const int64_t voxel_bytes = plan->args.max_points * point_bytes, piece = lw_ceil_div(PIECE_BYTES, voxel_bytes);
    for (int64_t v = first; v < first + count; v += piece) {
        const int64_t end = lw_min(v + piece, first + count);
        memset((char *)plan->args.voxels + v * voxel_bytes, 0, (size_t)((end - v) * voxel_bytes));
        /* The usual points, of 3, 4 and 5 floats, are copied without a call. */
        if (point_bytes == 12)
            copy_points(plan, v, end, 12);
        else if (point_bytes == 16)
            copy_points(plan, v, end, 16);
        else if (point_bytes == 20)
            copy_points(plan, v, end, 20);
        else
            copy_points(plan, v, end, point_bytes);
    }
}

static void write_rows(const voxel_plan *plan)
{
    for (int64_t i = 0, count = plan->args.num_points; i < count; i++) {
        const int32_t voxel = plan->capacity ? plan->voxel_of[i] : -1;
        plan->args.rows[i] = voxel < 0 ? -2 - voxel : voxel;
    }
}

static int64_t voxelize(const lw_call *call, const voxel_plan *plan)
{
    const lw_voxelize_args *args = &plan->args;
    const int64_t voxels = assign_points(plan, LW_PICK(lw_voxel_table, call, args->dtype)->cells);
    if (args->counts)
        memcpy(args->counts, plan->starts + 1, (size_t)voxels * sizeof *args->counts);

    const lw_reduce_job means = {.groups = list_members(plan, voxels),
                                 .rows = args->points,
                                 .reduced = args->means,
                                 .rows_stride = args->points_stride,
                                 .reduced_stride = args->channels,
                                 .channels = args->channels,
                                 .reduce = LW_REDUCE_MEAN};
    if (args->means)
        lw_run_reduce(call, LW_PICK(lw_rows_table, call, args->dtype)->reduce, &means);
    if (args->voxels)
        lw_run_ranges(call, voxels, args->max_points * args->channels * lw_dtype_bytes(args->dtype), fill_voxels, plan);
    return voxels;
}

lw_status lw_voxelize_workspace_size(const lw_context *context, const lw_voxelize_args *args, int64_t *bytes)
{
    lw_call call = {.op = "voxelize", .context = context};
    voxel_plan plan;
    LW_TRY(plan_voxels(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_voxelize(const lw_context *context, const lw_voxelize_args *user)
{
    lw_call call = {.op = "voxelize", .context = context};
    voxel_plan plan;
    LW_TRY(plan_voxels(&call, user, &plan));

    const lw_voxelize_args *args = &plan.args;
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    const lw_array arrays[] = {
        {"points", args->points, args->num_points, args->channels, args->points_stride, bytes, LW_IN},
        {"voxels", args->voxels, plan.capacity, args->max_points * args->channels, 0, bytes, LW_OUT | LW_OPTIONAL},
        {"means", args->means, plan.capacity, args->channels, 0, bytes, LW_OUT | LW_OPTIONAL},
        {"coors", args->coors, plan.capacity, 3, args->coors_stride, sizeof(int32_t), LW_OUT},
        {"counts", args->counts, 1, plan.capacity, 0, sizeof(int32_t), LW_OUT | LW_OPTIONAL},
        {"num_voxels", args->num_voxels, 1, 1, 0, sizeof(int64_t), LW_OUT},
        {"rows", args->rows, 1, args->num_points, 0, sizeof(int32_t), LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    *args->num_voxels = plan.capacity ? voxelize(&call, &plan) : 0;
    if (args->rows)
        write_rows(&plan);
    return LW_OK;
}
