#include "internal.h"

static double wrapping_update(lw_dtype dtype, double a, double alpha, double x, double y)
{
    const uint64_t bits = (uint64_t)(int64_t)a + (uint64_t)(int64_t)alpha * (uint64_t)(int64_t)y * (uint64_t)(int64_t)x;
    return dtype == LW_INT16 ? (int16_t)bits : (int32_t)bits;
}

ref_array ref_ger(const lw_ger_args *args)
{
    const lw_dtype dtype = args->dtype;
    ref_array out = ref_inexact(args->rows, args->cols, dtype);
    for (int64_t i = 0; i < args->rows; i++) {
        for (int64_t j = 0; j < args->cols; j++) {
            const double x = ref_load(args->x, dtype, i * ref_or(args->x_stride, 1));
            const double y = ref_load(args->y, dtype, j * ref_or(args->y_stride, 1));
            const double a = args->a ? ref_load(args->a, dtype, i * ref_or(args->a_stride, args->cols) + j) : 0;
            if (dtype == LW_INT32 || dtype == LW_INT16) {
                ref_set(&out, i * args->cols + j, wrapping_update(dtype, a, args->alpha, x, y), 0);
                continue;
            }
            ref_sum sum = {0};
            ref_add(&sum, (float)args->alpha * y * x);
            if (args->a)
                ref_add(&sum, a);
            ref_set(&out, i * args->cols + j, sum.value, ref_sum_bound(&sum));
        }
    }
    return out;
}
