#include "ops/conv/axes.h"

lw_status lw_check_axes(const lw_call *call, const char *name, const int64_t *values, int64_t ndim, int64_t min)
{
    for (int axis = 0; axis < ndim; axis++)
        if (values[axis] < min || values[axis] > INT32_MAX)
            return lw_fail(call, values[axis] < min ? LW_ERROR_ARGUMENT : LW_ERROR_LIMIT,
                           "%s[%d] is %" PRId64 ", but must be from %" PRId64 " to %d", name, axis, values[axis], min,
                           INT32_MAX);
    return LW_OK;
}

lw_status lw_check_kernel_size(const lw_call *call, const int64_t *kernel_size, int64_t ndim, int64_t *taps)
{
    LW_TRY(lw_check_axes(call, "kernel_size", kernel_size, ndim, 1));
    *taps = 1;
    for (int axis = 0; axis < ndim; axis++)
        *taps = lw_mul(*taps, kernel_size[axis]);
    return lw_check_range(call, "the volume of kernel_size", *taps, 1, LW_MAX_TAPS);
}

lw_status lw_check_weight_kernel(const lw_call *call, const int64_t kernel_size[LW_MAX_DIMS], int64_t *taps)
{
    int ndim = LW_MAX_DIMS;
    while (ndim > 1 && !kernel_size[ndim - 1])
        ndim--;
    return lw_check_kernel_size(call, kernel_size, ndim, taps);
}

lw_status lw_check_steps(const lw_call *call, int64_t *stride, const int64_t *padding, int64_t *dilation, int64_t ndim)
{
    LW_TRY(lw_check_axes(call, "stride", stride, ndim, 0));
    LW_TRY(lw_check_axes(call, "padding", padding, ndim, 0));
    LW_TRY(lw_check_axes(call, "dilation", dilation, ndim, 0));
    for (int axis = 0; axis < ndim; axis++) {
        stride[axis] = lw_max(stride[axis], 1);
        dilation[axis] = lw_max(dilation[axis], 1);
    }
    return LW_OK;
}
