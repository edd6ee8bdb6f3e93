/* The gradient of the features is the forward product, read the other way. Those of the weights and the bias are long
 * sums. They are cut into segments whose ends depend on the sizes alone, and the segments' results are added in order.
 */
#include "core/sums.h"
#include "ops/conv/conv_product.h"
#include "ops/conv/weights.h"

enum {
    TARGET_SEGMENTS = 64, /* enough to keep many threads busy; each needs a copy of one tap's weights */
    MIN_SEGMENT = 16 * LW_PAIR_RUN,
};

typedef struct backward_plan {
    lw_sparse_conv_backward_args args;
    lw_layer layer;
    const lw_conv_kernels *kernels;
    lw_rows given_grad, given_features;
    lw_rows grad, features; /* in fp32 */

    lw_product product;
    float *packed;

    int64_t segment_pairs, sums_stride, partial_floats, gathered_stride;
    int32_t slots;
    int32_t *tap_segments; /* [taps + 1] each tap's first segment */
    float *partials;       /* for each segment, a spare row and [out_channels, sums_stride] */
    lw_scratch gathered_grad, gathered_features;

    int64_t segment_rows;
    float *bias_partials; /* [segments, out_channels] */
} backward_plan;

static int64_t segment_length(int64_t total)
{
    return lw_max(MIN_SEGMENT, lw_round_up(total / TARGET_SEGMENTS, LW_PAIR_RUN));
}

static void plan_feature_gradient(lw_call *call, backward_plan *plan)
{
    const lw_sparse_conv_backward_args *args = &plan->args;
    const lw_weight_shape shape = lw_layer_weights(&plan->layer, true);
    const lw_multiplier *multiplier = lw_weight_multiplier(call, shape);
    plan->packed = lw_take(call, lw_packed_words(call, shape), sizeof(float));
    plan->product = (lw_product){
        .map = &plan->layer.map,
        .reversed = !args->inverse,
        .kernels = plan->kernels,
        .multiplier = multiplier,
        .features = multiplier->reads == LW_FLOAT32 ? plan->grad : plan->given_grad,
        .weights = plan->packed,
        .epilogue = {.channels = args->in_channels,
                     .out = args->grad_features,
                     .out_stride = args->grad_features_stride},
    };
    lw_plan_product(call, &plan->product);
}

static void plan_weight_gradient(lw_call *call, backward_plan *plan)
{
    const lw_sparse_conv_backward_args *args = &plan->args;
    const lw_conv_map_info *info = &plan->layer.map.info;
    plan->given_features =
        (lw_rows){args->features, args->num_inputs, args->in_channels, args->features_stride, args->dtype};
    plan->features = lw_plan_float_rows(call, plan->given_features);
    plan->segment_pairs = segment_length(info->num_pairs);
    plan->sums_stride = plan->kernels->padded(args->in_channels);
    plan->partial_floats = (1 + args->out_channels) * plan->sums_stride;
    /* An odd number of cache lines spreads a column over every set of the cache. The last tile reads past the row. */
    plan->gathered_stride = (lw_ceil_div(args->out_channels + LW_BLOCK_LANES, 16) | 1) * 16;

    const int64_t segments = lw_min(info->num_pairs, info->taps + info->num_pairs / plan->segment_pairs);
    plan->slots = lw_slots(call, segments, lw_mul(info->num_pairs, plan->partial_floats / 2));
    plan->tap_segments = lw_take(call, info->taps + 1, sizeof(int32_t));
    plan->partials = lw_take(call, (segments + 1) * plan->partial_floats, sizeof(float));
    plan->gathered_grad = lw_take_scratch(call, plan->slots, LW_PAIR_RUN * plan->gathered_stride * 4);
    plan->gathered_features = lw_take_scratch(call, plan->slots, LW_PAIR_RUN * plan->sums_stride * 4);
}

