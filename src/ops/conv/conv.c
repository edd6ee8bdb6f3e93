#include "ops/conv/conv_product.h"
#include "ops/conv/int8.h"
#include "ops/conv/packed_weight.h"

typedef struct conv_plan {
    lw_sparse_conv_args args;
    lw_layer layer;
    lw_rows features;
    lw_product product;
    lw_weights weights;
    int32_t *inputs; /* [num_outputs] how many each has, where repeated rows might overflow int8 sums; or NULL */
} conv_plan;

static lw_status plan_conv(lw_call *call, const lw_sparse_conv_args *user, conv_plan *plan)
{
    lw_sparse_conv_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(lw_check_flag(call, "relu", args->relu));
    LW_TRY(lw_check_reserved(call, args->reserved));
    plan->layer = (lw_layer){args->num_inputs,  args->num_outputs, args->in_channels, args->out_channels,
                             args->kernel_size, args->dtype,       args->inverse,     .map = {.pairs = NULL}};
    LW_TRY(lw_check_layer(call, &plan->layer, args->map, args->map_bytes));
    LW_TRY(lw_check_int8_output(call, args->dtype, &args->out_dtype, &args->residual_scale));
    lw_default_stride(&args->features_stride, args->in_channels);
    lw_default_stride(&args->residual_stride, args->out_channels);
    lw_default_stride(&args->out_stride, args->out_channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);

    const lw_weight_shape shape = lw_layer_weights(&plan->layer, false);
    const lw_multiplier *multiplier = lw_weight_multiplier(call, shape);
    plan->features = (lw_rows){args->features, args->num_inputs, args->in_channels, args->features_stride, args->dtype};
    plan->product = (lw_product){
        .map = &plan->layer.map,
        .reversed = args->inverse,
        .multiplier = multiplier,
        .features = lw_plan_staged_rows(call, multiplier, plan->features),
        .epilogue = {.channels = args->out_channels,
                     .scale = args->scale,
                     .bias = args->bias,
                     .residual = args->residual,
                     .out = args->out,
                     .residual_stride = args->residual_stride,
                     .out_stride = args->out_stride,
                     .relu = args->relu,
                     .out_dtype = args->out_dtype,
                     .residual_scale = args->residual_scale},
    };
    lw_plan_product(call, &plan->product);
    plan->weights = (lw_weights){shape, args->weight, args->packed_weight, .packed_bytes = args->packed_weight_bytes};
    LW_TRY(lw_plan_weights(call, &plan->weights, args->kernel_size));
    plan->product.weights = plan->weights.taps;
    const lw_conv_map_info *info = &plan->layer.map.info;
    const bool may_overflow =
        args->dtype == LW_INT8 && (info->taps + info->num_duplicates) * args->in_channels > LW_MAX_INT8_TERMS;
    plan->inputs = may_overflow ? lw_take(call, args->num_outputs, sizeof *plan->inputs) : NULL;
    return LW_OK;
}

static lw_status check_int8(const lw_call *call, const conv_plan *plan)
{
    const lw_sparse_conv_args *args = &plan->args;
    const lw_map *map = &plan->layer.map;
    int64_t most = 0;
    if (plan->inputs) {
        memset(plan->inputs, 0, (size_t)args->num_outputs * sizeof *plan->inputs);
        for (const lw_pair *pair = map->pairs; pair < map->pairs + map->info.num_pairs; pair++)
            most = lw_max(most, ++plan->inputs[args->inverse ? pair->input : pair->rank]);
    }
    LW_TRY(lw_check_int8_terms(call, "an output's number of inputs", most, args->in_channels));
    return lw_check_int8_scale(call, args->scale, args->out_channels);
}

lw_status lw_sparse_conv_workspace_size(const lw_context *context, const lw_sparse_conv_args *args, int64_t *bytes)
{
    lw_call call = {.op = "sparse_conv", .context = context, .is_query = true};
    conv_plan plan;
    LW_TRY(plan_conv(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_sparse_conv(const lw_context *context, const lw_sparse_conv_args *user)
{
    lw_call call = {.op = "sparse_conv", .context = context};
    conv_plan plan;
    LW_TRY(plan_conv(&call, user, &plan));

    const lw_sparse_conv_args *args = &plan.args;
    const int32_t bytes = lw_dtype_bytes(args->dtype), out_bytes = lw_dtype_bytes(args->out_dtype);
    const lw_array arrays[] = {
        lw_map_array(&plan.layer.map, args->map),
        {"features", args->features, args->num_inputs, args->in_channels, args->features_stride, bytes, LW_IN},
        plan.weights.array,
        {"scale", args->scale, 1, args->out_channels, 0, sizeof(float), LW_IN | LW_OPTIONAL},
        {"bias", args->bias, 1, args->out_channels, 0, sizeof(float), LW_IN | LW_OPTIONAL},
        {"residual", args->residual, args->num_outputs, args->out_channels, args->residual_stride, out_bytes,
         LW_IN | LW_OPTIONAL | LW_IN_PLACE},
        {"out", args->out, args->num_outputs, args->out_channels, args->out_stride, out_bytes, LW_OUT | LW_IN_PLACE},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    if (args->dtype == LW_INT8)
        LW_TRY(check_int8(&call, &plan));

    lw_fill_weights(&call, &plan.weights);
    lw_stage_rows(&call, plan.product.multiplier->stage, plan.product.features, plan.features);
    lw_run_product(&call, &plan.product);
    return LW_OK;
}
