/* lw_conv_map(): the geometry and its checks. map_submanifold.c, or map_sift.c and map_merge.c, find the pairs. */
#include "ops/conv/map_build.h"

#include "ops/conv/axes.h"

static int64_t gcd(int64_t a, int64_t b)
{
    return b ? gcd(b, a % b) : a;
}

static lw_status check_geometry(const lw_call *call, lw_conv_map_args *args, int64_t *taps)
{
    LW_TRY(LW_CHECK_COUNT(call, args, num_inputs, LW_MAX_ROWS));
    LW_TRY(lw_check_range(call, "ndim", args->ndim, 1, LW_MAX_DIMS));
    LW_TRY(LW_CHECK_COUNT(call, args, batch_size, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, max_outputs, LW_MAX_ROWS));
    LW_TRY(lw_check_choice(call, "kind", args->kind, LW_CONV_TRANSPOSED,
                           "LW_CONV_SUBMANIFOLD, LW_CONV_REGULAR or LW_CONV_TRANSPOSED"));
    LW_TRY(lw_check_index_type(call, args->index_type));
    LW_TRY(lw_check_axes(call, "spatial_shape", args->spatial_shape, args->ndim, 1));
    LW_TRY(lw_check_kernel_size(call, args->kernel_size, args->ndim, taps));
    LW_TRY(lw_check_steps(call, args->stride, args->padding, args->dilation, args->ndim));
    LW_TRY(lw_check_axes(call, "output_padding", args->output_padding, args->ndim, 0));
    lw_default_stride(&args->indices_stride, 1 + args->ndim);

    for (int axis = 0; axis < args->ndim; axis++) {
        if (args->kind != LW_CONV_TRANSPOSED && args->output_padding[axis])
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "output_padding[%d] is %" PRId64 ", but the layer is not transposed", axis,
                           args->output_padding[axis]);
        if (args->kind != LW_CONV_SUBMANIFOLD)
            continue;
        if (args->kernel_size[axis] % 2 == 0)
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "kernel_size[%d] is %" PRId64 ", but a submanifold kernel must be odd", axis,
                           args->kernel_size[axis]);
        args->stride[axis] = 1;
        args->padding[axis] = args->kernel_size[axis] / 2 * args->dilation[axis];
    }
    return LW_OK;
}

static lw_status output_size(const lw_call *call, const lw_conv_map_args *args, int axis, int64_t *size)
{
    const int64_t n = args->spatial_shape[axis], stride = args->stride[axis], padding = args->padding[axis];
    const int64_t window = args->dilation[axis] * (args->kernel_size[axis] - 1) + 1;
    if (args->kind == LW_CONV_TRANSPOSED)
        *size = (n - 1) * stride - 2 * padding + window + args->output_padding[axis];
    else if (n + 2 * padding >= window)
        *size = (n + 2 * padding - window) / stride + 1;
    else
        *size = 1 - lw_ceil_div(window - n - 2 * padding, stride);

    if (*size < 1 || *size > INT32_MAX)
        return lw_fail(call, *size < 1 ? LW_ERROR_ARGUMENT : LW_ERROR_LIMIT,
                       "the output size on axis %d is %" PRId64 ", but must be from 1 to %d (spatial_shape %" PRId64
                       ", kernel_size %" PRId64 ", stride %" PRId64 ", padding %" PRId64 ", dilation %" PRId64 ")",
                       axis, *size, INT32_MAX, n, args->kernel_size[axis], stride, padding, args->dilation[axis]);
    return LW_OK;
}

/* The most taps on one axis at which one input is read. With a stride, only every so many line up with an output. */
static int64_t axis_reach(const lw_conv_map_args *args, int axis)
{
    const int64_t stride = args->kind == LW_CONV_REGULAR ? args->stride[axis] : 1;
    return lw_ceil_div(args->kernel_size[axis], stride / gcd(stride, args->dilation[axis]));
}

void lw_plan_map_tiles(lw_call *call, lw_map_plan *plan, int64_t tile_rows)
{
    plan->tiles = lw_ceil_div(plan->args.num_inputs, tile_rows);
    plan->slots = lw_slots(call, plan->tiles, plan->max_pairs * 16);
    plan->tile_starts = lw_take(call, plan->tiles * (plan->map.info.taps + 1), sizeof(int32_t));
}

lw_status lw_check_outputs(const lw_call *call, const lw_map_plan *plan)
{
    const int64_t outputs = plan->map.info.num_outputs, cap = plan->args.max_outputs;
    if (cap && outputs > cap)
        return lw_fail(call, LW_ERROR_CAPACITY, "the map has %" PRId64 " outputs, but max_outputs is %" PRId64, outputs,
                       cap);
    return LW_OK;
}

