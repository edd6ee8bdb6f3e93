/* Each task owns a range of the output. It looks through all the pairs for its own, and so takes them in order. */
#include "lanewise/im2col.h"
#include "core/driver.h"
#include "ops/conv/table.h"

/* An output this large will have left most last-level caches before its reader comes. */
enum { STREAM_BYTES = 16 << 20 };

static lw_status plan_im2col(lw_call *call, const lw_subm_conv_grad_im2col_args *user,
                             lw_subm_conv_grad_im2col_args *args)
{
    LW_TRY(lw_read_args(call, user, args, sizeof *args));
    LW_TRY(LW_CHECK_COUNT(call, args, num_voxels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, num_pairs, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, taps, LW_MAX_TAPS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(lw_check_index_type(call, args->index_type));
    lw_default_stride(&args->grad_out_stride, args->channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);
    return LW_OK;
}

typedef struct im2col_plan {
    lw_im2col_fn *kernel;
    lw_im2col_job job;
    int64_t voxels;
    int32_t owners;
} im2col_plan;

static void write_owned(const void *shared, int64_t owner, int32_t slot)
{
    (void)slot;
    const im2col_plan *plan = shared;
    const int64_t first = plan->voxels * owner / plan->owners;
    plan->kernel(&plan->job, first, plan->voxels * (owner + 1) / plan->owners - first);
}

lw_status lw_subm_conv_grad_im2col_workspace_size(const lw_context *context, const lw_subm_conv_grad_im2col_args *user,
                                                  int64_t *bytes)
{
    lw_call call = {.op = "subm_conv_grad_im2col", .context = context};
    lw_subm_conv_grad_im2col_args args;
    LW_TRY(plan_im2col(&call, user, &args));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_subm_conv_grad_im2col(const lw_context *context, const lw_subm_conv_grad_im2col_args *user)
{
    lw_call call = {.op = "subm_conv_grad_im2col", .context = context};
    lw_subm_conv_grad_im2col_args args;
    LW_TRY(plan_im2col(&call, user, &args));

    const int64_t places = args.num_voxels * args.taps;
    const int32_t bytes = lw_dtype_bytes(args.dtype), index_bytes = lw_index_bytes(args.index_type);
    const lw_array arrays[] = {
        {"outidx_offset", args.outidx_offset, 1, args.num_pairs, 0, index_bytes, LW_IN},
        {"valid_indices", args.valid_indices, 1, args.num_pairs, 0, index_bytes, LW_IN},
        {"grad_out", args.grad_out, args.num_voxels, args.channels, args.grad_out_stride, bytes, LW_IN},
        {"out", args.out, places, args.channels, 0, bytes, LW_OUT},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));
    LW_TRY(lw_check_indices(&call, lw_below("outidx_offset", "num_voxels", args.num_voxels),
                            (lw_indices){args.outidx_offset, args.index_type}, args.num_pairs, NULL));
    LW_TRY(lw_check_indices(&call, lw_below("valid_indices", "num_voxels * taps", places),
                            (lw_indices){args.valid_indices, args.index_type}, args.num_pairs, NULL));
    if (!places || !args.channels)
        return LW_OK;

    const int64_t out_bytes = places * args.channels * bytes;
    const im2col_plan plan = {.kernel = LW_PICK(lw_conv_table, &call, LW_FLOAT32)->im2col,
                              .job = {.inputs = args.outidx_offset,
                                      .places = args.valid_indices,
                                      .index_type = args.index_type,
                                      .num_pairs = args.num_pairs,
                                      .taps = args.taps,
                                      .from = args.grad_out,
                                      .to = args.out,
                                      .from_step_bytes = lw_mul(args.grad_out_stride, bytes),
                                      .row_bytes = args.channels * bytes,
                                      .stream = out_bytes >= STREAM_BYTES},
                              .voxels = args.num_voxels,
                              .owners = lw_slots(&call, args.num_voxels, out_bytes)};
    lw_run_tiles(&call, plan.owners, plan.owners, write_owned, &plan);
    return LW_OK;
}
