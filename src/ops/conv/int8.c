#include "ops/conv/int8.h"

#include <math.h>

lw_status lw_check_conv_dtype(const lw_call *call, lw_dtype dtype)
{
    return dtype == LW_INT8
               ? LW_OK
               : lw_check_choice(call, "dtype", dtype, LW_BFLOAT16, "LW_FLOAT32, LW_FLOAT16, LW_BFLOAT16 or LW_INT8");
}

lw_status lw_check_int8_terms(const lw_call *call, const char *inputs_name, int64_t inputs, int64_t channels)
{
    if (inputs * channels > LW_MAX_INT8_TERMS)
        return lw_fail(call, LW_ERROR_LIMIT,
                       "in_channels is %" PRId64 " and %s is %" PRId64
                       ", but an int8 sum of more than %d products could overflow",
                       channels, inputs_name, inputs, LW_MAX_INT8_TERMS);
    return LW_OK;
}

lw_status lw_check_int8_output(const lw_call *call, lw_dtype dtype, lw_dtype *out_dtype, float *residual_scale)
{
    if (*out_dtype && (dtype != LW_INT8 || *out_dtype != LW_INT8))
        return lw_fail(call, LW_ERROR_ARGUMENT, "out_dtype is %d, but must be 0, or LW_INT8 if dtype is", *out_dtype);
    if (!isfinite(*residual_scale) || (dtype != LW_INT8 && *residual_scale != 0))
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "residual_scale is %g, but must be finite, and 0 unless dtype is LW_INT8", *residual_scale);
    *out_dtype = dtype == LW_INT8 ? *out_dtype : dtype;
    *residual_scale = *residual_scale == 0 ? 1 : *residual_scale;
    return LW_OK;
}

lw_status lw_check_int8_scale(const lw_call *call, const float *scale, int64_t channels)
{
    for (int64_t c = 0; scale && c < channels; c++)
        if (!isfinite(scale[c]))
            return lw_fail(call, LW_ERROR_ARGUMENT, "scale[%" PRId64 "] is %g, but must be finite", c, scale[c]);
    return LW_OK;
}
