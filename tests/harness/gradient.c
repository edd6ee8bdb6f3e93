/* Finite differences, which tie each backward reference to its forward one. */
#include "harness.h"

static const double STEP = 0x1p-10;

/* The softmax's third derivative, and its output's rounding to fp32, each cost about 1e-6. */
static const double TOLERANCE = 2e-5;

static double loss(differentiable f)
{
    ref_array out = f.forward(f.args);
    double sum = 0;
    for (int64_t i = 0; i < out.rows * out.cols; i++)
        sum += out.value[i] * ref_load(f.grad_out, LW_FLOAT32, i);
    ref_free(&out);
    return sum;
}

void assert_gradient(differentiable f, const char *name, const void *input, ref_array gradient)
{
    assert_true(gradient.rows * gradient.cols > 0);
    for (int64_t i = 0; i < gradient.rows * gradient.cols; i++) {
        const double value = ref_load(input, LW_FLOAT32, i);
        const double above = (float)(value + STEP), below = (float)(value - STEP);
        set_value(input, LW_FLOAT32, i, above);
        double rise = loss(f);
        set_value(input, LW_FLOAT32, i, below);
        rise -= loss(f);
        set_value(input, LW_FLOAT32, i, value);
        if (!(fabs(rise / (above - below) - gradient.value[i]) <= TOLERANCE))
            fail_msg("the gradient of %s[%lld] is %.9g, but its finite difference is %.9g", name, (long long)i,
                     gradient.value[i], rise / (above - below));
    }
    ref_free(&gradient);
}

void separate_values(const void *array, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        set_value(array, LW_FLOAT32, i, (double)(2 * i - count) / 16);
    shuffle((void *)array, LW_INDEX_INT32, count);
}
