/* Expected outputs, and the comparison of a result with one. */
#include "internal.h"

#include <stdio.h>

void *ref_alloc(int64_t count, size_t item_bytes)
{
    void *memory = calloc((size_t)ref_or(count, 1), item_bytes);
    if (!memory) {
        (void)fprintf(stderr, "reference: no memory for %lld items of %zu bytes\n", (long long)count, item_bytes);
        exit(EXIT_FAILURE);
    }
    return memory;
}

ref_array ref_exact(int64_t rows, int64_t cols, lw_dtype dtype)
{
    return (ref_array){.rows = rows, .cols = cols, .dtype = dtype, .value = ref_alloc(rows * cols, sizeof(double))};
}

ref_array ref_inexact(int64_t rows, int64_t cols, lw_dtype dtype)
{
    ref_array array = ref_exact(rows, cols, dtype);
    array.bound = ref_alloc(rows * cols, sizeof(double));
    return array;
}

void ref_free(ref_array *array)
{
    free(array->value);
    free(array->bound);
    *array = (ref_array){0};
}

void ref_set(ref_array *array, int64_t i, double value, double bound)
{
    /* Half a unit in the last place, which stops shrinking among the subnormals. */
    if (bound > 0 && array->dtype == LW_FLOAT16)
        bound += fmax((fabs(value) + bound) * 0x1p-11, 0x1p-25);
    if (bound > 0 && array->dtype == LW_BFLOAT16)
        bound += fmax((fabs(value) + bound) * 0x1p-8, 0x1p-134);
    array->value[i] = value;
    array->bound[i] = bound;
}

ref_array ref_from_sums(ref_sum *sums, int64_t rows, int64_t cols, lw_dtype dtype)
{
    ref_array array = ref_inexact(rows, cols, dtype);
    for (int64_t i = 0; i < rows * cols; i++)
        ref_set(&array, i, sums[i].value, ref_sum_bound(&sums[i]));
    free(sums);
    return array;
}

double *ref_load_rows(const void *array, lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride)
{
    double *values = ref_alloc(rows * cols, sizeof *values);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            values[row * cols + col] = ref_load(array, dtype, row * ref_or(stride, cols) + col);
    return values;
}

/* The magnitude from which a value is stored as infinity. */
static double overflow_threshold(lw_dtype dtype)
{
    return dtype == LW_FLOAT16 ? 0x1.ffep15 : dtype == LW_BFLOAT16 ? 0x1.ffp127 : 0x1.ffffffp127;
}

static double share_of_bound(double got, double want, double bound, lw_dtype dtype)
{
    if (got == want || (isnan(got) && isnan(want)))
        return 0;
    if (isnan(got) || !isfinite(want) || bound == 0)
        return INFINITY;
    if (isinf(got))
        return fmax(overflow_threshold(dtype) - (got > 0 ? want : -want), 0) / bound;
    return fabs(got - want) / bound;
}

ref_error ref_compare(const ref_array *want, const void *got, int64_t stride)
{
    ref_error worst = {0};
    for (int64_t row = 0; row < want->rows; row++) {
        for (int64_t col = 0; col < want->cols; col++) {
            const int64_t i = row * want->cols + col;
            const double value = ref_load(got, want->dtype, row * ref_or(stride, want->cols) + col);
            const double share = share_of_bound(value, want->value[i], want->bound ? want->bound[i] : 0, want->dtype);
            if (share > worst.share)
                worst = (ref_error){.share = share, .row = row, .col = col, .got = value, .want = want->value[i]};
        }
    }
    return worst;
}
