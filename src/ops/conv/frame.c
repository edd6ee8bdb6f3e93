#include "ops/conv/frame.h"

#include "ops/conv/axes.h"
#include "ops/conv/table.h"

lw_status lw_plan_frame(lw_call *call, lw_frame *frame)
{
    LW_TRY(LW_CHECK_COUNT(call, frame, batch_size, LW_MAX_ROWS));
    LW_TRY(lw_check_axes(call, "spatial_shape", frame->shape, 2, 1));
    LW_TRY(lw_check_kernel_size(call, frame->kernel_size, 2, &frame->taps));
    LW_TRY(lw_check_steps(call, frame->stride, frame->padding, frame->dilation, 2));

    int64_t padded[2], out[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t window = frame->dilation[axis] * (frame->kernel_size[axis] - 1) + 1;
        padded[axis] = frame->shape[axis] + 2 * frame->padding[axis];
        if (window > padded[axis])
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "kernel_size[%d] spans %" PRId64
                           " pixels, but spatial_shape[%d] with its padding is %" PRId64,
                           axis, window, axis, padded[axis]);
        out[axis] = (padded[axis] - window) / frame->stride[axis] + 1;
    }
    /* The last tile of a line may hang over. */
    frame->height = padded[0] + LW_WINOGRAD_SIDE - 1;
    frame->width = padded[1] + LW_WINOGRAD_SIDE - 1;
    LW_TRY(lw_check_range(call, "batch_size times the padded spatial_shape",
                          lw_mul(lw_max(frame->batch_size, 1), lw_mul(frame->height, frame->width)), 0, LW_MAX_ROWS));
    frame->out_height = out[0];
    frame->out_width = out[1];
    frame->in_pixels = frame->batch_size * frame->shape[0] * frame->shape[1];
    frame->out_pixels = frame->batch_size * out[0] * out[1];
    frame->pixels = lw_take(call, frame->batch_size * frame->height * frame->width, sizeof(int32_t));
    frame->offsets = lw_take(call, frame->taps, sizeof(int32_t));
    return LW_OK;
}

lw_status lw_fill_frame(const lw_call *call, const lw_frame *frame, lw_index_rule rule)
{
    LW_TRY(lw_check_indices(call, rule, (lw_indices){frame->given, LW_INDEX_INT32}, frame->in_pixels, NULL));
    memset(frame->pixels, -1, (size_t)(frame->batch_size * frame->height * frame->width) * sizeof(int32_t));
    for (int64_t line = 0; line < frame->batch_size * frame->shape[0]; line++) {
        const int64_t y = line / frame->shape[0] * frame->height + line % frame->shape[0] + frame->padding[0];
        memcpy(frame->pixels + y * frame->width + frame->padding[1], frame->given + line * frame->shape[1],
               (size_t)frame->shape[1] * sizeof(int32_t));
    }
    for (int64_t tap = 0; tap < frame->taps; tap++)
        frame->offsets[tap] = (int32_t)(tap / frame->kernel_size[1] * frame->dilation[0] * frame->width +
                                        tap % frame->kernel_size[1] * frame->dilation[1]);
    return LW_OK;
}
