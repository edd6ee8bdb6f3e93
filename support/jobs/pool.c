#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_sparse_max_pool, context, (lw_sparse_max_pool_args *)args);
}

job max_pool_job(const kernel_map *map, int64_t channels, lw_dtype dtype)
{
    const int64_t row_bytes = channels * float_bytes(dtype);
    const lw_sparse_max_pool_args args = {
        .size = sizeof args,
        .num_inputs = map->info.num_inputs,
        .num_outputs = map->info.num_outputs,
        .channels = channels,
        .map = map->args.map,
        .map_bytes = map->args.map_bytes,
        .features = random_values(&(rng){15}, map->info.num_inputs * channels, dtype),
        .out = allocate(map->info.num_outputs, row_bytes),
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .sizes = format_text("%s, %" PRId64 " channels", describe_map(map), channels),
        .input = args.features,
        .input_bytes = args.num_inputs * row_bytes,
        .output = args.out,
        .output_bytes = args.num_outputs * row_bytes,
        .rows = list_pairs(map).outidx_offset,
        .num_rows = map->info.num_pairs,
        .row_bytes = row_bytes,
        .rate_bytes = map->info.num_pairs * row_bytes,
    };
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_sparse_max_pool_backward, context, (lw_sparse_max_pool_backward_args *)args);
}

job max_pool_backward_job(job forward)
{
    run(NULL, forward.args);
    const lw_sparse_max_pool_args *call = forward.args;
    const lw_sparse_max_pool_backward_args args = {
        .size = sizeof args,
        .num_inputs = call->num_inputs,
        .num_outputs = call->num_outputs,
        .channels = call->channels,
        .map = call->map,
        .map_bytes = call->map_bytes,
        .grad_out = call->out, /* as good as any other values */
        .features = call->features,
        .grad_features = allocate(call->num_inputs, forward.row_bytes),
        .dtype = call->dtype,
    };
    return with_call(forward, run_backward, duplicate(&args, sizeof args));
}
