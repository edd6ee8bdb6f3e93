/* To-dense and its gradient. The rows are sorted by cell, so the dense array is walked once and in order: a piece is
 * cleared and gets its values while it is in the cache. Both only move bytes. */
#include "lanewise/dense.h"
#include "ops/conv/axes.h"
#include "ops/conv/sites.h"

/* Cells in a tile of the forward pass, and rows in one of the backward pass. */
enum { TILE_CELLS = 8192, TILE_ROWS = 128 };

/* Both passes, in the forward's terms: `features` is the sparse array and `out` the dense one. */
typedef struct dense_plan {
    lw_to_dense_args args;
    lw_sites sites;
    lw_sort sort;
    int64_t cells;  /* in one batch item */
    int64_t unique; /* leading entries of `sort` */
    int64_t element_bytes;
} dense_plan;

static lw_status plan_dense(lw_call *call, dense_plan *plan)
{
    lw_to_dense_args *args = &plan->args;
    LW_TRY(LW_CHECK_COUNT(call, args, num_voxels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_range(call, "ndim", args->ndim, 1, LW_MAX_DIMS));
    LW_TRY(LW_CHECK_COUNT(call, args, batch_size, LW_MAX_ROWS));
    LW_TRY(lw_check_axes(call, "spatial_shape", args->spatial_shape, args->ndim, 0));
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_flag(call, "channels_last", args->channels_last));
    LW_TRY(lw_check_reserved(call, args->reserved));
    LW_TRY(lw_grid_sites(call, args->batch_size, args->spatial_shape, args->ndim, &plan->cells));
    plan->cells /= lw_max(args->batch_size, 1);
    lw_default_stride(&args->features_stride, args->channels);
    lw_default_stride(&args->indices_stride, 1 + args->ndim);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->sites = (lw_sites){{args->indices, args->index_type},
                             args->num_voxels,
                             args->ndim,
                             args->indices_stride,
                             args->batch_size,
                             args->spatial_shape};
    plan->sort = lw_take_sort(call, args->num_voxels);
    plan->element_bytes = lw_dtype_bytes(args->dtype);
    return LW_OK;
}

static char *sparse_row(const dense_plan *plan, int64_t i)
{
    return lw_at(plan->args.features, plan->sort.order[i] * plan->args.features_stride, plan->args.dtype);
}

