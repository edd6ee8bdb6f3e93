#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "plain/plain.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_dynamic_scatter, context, (lw_dynamic_scatter_args *)args);
}

static void run_plain(const void *data)
{
    const lw_dynamic_scatter_args *args = data;
    plain_dynamic_scatter(args, shared_workspace(args->channels * (int64_t)sizeof(int32_t)));
}

job scatter_job(lw_group_points_args points, const void *feats, int64_t channels, lw_reduce reduce, bool with_mask,
                lw_dtype dtype)
{
    CALL_WITH_WORKSPACE(lw_group_points, NULL, &points);
    const int64_t row_bytes = channels * float_bytes(dtype);
    const lw_dynamic_scatter_args args = {
        .size = sizeof args,
        .num_points = points.num_points,
        .num_voxels = *points.num_voxels,
        .channels = channels,
        .feats = feats,
        .prefix_sum = points.prefix_sum,
        .argsort = points.argsort,
        .voxel_feats = allocate(*points.num_voxels, row_bytes),
        .compare_mask = with_mask ? allocate(points.num_points, (channels + 7) / 8) : NULL,
        .reduce = reduce,
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .run_plain = run_plain,
        .sizes = format_text("%" PRId64 " points x %" PRId64 ", %" PRId64 " pillars", args.num_points, channels,
                             args.num_voxels),
        .input = feats,
        .input_bytes = args.num_points * row_bytes,
        .output = args.voxel_feats,
        .output_bytes = args.num_voxels * row_bytes,
        .rate_bytes = args.num_points * row_bytes,
    };
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_dynamic_scatter_backward, context, (lw_dynamic_scatter_backward_args *)args);
}

job scatter_backward_job(job forward)
{
    run(NULL, forward.args);
    const lw_dynamic_scatter_args *call = forward.args;
    const lw_dynamic_scatter_backward_args args = {
        .size = sizeof args,
        .num_points = call->num_points,
        .num_voxels = call->num_voxels,
        .channels = call->channels,
        .grad_out = call->voxel_feats, /* as good as any other values */
        .prefix_sum = call->prefix_sum,
        .argsort = call->argsort,
        .compare_mask = call->compare_mask,
        .grad_feats = allocate(forward.input_bytes, 1),
        .reduce = call->reduce,
        .dtype = call->dtype,
    };
    job result = with_call(forward, run_backward, duplicate(&args, sizeof args));
    result.output = args.grad_feats;
    result.output_bytes = forward.input_bytes;
    return result;
}
