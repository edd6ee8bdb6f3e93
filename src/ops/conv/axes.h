/* The checks on arguments that have a value for each axis. */
#ifndef LW_OPS_CONV_AXES_H
#define LW_OPS_CONV_AXES_H

#include "core/call.h"

/* Checks that each of the first `ndim` values is from `min` to INT32_MAX. */
lw_status lw_check_axes(const lw_call *call, const char *name, const int64_t *values, int64_t ndim, int64_t min);

/* Checks a kernel's sizes, and gives its volume. */
lw_status lw_check_kernel_size(const lw_call *call, const int64_t *kernel_size, int64_t ndim, int64_t *taps);

/* The same for a weight's, which has 0 past its last axis. */
lw_status lw_check_weight_kernel(const lw_call *call, const int64_t kernel_size[LW_MAX_DIMS], int64_t *taps);

/* Checks the three, and turns a stride or dilation of 0 into 1. */
lw_status lw_check_steps(const lw_call *call, int64_t *stride, const int64_t *padding, int64_t *dilation, int64_t ndim);

#endif
