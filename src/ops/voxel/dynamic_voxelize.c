#include "ops/voxel/grid.h"

/* For each point, in bytes that take as long to read. */
enum { COST = 32 };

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

    plan.kernel = LW_PICK(lw_voxel_table, &call, args->dtype)->cells;
    lw_run_ranges(&call, args->num_points, COST, write_cells, &plan);
    return LW_OK;
}
