/* The arguments of a kernel map, and the rules for them. */
#include "layers.h"

enum { STEPS_PER_TAP = 32 }; /* of the reference, which searches or sorts */

lw_conv_map_args geometry;

const field geometry_fields[] = {
    ROWS(geometry.num_inputs),
    CHOICE(geometry.kind, LW_CONV_TRANSPOSED),
    NDIM(geometry.ndim),
    KNOB(layer.side, 0, 0),
    SIZE(geometry.batch_size, 0, LW_MAX_ROWS, 3),
    INDEX_TYPE(geometry.index_type),
    AXES(geometry.spatial_shape),
    AXES(geometry.kernel_size),
    AXES(geometry.stride),
    AXES(geometry.padding),
    AXES(geometry.dilation),
    AXES(geometry.output_padding),
    {0},
};

/* A valid axis, but for the limits on its size, which one in huge units may pass. */
static void draw_axis(int64_t axis)
{
    const int64_t unit = mistake(8) ? INT64_C(1) << draw(0, 29) : 1;
    const int64_t kernel = draw(1, geometry.ndim < 3 ? 6 : 3) | (geometry.kind == LW_CONV_SUBMANIFOLD);
    const int64_t dilation = draw(0, 3) * (draw(0, 1) ? unit : 1), reach = (dilation ? dilation : 1) * (kernel - 1);
    const int64_t padding = geometry.kind == LW_CONV_TRANSPOSED ? reach / 2 * draw(0, 7) / 7 : draw(0, 3) * unit;
    const int64_t smallest = geometry.kind == LW_CONV_REGULAR && reach > 2 * padding ? reach + 1 - 2 * padding : 1;
    const int64_t longest = (geometry.num_inputs > USUAL_ROWS ? 256 : 24) >> geometry.ndim;
    geometry.kernel_size[axis] = kernel;
    geometry.dilation[axis] = dilation;
    geometry.padding[axis] = padding;
    geometry.stride[axis] = draw(0, 4) * (draw(0, 1) ? unit : 1);
    geometry.spatial_shape[axis] = smallest + (mistake(2) ? draw(0, 3) * unit : draw(0, longest));
    geometry.output_padding[axis] = geometry.kind == LW_CONV_TRANSPOSED ? draw(0, 3) : 0;
}

void relate_geometry(void)
{
    for (int64_t axis = 0; axis < geometry.ndim; axis++) {
        geometry.spatial_shape[axis] = layer.side;
        geometry.kernel_size[axis] = 3;
        geometry.stride[axis] = 2;
        geometry.padding[axis] = 1;
        if (!layer.side)
            draw_axis(axis);
    }
}

void build_geometry(void)
{
    afford((geometry.num_inputs * STEPS_PER_TAP + 1) * kernel_taps(geometry.kernel_size, geometry.ndim));
    add_sites(&geometry.indices, &geometry.indices_stride, geometry);
}

bool geometry_is_valid(void)
{
    const lw_conv_map_args *g = &geometry;
    const int64_t ndim = g->ndim;
    int64_t batches, extents[LW_MAX_DIMS];
    if (!axes_are_valid(g->spatial_shape, ndim, 1) || !kernel_taps(g->kernel_size, ndim) ||
        !axes_are_valid(g->stride, ndim, 0) || !axes_are_valid(g->padding, ndim, 0) ||
        !axes_are_valid(g->dilation, ndim, 0) || !axes_are_valid(g->output_padding, ndim, 0) ||
        !sites_are_valid(geometry, &batches) || (g->batch_size && batches > g->batch_size))
        return false;

    for (int64_t axis = 0; axis < ndim; axis++) {
        const int64_t reach = (g->dilation[axis] ? g->dilation[axis] : 1) * (g->kernel_size[axis] - 1);
        if ((g->kind == LW_CONV_SUBMANIFOLD && g->kernel_size[axis] % 2 == 0) ||
            (g->kind == LW_CONV_REGULAR && g->spatial_shape[axis] + 2 * g->padding[axis] <= reach) ||
            (g->kind != LW_CONV_TRANSPOSED && g->output_padding[axis]))
            return false;
        extents[axis] = g->spatial_shape[axis] + (g->kind == LW_CONV_SUBMANIFOLD ? reach / 2 : 0);
    }

    lw_conv_map_args no_rows = geometry;
    no_rows.num_inputs = 0;
    ref_map map = ref_conv_map(&no_rows);
    ref_free_map(&map);
    batches = g->batch_size ? g->batch_size : batches;
    return volume(batches ? batches : 1, extents, ndim) < INT64_MAX &&
           grid_is_valid(batches, map.info.out_shape, ndim, 1);
}
