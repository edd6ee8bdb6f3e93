/* The rank-1 update: out[i,j] = a[i,j] + (alpha * y[j]) * x[i]. */
#ifndef LANEWISE_GER_H
#define LANEWISE_GER_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_ger_args {
    uint64_t size;      /* sizeof(lw_ger_args) */
    int64_t rows;       /* any count that fits in memory */
    int64_t cols;       /* likewise */
    double alpha;       /* rounded to fp32, or for integers truncated toward zero; 0 is no shortcut: NaN still shows */
    const void *x;      /* [rows] */
    const void *y;      /* [cols] */
    const void *a;      /* [rows, cols]; NULL: the scaled outer product alone */
    void *out;          /* [rows, cols]; may be `a`, with the same stride */
    int64_t x_stride;   /* 0: 1 */
    int64_t y_stride;   /* 0: 1 */
    int64_t a_stride;   /* 0: cols */
    int64_t out_stride; /* 0: cols */
    lw_dtype dtype;     /* of x, y, a and out; integers wrap; 0: fp32 */
    int32_t reserved;   /* must be 0 */
} lw_ger_args;

/* Needs no workspace. */
LW_API lw_status lw_ger(const lw_context *context, const lw_ger_args *args);

#ifdef __cplusplus
}
#endif

#endif
