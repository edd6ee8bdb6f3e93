/* BLAS's SGER over lw_ger, for Netlib's tester to load in place of its own. No data is copied: a column-major A is a
 * row-major transpose, so x and y change places. */
#include <lanewise/lanewise.h>

#include <stdio.h>
#include <stdlib.h>

void xerbla_(const char *routine, const int *argument, size_t routine_length);
void sger_(const int *m, const int *n, const float *alpha, const float *x, const int *incx, const float *y,
           const int *incy, float *a, const int *lda);

static long calls;

/* Shows that the tester called this SGER, and not its own. */
__attribute__((destructor)) static void report_calls(void)
{
    printf("lw_ger was called %ld times\n", calls);
}

/* BLAS walks a negative stride from the far end of the array that it is given. */
static const float *first_element(const float *vector, int count, int stride)
{
    return stride < 0 && count ? vector - (ptrdiff_t)(count - 1) * stride : vector;
}

void sger_(const int *m, const int *n, const float *alpha, const float *x, const int *incx, const float *y,
           const int *incy, float *a, const int *lda)
{
    /* BLAS reports the position of a wrong argument, and refuses the strides of 0 that lanewise takes as defaults. */
    const int wrong = *m < 0 ? 1 : *n < 0 ? 2 : !*incx ? 5 : !*incy ? 7 : *lda < *m || *lda < 1 ? 9 : 0;
    if (wrong) {
        xerbla_("SGER  ", &wrong, 6);
        return;
    }
    const lw_ger_args args = {.size = sizeof args,
                              .rows = *n,
                              .cols = *m,
                              .alpha = *alpha,
                              .x = first_element(y, *n, *incy),
                              .y = first_element(x, *m, *incx),
                              .a = a,
                              .out = a,
                              .x_stride = *incy,
                              .y_stride = *incx,
                              .a_stride = *lda,
                              .out_stride = *lda};
    calls++;
    if (lw_ger(NULL, &args) != LW_OK) {
        (void)fprintf(stderr, "%s\n", lw_last_error());
        abort();
    }
}