static lw_status plan_map(lw_call *call, const lw_conv_map_args *user, lw_map_plan *plan)
{
    lw_conv_map_args *args = &plan->args;
    lw_conv_map_info *info = &plan->map.info;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    int64_t taps;
    LW_TRY(check_geometry(call, args, &taps));
    const bool submanifold = args->kind == LW_CONV_SUBMANIFOLD;

    *info = (lw_conv_map_info){.num_inputs = args->num_inputs, .taps = taps, .ndim = args->ndim, .kind = args->kind};
    memcpy(info->kernel_size, args->kernel_size, (size_t)args->ndim * sizeof *args->kernel_size);

    int64_t sites;
    plan->max_pairs = args->num_inputs;
    for (int axis = 0; axis < args->ndim; axis++) {
        LW_TRY(output_size(call, args, axis, &info->out_shape[axis]));
        /* With a gap after each axis, a step off the grid cannot land on another row's key. */
        plan->extents[axis] = args->spatial_shape[axis] + (submanifold ? args->padding[axis] : 0);
        plan->max_pairs *= axis_reach(args, axis);
    }
    LW_TRY(lw_check_range(call, "num_inputs times the taps that a row can reach", plan->max_pairs, 0, LW_MAX_ROWS));
    LW_TRY(lw_grid_sites(call, args->batch_size, plan->extents, args->ndim, &sites));
    LW_TRY(lw_grid_sites(call, args->batch_size, info->out_shape, args->ndim, &sites));

    info->num_pairs = plan->max_pairs;
    info->num_outputs = submanifold ? args->num_inputs : lw_min(plan->max_pairs, args->batch_size ? sites : INT64_MAX);
    if (submanifold)
        LW_TRY(lw_check_outputs(call, plan));
    else if (args->max_outputs)
        info->num_outputs = lw_min(info->num_outputs, args->max_outputs);
    lw_map_lay_out(&plan->map, args->map);
    plan->sites = (lw_sites){{args->indices, args->index_type},
                             args->num_inputs,
                             args->ndim,
                             args->indices_stride,
                             args->batch_size ? args->batch_size : LW_ANY_BATCH,
                             args->spatial_shape};

    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    plan->inputs = lw_take_sort(call, args->num_inputs);
    if (submanifold) {
        lw_plan_submanifold_map(call, plan);
    } else {
        lw_plan_sift(call, plan);
        lw_plan_merge(call, plan);
    }
    return LW_OK;
}

lw_status lw_conv_map_workspace_size(const lw_context *context, const lw_conv_map_args *args, int64_t *bytes)
{
    lw_call call = {.op = "conv_map", .context = context};
    lw_map_plan plan;
    LW_TRY(plan_map(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_conv_map_size(const lw_conv_map_args *args, int64_t *bytes)
{
    lw_call call = {.op = "conv_map"};
    lw_map_plan plan;
    LW_TRY(plan_map(&call, args, &plan));
    LW_TRY(lw_check_pointer(&call, "bytes", bytes));
    *bytes = plan.map.info.map_bytes;
    return LW_OK;
}

lw_status lw_conv_out_shape(const lw_conv_map_args *args, int64_t out_shape[LW_MAX_DIMS])
{
    lw_call call = {.op = "conv_map"};
    lw_map_plan plan;
    LW_TRY(plan_map(&call, args, &plan));
    LW_TRY(lw_check_pointer(&call, "out_shape", out_shape));
    memcpy(out_shape, plan.map.info.out_shape, (size_t)plan.args.ndim * sizeof *out_shape);
    return LW_OK;
}

lw_status lw_conv_map(const lw_context *context, const lw_conv_map_args *user)
{
    lw_call call = {.op = "conv_map", .context = context};
    lw_map_plan plan;
    LW_TRY(plan_map(&call, user, &plan));

    const lw_conv_map_args *args = &plan.args;
    lw_conv_map_info *info = &plan.map.info;
    if (args->map && args->map_bytes < info->map_bytes)
        return lw_fail(&call, LW_ERROR_ARGUMENT, "map_bytes is %" PRId64 ", but building needs %" PRId64,
                       args->map_bytes, info->map_bytes);
    const lw_array arrays[] = {
        lw_sites_array(&plan.sites),
        {"map", args->map, 1, info->map_bytes / 8, 0, 8, LW_OUT},
    };
    int64_t sites;
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_sort_sites(&call, &plan.sites, plan.extents, &plan.inputs));
    LW_TRY(lw_grid_sites(&call, plan.sites.batch_size, info->out_shape, args->ndim, &sites));

    info->batch_size = plan.sites.batch_size;
    for (int64_t i = 1; i < args->num_inputs; i++)
        info->num_duplicates += plan.inputs.keys[i] == plan.inputs.keys[i - 1];
    if (args->kind == LW_CONV_SUBMANIFOLD) {
        lw_build_submanifold_map(&call, &plan);
    } else {
        lw_sift_inputs(&call, &plan);
        LW_TRY(lw_merge_outputs(&call, &plan));
    }
    lw_map_seal(&call, &plan.map, args->map);
    return LW_OK;
}
