/* The output is far larger than the inputs, so it is written once and in order. The pairs are first turned inside out,
 * into a table that names the row of grad_out for each place. */
#include "lanewise/im2col.h"
#include "ops/conv/gather.h"

static lw_status plan_im2col(lw_call *call, const lw_subm_conv_grad_im2col_args *user,
                             lw_subm_conv_grad_im2col_args *args, int32_t **sources)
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
    *sources = lw_take(call, args->channels ? args->num_voxels * args->taps : 0, sizeof **sources);
    return LW_OK;
}

static void find_sources(const lw_subm_conv_grad_im2col_args *args, int32_t *restrict sources)
{
    const lw_indices inputs = {args->outidx_offset, args->index_type}, places = {args->valid_indices, args->index_type};
    const uint64_t taps = (uint64_t)args->taps;
    memset(sources, -1, (size_t)args->num_voxels * taps * sizeof *sources);
    for (int64_t m = 0; m < args->num_pairs; m++) {
        const uint64_t place = (uint64_t)lw_index(places, m);
        /* A 32-bit division is several times faster on older cores. */
        const uint64_t row = place >> 32 ? place / taps : (uint32_t)place / (uint32_t)taps;
        sources[((uint64_t)lw_index(inputs, m) - row) * taps + place] = (int32_t)row;
    }
}

lw_status lw_subm_conv_grad_im2col_workspace_size(const lw_context *context, const lw_subm_conv_grad_im2col_args *user,
                                                  int64_t *bytes)
{
    lw_call call = {.op = "subm_conv_grad_im2col", .context = context};
    lw_subm_conv_grad_im2col_args args;
    int32_t *sources;
    LW_TRY(plan_im2col(&call, user, &args, &sources));
    return lw_workspace_size(&call, bytes);
}

lw_status lw_subm_conv_grad_im2col(const lw_context *context, const lw_subm_conv_grad_im2col_args *user)
{
    lw_call call = {.op = "subm_conv_grad_im2col", .context = context};
    lw_subm_conv_grad_im2col_args args;
    int32_t *sources;
    LW_TRY(plan_im2col(&call, user, &args, &sources));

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

    find_sources(&args, sources);
    lw_run_gather(&call, (lw_gather_job){.from = args.grad_out,
                                         .from_step_bytes = lw_mul(args.grad_out_stride, bytes),
                                         .rows = sources,
                                         .count = places,
                                         .to = args.out,
                                         .row_bytes = args.channels * bytes});
    return LW_OK;
}
