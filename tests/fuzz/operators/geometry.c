#include "geometry.h"

enum { STEPS_PER_TAP = 32 }; /* of the reference, which searches or sorts */

lw_conv_map_args geometry;
struct fuzz_layer layer;

static const lw_conv_map_args *drawn;

/* On a long axis, sites keep near its ends and to multiples of the layer's steps, where they have neighbours. */
static double coordinate(int64_t row, int64_t col)
{
    (void)row;
    const int64_t size = col ? drawn->spatial_shape[col - 1] : drawn->batch_size ? drawn->batch_size : 2;
    if (size < 1 || size > INT32_MAX)
        return 0;
    if (size < 1000)
        return (double)random_int(0, size - 1);
    const int64_t step = col ? (one_in(2) ? drawn->dilation : drawn->stride)[col - 1] % size : 0;
    return (double)((3 * size + step * random_int(-1, 1) + random_int(-2, 1)) % size);
}

void build_sites(lw_conv_map_args *sites)
{
    drawn = sites;
    sites->indices = indices(coordinate, sites->index_type, sites->num_inputs, 1 + sites->ndim, sites->indices_stride);
}

bool sites_are_valid(const lw_conv_map_args *sites, int64_t *batches)
{
    const int64_t stride = sites->indices_stride ? sites->indices_stride : 1 + sites->ndim;
    *batches = 0;
    for (int64_t row = 0; row < sites->num_inputs; row++) {
        for (int64_t col = 0; col <= sites->ndim; col++) {
            const int64_t value = ref_load_index(sites->indices, sites->index_type, row * stride + col);
            if (value < 0 || value >= (col ? sites->spatial_shape[col - 1] : LW_MAX_ROWS))
                return false;
            if (col == 0 && value >= *batches)
                *batches = value + 1;
        }
    }
    return true;
}

static bool axes_are_valid(const int64_t *values, int64_t ndim, int64_t min)
{
    for (int64_t axis = 0; axis < ndim; axis++)
        if (values[axis] < min || values[axis] > INT32_MAX)
            return false;
    return true;
}

static int64_t volume(int64_t count, const int64_t *shape, int64_t ndim)
{
    for (int64_t axis = 0; axis < ndim; axis++)
        count = times(count, shape[axis]);
    return count;
}

bool grid_is_valid(int64_t batch_size, const int64_t *shape, int64_t ndim, int64_t min_size)
{
    return axes_are_valid(shape, ndim, min_size) && volume(batch_size ? batch_size : 1, shape, ndim) < INT64_MAX;
}

int64_t kernel_taps(const int64_t *kernel_size, int64_t ndim)
{
    const int64_t taps = volume(1, kernel_size, ndim);
    return axes_are_valid(kernel_size, ndim, 1) && taps <= LW_MAX_TAPS ? taps : 0;
}

const field geometry_fields[] = {
    ROWS(geometry.num_inputs),
    NDIM(geometry.ndim),
    FIELD(geometry.batch_size, 0, LW_MAX_ROWS, 3),
    CHOICE(geometry.kind, LW_CONV_TRANSPOSED),
    INDEX_TYPE(geometry.index_type),
    FREE(geometry.indices_stride),
    AXES(geometry.spatial_shape),
    AXES(geometry.kernel_size),
    AXES(geometry.stride),
    AXES(geometry.padding),
    AXES(geometry.dilation),
    AXES(geometry.output_padding),
    {0},
};

/* A valid axis, but for the limits on its size, which a huge one may pass. */
static void draw_axis(int64_t axis)
{
    const int64_t unit = draw(0, 7) == 7 ? INT64_C(1) << draw(0, 29) : 1;
    const int64_t kernel = draw(1, geometry.ndim < 3 ? 6 : 3) | (geometry.kind == LW_CONV_SUBMANIFOLD);
    const int64_t dilation = draw(0, 3) * (draw(0, 1) ? unit : 1), reach = (dilation ? dilation : 1) * (kernel - 1);
    const int64_t padding = geometry.kind == LW_CONV_TRANSPOSED ? reach / 2 * draw(0, 2) / 2 : draw(0, 3) * unit;
    const int64_t smallest = geometry.kind == LW_CONV_REGULAR && reach > 2 * padding ? reach + 1 - 2 * padding : 1;
    const int64_t longest = (geometry.num_inputs > USUAL_ROWS ? 256 : 24) >> geometry.ndim;
    geometry.kernel_size[axis] = kernel;
    geometry.dilation[axis] = dilation;
    geometry.padding[axis] = padding;
    geometry.stride[axis] = draw(0, 3) * (draw(0, 1) ? unit : 1);
    geometry.spatial_shape[axis] = smallest + (draw(0, 1) ? draw(0, 3) * unit : draw(0, longest));
    geometry.output_padding[axis] = geometry.kind == LW_CONV_TRANSPOSED ? draw(0, 2) : 0;
}

void relate_geometry(void)
{
    for (int64_t axis = 0; axis < geometry.ndim; axis++)
        draw_axis(axis);
    geometry.indices_stride = draw_stride(1 + geometry.ndim);
}

void build_geometry(void)
{
    afford((geometry.num_inputs * STEPS_PER_TAP + 1) * kernel_taps(geometry.kernel_size, geometry.ndim));
    build_sites(&geometry);
}

bool geometry_is_valid(void)
{
    const lw_conv_map_args *g = &geometry;
    const int64_t ndim = g->ndim;
    int64_t batches, extents[LW_MAX_DIMS];
    if (!axes_are_valid(g->spatial_shape, ndim, 1) || !kernel_taps(g->kernel_size, ndim) ||
        !axes_are_valid(g->stride, ndim, 0) || !axes_are_valid(g->padding, ndim, 0) ||
        !axes_are_valid(g->dilation, ndim, 0) || !axes_are_valid(g->output_padding, ndim, 0) ||
        !sites_are_valid(g, &batches) || (g->batch_size && batches > g->batch_size))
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

static void *allocate_for(lw_status query, const int64_t *bytes)
{
    succeed(query);
    return allocate(*bytes);
}

/* If the geometry that is drawn is no good, the layer is one without rows. */
void draw_layer(void)
{
    geometry = (lw_conv_map_args){.size = sizeof geometry};
    draw_fields(geometry_fields);
    relate_geometry();
    if (draw(0, 3) == 3)
        stretch_fields(geometry_fields);
    build_geometry();
    if (!arrays_are_real())
        afford(INT64_MAX); /* indices that overflow say nothing about the layer's own call */
    if (!arrays_are_real() || !geometry_is_valid())
        geometry = (lw_conv_map_args){.size = sizeof geometry, .ndim = 1, .spatial_shape = {1}, .kernel_size = {1}};

    lw_conv_map_args args = geometry;
    args.map = allocate_for(lw_conv_map_size(&args, &args.map_bytes), &args.map_bytes);
    args.workspace =
        allocate_for(lw_conv_map_workspace_size(NULL, &args, &args.workspace_bytes), &args.workspace_bytes);
    succeed(lw_conv_map(NULL, &args));
    layer.info = (lw_conv_map_info){.size = sizeof layer.info};
    succeed(lw_conv_map_get_info(args.map, args.map_bytes, &layer.info));
    layer.map = opaque_input(args.map, layer.info.map_bytes, sizeof(lw_conv_map_info), 0);
    free(args.workspace);
    free(args.map);
}

void require_rows(int64_t num_inputs, int64_t num_outputs, bool inverse)
{
    require((inverse ? num_outputs : num_inputs) == layer.info.num_inputs);
    require((inverse ? num_inputs : num_outputs) == layer.info.num_outputs);
}
