/* The grid cell of each point. The coordinates are transposed first, so that the divisions fill whole vectors. */
#include "ops/voxel/table.h"
#include "vector/template.h"

LW_INLINE void axis_cells(int32_t *cells, const elem *coordinates, const lw_grid *grid, int axis, span s)
{
    const vec outside = vec_int_set(~0U);
    FOR_EACH_VEC(v, s) {
        /* A true division, since a reciprocal would move points that lie near a boundary. The range is tested before
         * the conversion, which on ARM turns NaN into 0. */
        const vec offset = vec_sub(span_load(coordinates, s, v), vec_set(grid->min[axis]));
        const vec position = vec_div(offset, vec_set(grid->voxel_size[axis]));
        const vec cell = vec_select(vec_less(position, vec_set(grid->cells[axis])), vec_to_int(position), outside);
        vec_store_bytes(cells + span_col(s, v), vec_select(vec_less(position, vec_zero()), outside, cell),
                        span_left(s, v) * 4);
    }
}

void KERNEL(cells)(int32_t cells[3][LW_CELL_RUN], const lw_grid *grid, const void *points, int64_t stride,
                   int64_t count)
{
    elem coordinates[3][LW_CELL_RUN];
    for (int64_t i = 0; i < count; i++)
        FOR_UNROLLED(axis, 3)
            coordinates[axis][i] = ((const elem *)points)[i * stride + axis];
    for (int axis = 0; axis < 3; axis++)
        FOR_EACH_SPAN(count, axis_cells, cells[axis], coordinates[axis], grid, axis);
}
