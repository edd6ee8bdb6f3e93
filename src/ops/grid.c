/* The grid, and each point's cell in it. */
#include "ops/grid.h"

#include <math.h>

lw_status lw_make_grid(const lw_call *call, const float voxel_size[3], const float point_range[6], lw_grid *grid)
{
    int64_t sites = 1;
    for (int axis = 0; axis < 3; axis++) {
        const float size = voxel_size[axis], min = point_range[axis], max = point_range[axis + 3];
        if (!(size > 0 && isfinite(size)))
            return lw_fail(call, LW_ERROR_ARGUMENT, "voxel_size[%d] is %g, but must be positive and finite", axis,
                           (double)size);
        if (!(isfinite(min) && isfinite(max) && min < max))
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "point_range[%d] is %g and point_range[%d] is %g, but a range must be finite and rise", axis,
                           (double)min, axis + 3, (double)max);
        const float cells = roundf((max - min) / size);
        if (cells < 1 || cells >= 0x1p31F)
            return lw_fail(call, cells < 1 ? LW_ERROR_ARGUMENT : LW_ERROR_LIMIT,
                           "voxel_size[%d] is %g, so point_range spans %g cells, but must span from 1 to %d", axis,
                           (double)size, (double)cells, INT32_MAX);
        grid->min[axis] = min;
        grid->voxel_size[axis] = size;
        grid->cells[axis] = cells;
        sites = lw_mul(sites, (int64_t)cells);
    }
    if (sites == INT64_MAX)
        return lw_fail(call, LW_ERROR_LIMIT,
                       "voxel_size and point_range give %g x %g x %g cells, too many for 64-bit keys",
                       (double)grid->cells[0], (double)grid->cells[1], (double)grid->cells[2]);
    return LW_OK;
}

lw_status lw_voxel_grid_shape(const float voxel_size[3], const float point_range[6], int64_t shape[3])
{
    const lw_call call = {.op = "voxel_grid_shape"};
    LW_TRY(lw_check_pointer(&call, "voxel_size", voxel_size));
    LW_TRY(lw_check_pointer(&call, "point_range", point_range));
    LW_TRY(lw_check_pointer(&call, "shape", shape));
    lw_grid grid;
    LW_TRY(lw_make_grid(&call, voxel_size, point_range, &grid));
    for (int axis = 0; axis < 3; axis++)
        shape[2 - axis] = (int64_t)grid.cells[axis];
    return LW_OK;
}

typedef struct cells_plan {
    lw_dynamic_voxelize_args args;
    lw_grid grid;
    lw_cells_fn *kernel;
} cells_plan;

static void write_cells(const void *shared, int64_t first, int64_t count)
{
    const cells_plan *plan = shared;
    const lw_dynamic_voxelize_args args = plan->args;
    for (const int64_t end = first + count; first < end; first += LW_CELL_RUN) {
        const int64_t run = lw_min(LW_CELL_RUN, end - first);
        int32_t cells[3][LW_CELL_RUN];
        plan->kernel(cells, &plan->grid, lw_at(args.points, first * args.points_stride, args.dtype), args.points_stride,
                     run);
        for (int64_t i = 0; i < run; i++) {
            const int32_t dropped = -((cells[0][i] | cells[1][i] | cells[2][i]) < 0);
            for (int axis = 0; axis < 3; axis++)
                args.coors[(first + i) * args.coors_stride + 2 - axis] = cells[axis][i] | dropped;
        }
    }
}

lw_status lw_dynamic_voxelize(const lw_context *context, const lw_dynamic_voxelize_args *user)
{
    const lw_call call = {.op = "dynamic_voxelize", .context = context};
    cells_plan plan;
    lw_dynamic_voxelize_args *args = &plan.args;
    LW_TRY(lw_read_args(&call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(&call, args, num_points, LW_MAX_ROWS));
    LW_TRY(lw_check_range(&call, "channels", args->channels, 3, LW_MAX_CHANNELS));
    LW_TRY(lw_check_float_dtype(&call, args->dtype));
    LW_TRY(lw_make_grid(&call, args->voxel_size, args->point_range, &plan.grid));
    lw_default_stride(&args->points_stride, args->channels);
    lw_default_stride(&args->coors_stride, 3);

    const lw_array arrays[] = {
        {"points", args->points, args->num_points, args->channels, args->points_stride, lw_dtype_bytes(args->dtype),
         LW_IN},
        {"coors", args->coors, args->num_points, 3, args->coors_stride, sizeof(int32_t), LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    plan.kernel = lw_call_kernels(&call, args->dtype)->cells;
    lw_run_ranges(&call, args->num_points, 32, write_cells, &plan);
    return LW_OK;
}
