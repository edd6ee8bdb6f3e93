#include "ops/voxel/grid.h"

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
