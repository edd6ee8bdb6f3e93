#include "layers.h"

struct built_layer layer;

lw_conv_map_args cube(lw_conv_kind kind, int64_t ndim, int64_t side)
{
    lw_conv_map_args args = {.size = sizeof args, .ndim = ndim, .kind = kind};
    for (int64_t axis = 0; axis < ndim; axis++) {
        args.spatial_shape[axis] = side;
        args.kernel_size[axis] = 3;
        args.stride[axis] = 2;
        args.padding[axis] = 1;
    }
    return args;
}

lw_conv_map_args random_geometry(lw_conv_kind kind, int64_t ndim)
{
    lw_conv_map_args args = cube(kind, ndim, 1);
    for (int64_t axis = 0; axis < ndim; axis++) {
        const int64_t kernel = random_int(1, ndim < 3 ? 6 : 3) | (kind == LW_CONV_SUBMANIFOLD);
        const int64_t dilation = random_int(0, 3), reach = (dilation ? dilation : 1) * (kernel - 1);
        const int64_t padding = random_int(0, kind == LW_CONV_TRANSPOSED ? reach / 2 : 3);
        const int64_t smallest = kind == LW_CONV_REGULAR && reach > 2 * padding ? reach + 1 - 2 * padding : 1;
        args.kernel_size[axis] = kernel;
        args.dilation[axis] = dilation;
        args.padding[axis] = padding;
        args.stride[axis] = random_int(0, 4);
        args.spatial_shape[axis] = smallest + random_int(0, 24 >> ndim);
        if (kind == LW_CONV_TRANSPOSED && args.stride[axis] > 1)
            args.output_padding[axis] = random_int(0, args.stride[axis] - 1);
    }
    return args;
}

lw_conv_map_args with_random_rows(variant v, lw_conv_map_args geometry, int64_t rows)
{
    const int64_t cols = 1 + geometry.ndim, batch_size = random_int(1, 3);
    geometry.num_inputs = rows;
    geometry.index_type = v.index_type;
    geometry.indices_stride = pick_stride(v, cols);
    geometry.indices = new_indices(v, rows, cols, geometry.indices_stride, 0, batch_size - 1);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t axis = 0; axis < geometry.ndim; axis++) {
            const int64_t size = geometry.spatial_shape[axis];
            const int64_t at = size > 1000 ? (size + random_int(-3, 2)) % size : random_int(0, size - 1);
            set_index(geometry.indices, v.index_type,
                      row * (geometry.indices_stride ? geometry.indices_stride : cols) + 1 + axis, at);
        }
    }
    geometry.batch_size = one_in(2) ? batch_size : 0;
    return geometry;
}

lw_conv_map_args with_rows(lw_conv_map_args geometry, value_list indices)
{
    geometry.num_inputs = indices.count / (1 + geometry.ndim);
    geometry.indices = array_of(LW_INT32, indices);
    return geometry;
}

lw_conv_map_args without_repeats(lw_conv_map_args geometry)
{
    const int64_t item = ref_dtype_bytes(ref_index_dtype(geometry.index_type)), bytes = (1 + geometry.ndim) * item;
    const int64_t step = geometry.indices_stride ? geometry.indices_stride * item : bytes;
    char *rows = (char *)geometry.indices;
    int64_t kept = 0;
    for (int64_t row = 0; row < geometry.num_inputs; row++) {
        int64_t same = 0;
        while (same < kept && memcmp(rows + same * step, rows + row * step, (size_t)bytes) != 0)
            same++;
        if (same == kept)
            memmove(rows + kept++ * step, rows + row * step, (size_t)bytes);
    }
    geometry.num_inputs = kept;
    return geometry;
}

lw_conv_map_args small_layer(int64_t rows)
{
    const lw_conv_kind kind = (lw_conv_kind)random_int(LW_CONV_SUBMANIFOLD, LW_CONV_TRANSPOSED);
    return with_random_rows(any_variant(), one_in(3) ? cube(kind, 2, 3) : cube(kind, 1, 7), rows);
}

lw_conv_map_args two_row_layer(void)
{
    return with_rows(cube(LW_CONV_SUBMANIFOLD, 1, 2), VALUES(0, 1, 0, 0));
}

void build_layer(lw_conv_map_args geometry)
{
    layer = (struct built_layer){.geometry = geometry, .info.size = sizeof layer.info};
    assert_int_equal(lw_conv_map_size(&geometry, &geometry.map_bytes), LW_OK);
    geometry.map = test_malloc((size_t)geometry.map_bytes);
    assert_int_equal(lw_conv_map_workspace_size(NULL, &geometry, &geometry.workspace_bytes), LW_OK);
    geometry.workspace = test_malloc((size_t)geometry.workspace_bytes);
    assert_int_equal(lw_conv_map(NULL, &geometry), LW_OK);
    assert_int_equal(lw_conv_map_get_info(geometry.map, geometry.map_bytes, &layer.info), LW_OK);
    layer.map =
        memcpy(new_output(REF_INT64, (layer.info.map_bytes + 7) / 8, 1, 0), geometry.map, (size_t)layer.info.map_bytes);
    assert_int_equal(lw_conv_map_get_info(layer.map, layer.info.map_bytes, &layer.info), LW_OK);
    test_free(geometry.workspace);
    test_free(geometry.map);
}

void refuse_damaged(member buffer, member bytes, int64_t header_bytes)
{
    refuse_value(bytes, *(int64_t *)bytes.address - 1, LW_ERROR_ARGUMENT);
    unsigned char *header;
    memcpy(&header, buffer.address, sizeof header);
    refuse_pointer(buffer, header + 4);
    for (int64_t i = 0; i < header_bytes; i++) {
        const unsigned char bit = (unsigned char)(1 << random_int(0, 7));
        header[i] ^= bit;
        refuse(buffer.op, buffer.args, LW_ERROR_ARGUMENT, buffer.name);
        header[i] ^= bit;
    }
}

void refuse_wrong_map(member map, member map_bytes, member num_inputs, member num_outputs)
{
    refuse_pointer(map, NULL);
    refuse_damaged(map, map_bytes, sizeof(lw_conv_map_info));
    for (int64_t off = -1; off <= 1; off += 2) {
        refuse_value(num_inputs, *(int64_t *)num_inputs.address + off, LW_ERROR_ARGUMENT);
        refuse_value(num_outputs, *(int64_t *)num_outputs.address + off, LW_ERROR_ARGUMENT);
    }
}
