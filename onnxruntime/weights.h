/* What the convolutions share: a weight [out_channels, k..., in_channels], which is their second input. */
#ifndef LW_ONNX_WEIGHTS_H
#define LW_ONNX_WEIGHTS_H

#include "call.h"

enum { FEATURES, WEIGHT };

OrtStatus *read_kernel_size(const char *op, const tensor *weight, int64_t kernel_size[LW_MAX_DIMS]);

/* A weight that a run can replace is not constant. The convolution packs that one on each call. */
OrtStatus *pack_constant_weight(kernel *node, const OrtKernelInfo *info, bool winograd);

/* Checks the weight's channels, and the rows of the residual, which may be absent. */
OrtStatus *check_layer(const call *run, const tensor *residual, int64_t num_outputs);

/* The type of the output, as the C API takes it. */
lw_dtype out_dtype(const call *run);

/* The attribute as the C API takes it, to which 0 would mean 1: a residual that it cancels is dropped. */
OrtStatus *read_residual_scale(const call *run, float given, float *scale, const void **residual);

#endif
