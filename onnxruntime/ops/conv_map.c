#include "map.h"

enum { MAP, OUT_INDICES };
enum { SPATIAL_SHAPE, KERNEL_SIZE, STRIDE, PADDING, DILATION, OUTPUT_PADDING, BATCH_SIZE, KIND };

static OrtStatus *compute(call *run)
{
    const tensor *indices = &run->inputs[0];
    const attribute_value *options = run->node->attributes;
    TRY(check_site_columns(run, indices));
    lw_conv_map_args args = {
        .size = sizeof args,
        .num_inputs = indices->shape[0],
        .ndim = run->node->ndim,
        .batch_size = options[BATCH_SIZE].integer,
        .indices = indices->data,
        .kind = (lw_conv_kind)options[KIND].integer,
        .index_type = indices->index_type,
    };
    for (int axis = 0; axis < args.ndim; axis++) {
        args.spatial_shape[axis] = options[SPATIAL_SHAPE].axes[axis];
        args.kernel_size[axis] = options[KERNEL_SIZE].axes[axis];
        args.stride[axis] = options[STRIDE].axes[axis];
        args.padding[axis] = options[PADDING].axes[axis];
        args.dilation[axis] = options[DILATION].axes[axis];
        args.output_padding[axis] = options[OUTPUT_PADDING].axes[axis];
    }
    /* Building takes room for the worst case, of which the graph keeps only the part that was used. */
    TRY(checked(lw_conv_map_size(&args, &args.map_bytes)));
    TRY(take_scratch(run, args.map_bytes, 1, &args.map));
    TRY_WITH_WORKSPACE(lw_conv_map, run, args);

    lw_conv_map_info info = {.size = sizeof info};
    TRY(checked(lw_conv_map_get_info(args.map, args.map_bytes, &info)));
    TRY(output_map(run, MAP, args.map, info.map_bytes));
    return copy_output(run, OUT_INDICES, SHAPE(info.num_outputs, 1 + info.ndim), info.out_indices, sizeof(int32_t));
}

const schema conv_map_schema = {
    .name = "ConvMap",
    .inputs = {{"indices", INDICES, .shape = "ND"}},
    .outputs = {[MAP] = {"map", .kind = BYTES}, [OUT_INDICES] = {"out_indices", .kind = INDICES}},
    .attributes =
        {
            [SPATIAL_SHAPE] = {"spatial_shape", AXES, .minimum = 1},
            [KERNEL_SIZE] = {"kernel_size", AXES, .minimum = 1},
            [STRIDE] = {"stride", AXES, .optional = true, .minimum = 1},
            [PADDING] = {"padding", AXES, .optional = true},
            [DILATION] = {"dilation", AXES, .optional = true, .minimum = 1},
            [OUTPUT_PADDING] = {"output_padding", AXES, .optional = true},
            [BATCH_SIZE] = {"batch_size", INTEGER, .optional = true},
            [KIND] = {"kind", CHOICE,
                      .choices = {[LW_CONV_SUBMANIFOLD] = "submanifold",
                                  [LW_CONV_REGULAR] = "regular",
                                  [LW_CONV_TRANSPOSED] = "transposed"}},
        },
    .compute = compute,
};
