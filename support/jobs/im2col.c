#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "plain/plain.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_subm_conv_grad_im2col, context, (lw_subm_conv_grad_im2col_args *)args);
}

static void run_plain(const void *args)
{
    plain_subm_conv_grad_im2col(args);
}

job im2col_job(neighbours pairs, int64_t channels, lw_dtype dtype)
{
    rng generator = {12};
    const int64_t grad_bytes = pairs.num_voxels * channels * float_bytes(dtype);
    const lw_subm_conv_grad_im2col_args args = {
        .size = sizeof args,
        .num_voxels = pairs.num_voxels,
        .num_pairs = pairs.num_pairs,
        .taps = pairs.taps,
        .channels = channels,
        .outidx_offset = pairs.outidx_offset,
        .valid_indices = pairs.valid_indices,
        .grad_out = random_values(&generator, pairs.num_voxels * channels, dtype),
        .out = allocate(pairs.taps, grad_bytes),
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .run_plain = run_plain,
        .sizes = format_text("%" PRId64 " voxels x %" PRId64 ", %" PRId64 " pairs", pairs.num_voxels, channels,
                             pairs.num_pairs),
        .input = args.grad_out,
        .input_bytes = grad_bytes,
        .output = args.out,
        .output_bytes = pairs.taps * grad_bytes,
        .rate_bytes = pairs.taps * grad_bytes,
    };
}