static lw_status plan_backward(lw_call *call, const lw_sparse_conv_backward_args *user, backward_plan *plan)
{
    lw_sparse_conv_backward_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    plan->layer = (lw_layer){args->num_inputs,  args->num_outputs, args->in_channels, args->out_channels,
                             args->kernel_size, args->dtype,       args->inverse,     .map = {.pairs = NULL}};
    LW_TRY(lw_check_layer(call, &plan->layer, args->map, args->map_bytes));
    lw_default_stride(&args->grad_out_stride, args->out_channels);
    lw_default_stride(&args->features_stride, args->in_channels);
    lw_default_stride(&args->grad_features_stride, args->in_channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);

    plan->kernels = LW_PICK(lw_conv_table, call, args->dtype);
    plan->given_grad =
        (lw_rows){args->grad_out, args->num_outputs, args->out_channels, args->grad_out_stride, args->dtype};
    plan->grad = lw_plan_float_rows(call, plan->given_grad);
    if (args->grad_features)
        plan_feature_gradient(call, plan);
    if (args->grad_weight)
        plan_weight_gradient(call, plan);
    plan->segment_rows = lw_piece_terms(args->num_outputs);
    const int64_t segments = lw_min(lw_ceil_div(args->num_outputs, LW_MIN_PIECE), LW_MAX_PIECES);
    plan->bias_partials = lw_take(call, args->grad_bias ? segments * args->out_channels : 0, sizeof(float));
    return LW_OK;
}

static void multiply_segment(const void *shared, int64_t segment, int32_t slot)
{
    const backward_plan *plan = shared;
    const lw_map *map = &plan->layer.map;
    const int64_t tap =
        lw_lower_bound((lw_indices){plan->tap_segments, LW_INDEX_INT32}, map->info.taps, segment + 1) - 1;
    const int64_t first = map->tap_starts[tap] + (segment - plan->tap_segments[tap]) * plan->segment_pairs;
    const int64_t end = lw_min(first + plan->segment_pairs, map->tap_starts[tap + 1]);
    float *partial = plan->partials + segment * plan->partial_floats;
    lw_outer_job job = {
        .grad = {plan->grad.data, plan->grad.stride, plan->grad.channels, map->row_of_rank, !plan->args.inverse},
        .features = {plan->features.data, plan->features.stride, plan->features.channels, map->row_of_rank,
                     plan->args.inverse},
        .gathered_grad = lw_scratch_of(plan->gathered_grad, slot),
        .gathered_features = lw_scratch_of(plan->gathered_features, slot),
        .gathered_grad_stride = plan->gathered_stride,
        .sums = partial + plan->sums_stride,
        .sums_stride = plan->sums_stride,
    };
    memset(partial, 0, (size_t)plan->partial_floats * sizeof *partial);
    memset(job.gathered_grad, 0, (size_t)(LW_PAIR_RUN * plan->gathered_stride) * sizeof(float));
    for (int64_t p = first; p < end; p += LW_PAIR_RUN) {
        job.pairs = map->pairs + p;
        job.readable = end - p;
        job.count = lw_min(LW_PAIR_RUN, end - p);
        plan->kernels->outer(&job);
    }
}

/* Items are (output channel, tap), in the order of grad_weight. */
static void combine_segments(const void *shared, int64_t first, int64_t count)
{
    const backward_plan *plan = shared;
    const int64_t taps = plan->layer.map.info.taps, channels = plan->args.in_channels;
    for (int64_t item = first; item < first + count; item++) {
        const int64_t tap = item % taps, segments = plan->tap_segments[tap + 1] - plan->tap_segments[tap];
        float *sums =
            plan->partials + plan->tap_segments[tap] * plan->partial_floats + (1 + item / taps) * plan->sums_stride;
        void *to = lw_at(plan->args.grad_weight, item * channels, plan->args.dtype);
        if (!segments) {
            memset(to, 0, (size_t)(channels * lw_dtype_bytes(plan->args.dtype)));
            continue;
        }
        plan->kernels->sum_rows(sums, sums, plan->partial_floats, segments, channels);
        plan->kernels->from_float(to, sums, channels);
    }
}

