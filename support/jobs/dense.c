#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_to_dense, context, (lw_to_dense_args *)args);
}

job to_dense_job(sites active, int64_t channels, lw_dtype dtype)
{
    const int64_t *shape = active.shape;
    const int64_t bytes = (active.last_batch + 1) * channels * shape[0] * shape[1] * shape[2] * float_bytes(dtype);
    const lw_to_dense_args args = {
        .size = sizeof args,
        .num_voxels = active.count,
        .channels = channels,
        .ndim = 3,
        .batch_size = active.last_batch + 1,
        .spatial_shape = {shape[0], shape[1], shape[2]},
        .features = random_values(&(rng){16}, active.count * channels, dtype),
        .indices = active.indices,
        .out = allocate(bytes, 1),
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .sizes = format_text("%" PRId64 " voxels into [%" PRId64 ",%" PRId64 ",%" PRId64 "]", active.count,
                             channels * shape[0], shape[1], shape[2]),
        .output = args.out,
        .output_bytes = bytes,
        .rate_bytes = bytes,
    };
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_to_dense_backward, context, (lw_to_dense_backward_args *)args);
}

job to_dense_backward_job(job forward)
{
    const lw_to_dense_args *call = forward.args;
    const lw_to_dense_backward_args args = {
        .size = sizeof args,
        .num_voxels = call->num_voxels,
        .channels = call->channels,
        .ndim = call->ndim,
        .batch_size = call->batch_size,
        .spatial_shape = {call->spatial_shape[0], call->spatial_shape[1], call->spatial_shape[2]},
        .grad_out = call->out, /* as good as any other values */
        .indices = call->indices,
        .grad_features = allocate(call->num_voxels * call->channels, float_bytes(call->dtype)),
        .dtype = call->dtype,
    };
    return with_call(forward, run_backward, duplicate(&args, sizeof args));
}
