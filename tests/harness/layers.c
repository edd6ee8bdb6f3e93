/* Finished kernel maps. */
#include "layers.h"
#include "internal.h"

struct layer layer;

/* If the geometry that is drawn is no good, the layer is one without rows. */
void draw_layer(void)
{
    geometry = (lw_conv_map_args){.size = sizeof geometry};
    draw_fields(geometry_fields, SHAPE(layer.rows, layer.kind, layer.ndim, layer.side));
    relate_geometry();
    if (mistake(4))
        stretch_fields(geometry_fields);
    build_geometry();
    if (current.variant.layout == WIDE) /* each row is to read the other */
        give(&geometry.indices, VALUES(0, 1, 0, 0));
    if (!arrays_are_real())
        afford(INT64_MAX); /* indices that overflow say nothing about the layer's own call */
    if (fuzzing() && (!arrays_are_real() || !geometry_is_valid()))
        geometry = (lw_conv_map_args){.size = sizeof geometry, .ndim = 1, .spatial_shape = {1}, .kernel_size = {1}};
}

void drop_repeated_sites(void)
{
    const array *a = array_at(&geometry.indices);
    geometry.num_inputs = 0;
    for (int64_t row = 0; row < a->rows; row++) {
        const char *site = a->data + row * a->step_bytes;
        int64_t same = 0;
        while (same < geometry.num_inputs && memcmp(a->data + same * a->step_bytes, site, (size_t)a->row_bytes) != 0)
            same++;
        if (same == geometry.num_inputs)
            memmove(a->data + geometry.num_inputs++ * a->step_bytes, site, (size_t)a->row_bytes);
    }
}

void add_map(const void **map)
{
    lw_conv_map_args args = geometry;
    succeed(lw_conv_map_size(&args, &args.map_bytes));
    succeed(lw_conv_map_workspace_size(NULL, &args, &args.workspace_bytes));
    args.map = allocate(args.map_bytes);
    args.workspace = allocate(args.workspace_bytes);
    succeed(lw_conv_map(NULL, &args));
    layer.info = (lw_conv_map_info){.size = sizeof layer.info};
    succeed(lw_conv_map_get_info(args.map, args.map_bytes, &layer.info));
    OPAQUE_INPUT(*map, args.map, layer.info.map_bytes, .header_bytes = sizeof(lw_conv_map_info));
    succeed(lw_conv_map_get_info(*map, layer.info.map_bytes, &layer.info));
    free(args.workspace);
    free(args.map);
}

static void fit(int64_t *size, int64_t required)
{
    *size = *size ? *size : required;
    require(*size == required);
}

void fit_layer(int64_t *num_inputs, int64_t *num_outputs, int64_t *kernel_size, bool inverse)
{
    fit(inverse ? num_outputs : num_inputs, layer.info.num_inputs);
    fit(inverse ? num_inputs : num_outputs, layer.info.num_outputs);
    for (int axis = 0; kernel_size && axis < LW_MAX_DIMS; axis++)
        fit(&kernel_size[axis], layer.info.kernel_size[axis]);
}

void refuse_other_rows(member num_inputs, member num_outputs)
{
    for (int64_t off = -1; off <= 1; off += 2) {
        refuse_value(num_inputs, *(int64_t *)num_inputs.address + off, LW_ERROR_ARGUMENT);
        refuse_value(num_outputs, *(int64_t *)num_outputs.address + off, LW_ERROR_ARGUMENT);
    }
}

lw_conv_map_export_args export_pairs(const void *map, const lw_conv_map_info *info, lw_index_type type)
{
    lw_conv_map_export_args args = {.size = sizeof args, .map = map, .map_bytes = info->map_bytes, .index_type = type};
    args.outidx_offset = new_bytes(info->num_pairs * ref_dtype_bytes(ref_index_dtype(type)));
    args.valid_indices = new_bytes(info->num_pairs * ref_dtype_bytes(ref_index_dtype(type)));
    succeed(lw_conv_map_export_workspace_size(NULL, &args, &args.workspace_bytes));
    args.workspace = new_bytes(args.workspace_bytes);
    succeed(lw_conv_map_export(NULL, &args));
    return args;
}

void assert_info(const lw_conv_map_info *got, size_t bytes, const ref_map *want)
{
    lw_conv_map_info whole = want->info;
    memcpy(&whole, got, bytes);
    if (bytes > offsetof(lw_conv_map_info, out_indices))
        assert_matches("out_indices", &want->out_indices, whole.out_indices, 0);
    whole.size = want->info.size;
    whole.map_bytes = want->info.map_bytes;
    whole.out_indices = want->info.out_indices;
    assert_memory_equal(&whole, &want->info, sizeof whole);
}

static double largest_scale;

void draw_int8_output(lw_dtype *out_dtype, float *residual_scale, int64_t terms)
{
    *out_dtype = draw(0, 1) ? LW_INT8 : LW_FLOAT32;
    *residual_scale = draw(0, 1) ? (float)random_real(-2, 2) : 0;
    largest_scale = 0.02 / sqrt((double)terms + 1);
}

double int8_value(int64_t row, int64_t col)
{
    (void)row, (void)col;
    return one_in(8) ? INT8_MIN : (double)random_int(INT8_MIN, INT8_MAX);
}

double int8_scale(int64_t row, int64_t col)
{
    (void)row, (void)col;
    return one_in(30) ? 3e38 : random_real(-largest_scale, largest_scale);
}
