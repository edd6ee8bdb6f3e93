/* Finite differences, which tie each backward reference to its forward one. */
#include "internal.h"

static const double STEP = 0x1p-10;

/* The softmax's third derivative, and its output's rounding to fp32, each cost about 1e-6. */
static const double TOLERANCE = 2e-5;

static double loss(ref_array (*forward)(void), const void *grad_out)
{
    ref_array out = forward();
    double sum = 0;
    for (int64_t i = 0; i < out.rows * out.cols; i++)
        sum += out.value[i] * ref_load(grad_out, LW_FLOAT32, i);
    ref_free(&out);
    return sum;
}

void assert_gradient(ref_array (*forward)(void), const void *grad_out, const void *input, ref_array gradient)
{
    assert_true(gradient.rows * gradient.cols > 0);
    for (int64_t i = 0; i < gradient.rows * gradient.cols; i++) {
        const double value = ref_load(input, LW_FLOAT32, i);
        const double above = (float)(value + STEP), below = (float)(value - STEP);
        set_value(input, LW_FLOAT32, i, above);
        double rise = loss(forward, grad_out);
        set_value(input, LW_FLOAT32, i, below);
        rise -= loss(forward, grad_out);
        set_value(input, LW_FLOAT32, i, value);
        if (!(fabs(rise / (above - below) - gradient.value[i]) <= TOLERANCE))
            finding("element %lld of a [%lld,%lld] gradient is %.9g, but its finite difference is %.9g", (long long)i,
                    (long long)gradient.rows, (long long)gradient.cols, gradient.value[i], rise / (above - below));
    }
    ref_free(&gradient);
}

void separate_values(const void *data, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        set_value(data, LW_FLOAT32, i, (double)(2 * i - count) / 16);
    shuffle((void *)data, LW_INDEX_INT32, count);
}
