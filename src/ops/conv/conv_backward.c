/* The gradient of the features is the forward product, read the other way. Those of the weights and the bias are long
 * sums. They are cut into segments whose ends depend on the sizes alone, and the segments' results are added in order.
 * A segment of the weights' is a range of ranks, so that a task's taps find the same rows in the cache. */
#include "core/sums.h"
#include "ops/conv/conv_product.h"
#include "ops/conv/weights.h"

enum {
    TARGET_TASKS = 64,               /* enough to keep many threads busy */
    PARTIAL_BYTES = 2 << 20,         /* for the segments' results, unless that many tasks need more */
    MIN_TAP_PAIRS = 8 * LW_PAIR_RUN, /* on average, to repay a tap's result in a segment */
    BLOCK_BYTES = 192 << 10,         /* of the rows that a task's taps visit in turn */
    MIN_BLOCK_GRANULES = 8,          /* so that most runs are whole */
};

typedef struct backward_plan {
    lw_sparse_conv_backward_args args;
    lw_layer layer;
    const lw_conv_kernels *kernels;
    lw_rows given_grad, given_features;
    lw_rows grad, features; /* in fp32 */

    lw_product product;
    float *packed;

    int64_t segments, task_taps, sums_stride, partial_floats, gathered_stride;
    int32_t slots;
    float *partials; /* for each tap and segment, a spare row and [out_channels, sums_stride] */
    lw_scratch gathered_grad, gathered_features;

    int64_t segment_rows;
    float *bias_partials; /* [segments, out_channels] */
} backward_plan;

