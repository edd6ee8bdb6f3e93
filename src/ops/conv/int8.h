/* The checks that int8 brings to both convolutions. */
#ifndef LW_OPS_CONV_INT8_H
#define LW_OPS_CONV_INT8_H

#include "core/call.h"

/* So many products of -128 and -128 fit in int32. */
enum { LW_MAX_INT8_TERMS = INT32_MAX / (128 * 128) };

lw_status lw_check_conv_dtype(const lw_call *call, lw_dtype dtype);

/* Refuses a layer whose outputs may each sum `inputs` rows of `channels`, if that could overflow. */
lw_status lw_check_int8_terms(const lw_call *call, const char *inputs_name, int64_t inputs, int64_t channels);

/* Checks the two, and turns their zeros into what they stand for. */
lw_status lw_check_int8_output(const lw_call *call, lw_dtype dtype, lw_dtype *out_dtype, float *residual_scale);

/* `scale` may be NULL. */
lw_status lw_check_int8_scale(const lw_call *call, const float *scale, int64_t channels);

#endif