/* Checks and sorts, and keeps the first row of each cell. Going backward, the others get their zeros here. */
static lw_status find_cells(const lw_call *call, dense_plan *plan, bool backward)
{
    const lw_to_dense_args *args = &plan->args;
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    const lw_array arrays[] = {
        {backward ? "grad_features" : "features", args->features, args->num_voxels, args->channels,
         args->features_stride, bytes, backward ? LW_OUT : LW_IN},
        lw_sites_array(&plan->sites),
        {backward ? "grad_out" : "out", args->out, args->batch_size * plan->cells, args->channels, 0, bytes,
         backward ? LW_IN : LW_OUT},
    };
    LW_TRY(lw_check_arrays(call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_sort_sites(call, &plan->sites, args->spatial_shape, &plan->sort));

    int64_t *keys = plan->sort.keys, unique = 0;
    for (int64_t i = 0; args->channels && i < args->num_voxels; i++) {
        if (!unique || keys[i] != keys[unique - 1]) {
            keys[unique] = keys[i];
            plan->sort.order[unique++] = plan->sort.order[i];
        } else if (backward) {
            memset(sparse_row(plan, i), 0, (size_t)(args->channels * bytes));
        }
    }
    plan->unique = unique;
    return LW_OK;
}

static int64_t first_from(const dense_plan *plan, int64_t key)
{
    return lw_lower_bound((lw_indices){plan->sort.keys, LW_INDEX_INT64}, plan->unique, key);
}

LW_INLINE void move(char *dense, char *sparse, int64_t bytes, bool backward)
{
    memcpy(backward ? sparse : dense, backward ? dense : sparse, (size_t)bytes);
}

static void move_rows(const dense_plan *plan, int64_t first, int64_t end, bool backward)
{
    const int64_t row_bytes = plan->args.channels * plan->element_bytes;
    for (int64_t i = first; i < end; i++)
        move((char *)plan->args.out + plan->sort.keys[i] * row_bytes, sparse_row(plan, i), row_bytes, backward);
}

/* Where cell `key` of batch item `batch` is in the plane of `channel`, less the key itself. */
static int64_t plane_offset(const dense_plan *plan, int64_t batch, int64_t channel)
{
    return (batch * (plan->args.channels - 1) + channel) * plan->cells;
}

LW_INLINE void move_channel(const dense_plan *shared, int64_t first, int64_t end, int64_t batch, int64_t channel,
                            bool backward)
{
    const dense_plan plan = *shared;
    char *plane = lw_at(plan.args.out, plane_offset(&plan, batch, channel), plan.args.dtype);
    for (int64_t i = first; i < end; i++) {
        if (plan.element_bytes == 4)
            move(plane + plan.sort.keys[i] * 4, sparse_row(&plan, i) + channel * 4, 4, backward);
        else
            move(plane + plan.sort.keys[i] * 2, sparse_row(&plan, i) + channel * 2, 2, backward);
    }
}

static void fill_tile(const void *shared, int64_t tile, int32_t slot)
{
    (void)slot;
    const dense_plan *plan = shared;
    const lw_to_dense_args *args = &plan->args;
    const int64_t tiles = lw_ceil_div(plan->cells, TILE_CELLS), batch = tile / tiles, cell = tile % tiles * TILE_CELLS;
    const int64_t key = batch * plan->cells + cell, cells = lw_min(TILE_CELLS, plan->cells - cell);
    const int64_t first = first_from(plan, key), end = first_from(plan, key + cells);
    if (args->channels_last) {
        memset(lw_at(args->out, key * args->channels, args->dtype), 0,
               (size_t)(cells * args->channels * plan->element_bytes));
        move_rows(plan, first, end, false);
        return;
    }
    for (int64_t channel = 0; channel < args->channels; channel++) {
        memset(lw_at(args->out, plane_offset(plan, batch, channel) + key, args->dtype), 0,
               (size_t)(cells * plan->element_bytes));
        move_channel(plan, first, end, batch, channel, false);
    }
}

static void read_rows(const void *shared, int64_t first, int64_t count)
{
    const dense_plan *plan = shared;
    const int64_t end = first + count;
    if (plan->args.channels_last) {
        move_rows(plan, first, end, true);
        return;
    }
    for (int64_t stop; first < end; first = stop) {
        const int64_t batch = plan->sort.keys[first] / plan->cells;
        stop = lw_min(lw_min(first + TILE_ROWS, end), first_from(plan, (batch + 1) * plan->cells));
        for (int64_t channel = 0; channel < plan->args.channels; channel++)
            move_channel(plan, first, stop, batch, channel, true);
    }
}

static lw_status plan_forward(lw_call *call, const lw_to_dense_args *user, dense_plan *plan)
{
    LW_TRY(lw_read_args(call, user, &plan->args, sizeof plan->args));
    return plan_dense(call, plan);
}

lw_status lw_to_dense_workspace_size(const lw_context *context, const lw_to_dense_args *args, int64_t *bytes)
{
    lw_call call = {.op = "to_dense", .context = context};
    dense_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_to_dense(const lw_context *context, const lw_to_dense_args *args)
{
    lw_call call = {.op = "to_dense", .context = context};
    dense_plan plan;
    LW_TRY(plan_forward(&call, args, &plan));
    LW_TRY(find_cells(&call, &plan, false));

    const int64_t bytes = plan.args.batch_size * plan.cells * plan.args.channels * plan.element_bytes;
    const int64_t tiles = bytes ? plan.args.batch_size * lw_ceil_div(plan.cells, TILE_CELLS) : 0;
    lw_run_tiles(&call, lw_slots(&call, tiles, bytes), tiles, fill_tile, &plan);
    return LW_OK;
}

static lw_status plan_backward(lw_call *call, const lw_to_dense_backward_args *user, dense_plan *plan)
{
    lw_to_dense_backward_args args;
    LW_TRY(lw_read_args(call, user, &args, sizeof args));
    plan->args = (lw_to_dense_args){.num_voxels = args.num_voxels,
                                    .channels = args.channels,
                                    .ndim = args.ndim,
                                    .batch_size = args.batch_size,
                                    .features = args.grad_features,
                                    .indices = args.indices,
                                    .out = (void *)args.grad_out,
                                    .workspace = args.workspace,
                                    .workspace_bytes = args.workspace_bytes,
                                    .features_stride = args.grad_features_stride,
                                    .indices_stride = args.indices_stride,
                                    .dtype = args.dtype,
                                    .index_type = args.index_type,
                                    .channels_last = args.channels_last,
                                    .reserved = args.reserved};
    memcpy(plan->args.spatial_shape, args.spatial_shape, sizeof args.spatial_shape);
    return plan_dense(call, plan);
}

lw_status lw_to_dense_backward_workspace_size(const lw_context *context, const lw_to_dense_backward_args *args,
                                              int64_t *bytes)
{
    lw_call call = {.op = "to_dense_backward", .context = context};
    dense_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_to_dense_backward(const lw_context *context, const lw_to_dense_backward_args *args)
{
    lw_call call = {.op = "to_dense_backward", .context = context};
    dense_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    LW_TRY(find_cells(&call, &plan, true));
    lw_run_ranges(&call, plan.unique, plan.args.channels * 16, read_rows, &plan);
    return LW_OK;
}