static void plan_feature_gradient(lw_call *call, backward_plan *plan)
{
    const lw_sparse_conv_backward_args *args = &plan->args;
    const lw_weight_shape shape = lw_layer_weights(&plan->layer, true);
    const lw_multiplier *multiplier = lw_weight_multiplier(call, shape);
    plan->packed = lw_take_packed(call, shape);
    plan->product = (lw_product){
        .map = &plan->layer.map,
        .reversed = !args->inverse,
        .multiplier = multiplier,
        .features = multiplier->stage ? plan->grad : plan->given_grad,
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
    plan->sums_stride = plan->kernels->padded(args->in_channels);
    plan->partial_floats = (1 + args->out_channels) * plan->sums_stride;
    /* An odd number of cache lines spreads a column over every set of the cache. The last tile reads past the row. */
    plan->gathered_stride = (lw_ceil_div(args->out_channels + LW_BLOCK_LANES, 16) | 1) * 16;

    /* The room is settled first, so that it never falls as a size grows. */
    const int64_t partial_bytes = lw_max(plan->partial_floats * 4, 1),
                  useful = info->taps + info->num_pairs / MIN_TAP_PAIRS;
    const int64_t room =
        lw_min(lw_mul(useful, partial_bytes), lw_max(PARTIAL_BYTES, lw_mul(info->taps + TARGET_TASKS, partial_bytes)));
    plan->segments = lw_max(1, lw_min(room / partial_bytes / info->taps, TARGET_TASKS));
    plan->task_taps = lw_max(1, plan->segments * info->taps / TARGET_TASKS);
    plan->slots = lw_slots(call, useful, lw_mul(info->num_pairs, plan->partial_floats / 2));
    plan->partials = lw_take(call, room, 1);
    plan->gathered_grad = lw_take_scratch(call, plan->slots, LW_PAIR_RUN * plan->gathered_stride * 4);
    plan->gathered_features = lw_take_scratch(call, plan->slots, LW_PAIR_RUN * plan->sums_stride * 4);
}

static lw_status plan_backward(lw_call *call, const lw_sparse_conv_backward_args *user, backward_plan *plan)
{
    lw_sparse_conv_backward_args *args = &plan->args;
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    plan->layer = (lw_layer){args->num_inputs,  args->num_outputs, args->in_channels, args->out_channels,
                             args->kernel_size, args->dtype,       args->inverse,     .map = {.pairs = NULL}};
    LW_TRY(lw_check_float_dtype(call, args->dtype));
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

static float *partial_of(const backward_plan *plan, int64_t tap, int64_t segment)
{
    return plan->partials + (tap * plan->segments + segment) * plan->partial_floats;
}

/* Some taps of one segment. */
static void multiply_taps(const void *shared, int64_t task, int32_t slot)
{
    const backward_plan *plan = shared;
    const lw_map *map = &plan->layer.map;
    const int64_t groups = lw_ceil_div(map->info.taps, plan->task_taps), segment = task / groups;
    const int64_t first_tap = task % groups * plan->task_taps,
                  end_tap = lw_min(first_tap + plan->task_taps, map->info.taps);
    lw_outer_job job = {
        .grad = {plan->grad.data, plan->grad.stride, plan->grad.channels, map->row_of_rank, !plan->args.inverse},
        .features = {plan->features.data, plan->features.stride, plan->features.channels, map->row_of_rank,
                     plan->args.inverse},
        .gathered_grad = lw_scratch_of(plan->gathered_grad, slot),
        .gathered_features = lw_scratch_of(plan->gathered_features, slot),
        .gathered_grad_stride = plan->gathered_stride,
        .sums_stride = plan->sums_stride,
    };
    memset(job.gathered_grad, 0, (size_t)(LW_PAIR_RUN * plan->gathered_stride) * sizeof(float));
    for (int64_t tap = first_tap; tap < end_tap; tap++)
        memset(partial_of(plan, tap, segment), 0, (size_t)plan->partial_floats * sizeof(float));

    const int64_t granules = lw_ceil_div(map->info.num_outputs, LW_GRANULE_ROWS);
    const int64_t granule_bytes = LW_GRANULE_ROWS * (plan->grad.channels + plan->features.channels) * 4;
    const int64_t block = plan->task_taps > 1 ? lw_max(BLOCK_BYTES / granule_bytes, MIN_BLOCK_GRANULES) : granules;
    const int64_t end = granules * (segment + 1) / plan->segments;
    for (int64_t first = granules * segment / plan->segments; first < end; first += block) {
        for (int64_t tap = first_tap; tap < end_tap; tap++) {
            const int32_t *starts = map->granule_starts + tap * (granules + 1);
            job.sums = partial_of(plan, tap, segment) + plan->sums_stride;
            for (int64_t p = starts[first], stop = starts[lw_min(first + block, end)]; p < stop; p += LW_PAIR_RUN) {
                job.pairs = map->pairs + p;
                job.readable = starts[granules] - p;
                job.count = lw_min(LW_PAIR_RUN, stop - p);
                plan->kernels->outer(&job);
            }
        }
    }
}

/* Items are (output channel, tap), in the order of grad_weight. */
static void combine_segments(const void *shared, int64_t first, int64_t count)
{
    const backward_plan *plan = shared;
    const int64_t taps = plan->layer.map.info.taps, channels = plan->args.in_channels;
    for (int64_t item = first; item < first + count; item++) {
        float *sums = partial_of(plan, item % taps, 0) + (1 + item / taps) * plan->sums_stride;
        plan->kernels->sum_rows(sums, sums, plan->partial_floats, plan->segments, channels);
        plan->kernels->from_float(lw_at(plan->args.grad_weight, item * channels, plan->args.dtype), sums, channels);
    }
}

static void run_weight_gradient(const lw_call *call, const backward_plan *plan)
{
    const int64_t taps = plan->layer.map.info.taps;
    lw_fill_float_rows(call, plan->features, plan->given_features);
    lw_run_tiles(call, plan->slots, plan->segments * lw_ceil_div(taps, plan->task_taps), multiply_taps, plan);
    lw_run_ranges(call, plan->args.out_channels * taps, plan->sums_stride * 4 * (1 + plan->segments), combine_segments,
                  plan);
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
    lw_call call = {.op = "sparse_conv_backward", .context = context, .is_query = true};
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