static void run_weight_gradient(const lw_call *call, const backward_plan *plan)
{
    const lw_map *map = &plan->layer.map;
    const int64_t taps = map->info.taps;
    for (int64_t tap = 0; tap < taps; tap++)
        plan->tap_segments[tap] =
            (int32_t)lw_ceil_div(map->tap_starts[tap + 1] - map->tap_starts[tap], plan->segment_pairs);
    plan->tap_segments[taps] = lw_sizes_to_starts(plan->tap_segments, taps);

    lw_fill_float_rows(call, plan->features, plan->given_features);
    lw_run_tiles(call, plan->slots, plan->tap_segments[taps], multiply_segment, plan);
    lw_run_ranges(call, plan->args.out_channels * taps, plan->sums_stride * 16, combine_segments, plan);
}

static void sum_bias_segments(const void *shared, int64_t first, int64_t count)
{
    const backward_plan *plan = shared;
    const lw_rows *grad = &plan->grad;
    for (int64_t segment = first; segment < first + count; segment++) {
        const int64_t row = segment * plan->segment_rows;
        plan->kernels->sum_rows(plan->bias_partials + segment * grad->channels,
                                (const float *)grad->data + row * grad->stride, grad->stride,
                                lw_min(plan->segment_rows, grad->count - row), grad->channels);
    }
}

static void run_bias_gradient(const lw_call *call, const backward_plan *plan)
{
    const int64_t channels = plan->args.out_channels,
                  segments = lw_ceil_div(plan->args.num_outputs, plan->segment_rows);
    lw_run_ranges(call, segments, plan->segment_rows * channels * 4, sum_bias_segments, plan);
    plan->kernels->sum_rows(plan->args.grad_bias, plan->bias_partials, channels, segments, channels);
}

lw_status lw_sparse_conv_backward_workspace_size(const lw_context *context, const lw_sparse_conv_backward_args *args,
                                                 int64_t *bytes)
{
    lw_call call = {.op = "sparse_conv_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, args, &plan));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_sparse_conv_backward(const lw_context *context, const lw_sparse_conv_backward_args *user)
{
    lw_call call = {.op = "sparse_conv_backward", .context = context};
    backward_plan plan;
    LW_TRY(plan_backward(&call, user, &plan));

    const lw_sparse_conv_backward_args *args = &plan.args;
    const lw_weight_shape shape = lw_layer_weights(&plan.layer, true);
    const int32_t bytes = lw_dtype_bytes(args->dtype);
    const lw_array arrays[] = {
        lw_map_array(&plan.layer.map, args->map),
        {"grad_out", args->grad_out, args->num_outputs, args->out_channels, args->grad_out_stride, bytes, LW_IN},
        {"features", args->features, args->num_inputs, args->in_channels, args->features_stride, bytes,
         args->grad_weight ? LW_IN : LW_IN | LW_OPTIONAL},
        lw_weight_array("weight", args->weight, shape, args->grad_features ? LW_IN : LW_IN | LW_OPTIONAL),
        {"grad_features", args->grad_features, args->num_inputs, args->in_channels, args->grad_features_stride, bytes,
         LW_OUT | LW_OPTIONAL},
        lw_weight_array("grad_weight", args->grad_weight, shape, LW_OUT | LW_OPTIONAL),
        {"grad_bias", args->grad_bias, 1, args->out_channels, 0, sizeof(float), LW_OUT | LW_OPTIONAL},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    lw_fill_float_rows(&call, plan.grad, plan.given_grad);
    if (args->grad_features) {
        lw_pack_taps(&call, shape, args->weight, plan.packed);
        lw_run_product(&call, &plan.product);
    }
    if (args->grad_weight && args->in_channels && args->out_channels)
        run_weight_gradient(&call, &plan);
    if (args->grad_bias)
        run_bias_gradient(&call, &plan);
    return LW_OK;
}
