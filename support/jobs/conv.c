#include "jobs.h"

#include <inttypes.h>
#include <string.h>

#include "inputs/random.h"
#include "plain/plain.h"
#include "support.h"

typedef struct packed_conv {
    lw_sparse_conv_args plain; /* first, since it is what the job's `args` promises */
    neighbours pairs;
    lw_sparse_conv_args packed[ISA_SLOTS];
} packed_conv;

static void run(const lw_context *context, void *data)
{
    CALL_WITH_WORKSPACE(lw_sparse_conv, context, &((packed_conv *)data)->packed[lw_context_isa(context)]);
}

static void run_plain(const void *data)
{
    const packed_conv *conv = data;
    const lw_sparse_conv_args *args = &conv->plain;
    const int64_t weight_bytes = conv->pairs.taps * args->in_channels * args->out_channels * (int64_t)sizeof(float);
    plain_sparse_conv(args, &conv->pairs, shared_workspace(weight_bytes));
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_sparse_conv_backward, context, (lw_sparse_conv_backward_args *)args);
}

static void pack(const lw_context *context, void *data)
{
    packed_conv *conv = data;
    lw_sparse_conv_args *call = &conv->packed[lw_context_isa(context)];
    *call = conv->plain;
    lw_pack_weight_args args = {.size = sizeof args,
                                .in_channels = call->in_channels,
                                .out_channels = call->out_channels,
                                .weight = call->weight,
                                .dtype = call->dtype};
    memcpy(args.kernel_size, call->kernel_size, sizeof args.kernel_size);
    require(lw_pack_weight_size(context, &args, &call->packed_weight_bytes));
    call->weight = NULL;
    call->packed_weight = args.packed_weight = allocate(call->packed_weight_bytes, 1);
    args.packed_weight_bytes = call->packed_weight_bytes;
    require(lw_pack_weight(context, &args));
}

job conv_layer_job(const kernel_map *map, lw_sparse_conv_args layer)
{
    layer.size = sizeof layer;
    layer.num_inputs = layer.inverse ? map->info.num_outputs : map->info.num_inputs;
    layer.num_outputs = layer.inverse ? map->info.num_inputs : map->info.num_outputs;
    const int64_t out_bytes = layer.num_outputs * layer.out_channels * float_bytes(layer.dtype);
    memcpy(layer.kernel_size, map->info.kernel_size, sizeof layer.kernel_size);
    layer.map = map->args.map;
    layer.map_bytes = map->args.map_bytes;
    layer.out = allocate(out_bytes, 1);

    packed_conv *conv = duplicate(&(packed_conv){.plain = layer, .pairs = list_pairs(map)}, sizeof *conv);
    for_each_isa(pack, conv);
    const int64_t flops = 2 * map->info.num_pairs * layer.in_channels * layer.out_channels;
    return (job){
        .args = conv,
        .run = run,
        .run_plain = layer.inverse ? NULL : run_plain,
        .sizes = format_text("%s, %" PRId64 " -> %" PRId64 " channels, %.3f GFLOP", describe_map(map),
                             layer.in_channels, layer.out_channels, (double)flops / 1e9),
        .output = layer.out,
        .output_bytes = out_bytes,
        .flops = flops,
    };
}

job conv_job(const kernel_map *map, int64_t in_channels, int64_t out_channels, lw_dtype dtype)
{
    rng generator = {13};
    lw_sparse_conv_args layer = {.in_channels = in_channels, .out_channels = out_channels, .dtype = dtype};
    layer.features = random_values(&generator, map->info.num_inputs * in_channels, dtype);
    layer.weight = random_values(&generator, out_channels * map->info.taps * in_channels, dtype);
    return conv_layer_job(map, layer);
}

job conv_backward_job(job forward)
{
    const packed_conv *conv = forward.args;
    const lw_sparse_conv_args *call = &conv->plain;
    const int64_t row_bytes = call->in_channels * float_bytes(call->dtype);
    lw_sparse_conv_backward_args args = {
        .size = sizeof args,
        .num_inputs = call->num_inputs,
        .num_outputs = call->num_outputs,
        .in_channels = call->in_channels,
        .out_channels = call->out_channels,
        .map = call->map,
        .map_bytes = call->map_bytes,
        .grad_out = random_values(&(rng){14}, call->num_outputs * call->out_channels, call->dtype),
        .features = call->features,
        .weight = call->weight,
        .grad_features = allocate(call->num_inputs, row_bytes),
        .grad_weight = allocate(call->out_channels * conv->pairs.taps, row_bytes),
        .dtype = call->dtype,
    };
    memcpy(args.kernel_size, call->kernel_size, sizeof args.kernel_size);
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run_backward,
        .sizes = format_text("%s for each gradient", forward.sizes),
        .input = args.grad_out,
        .input_bytes = forward.output_bytes,
        .output = args.grad_features,
        .output_bytes = call->num_inputs * row_bytes,
        .flops = 2 * forward.flops,
    };
}
