/* The kernels of the rank-1 update, and the jobs that they take. */
#ifndef LW_OPS_GER_TABLE_H
#define LW_OPS_GER_TABLE_H

#include "core/variants.h"

typedef struct lw_ger_job {
    int64_t rows, cols;
    const void *x, *y, *a;
    void *out;
    int64_t x_stride, y_stride, a_stride, out_stride;
    double alpha;
} lw_ger_job;

typedef void lw_ger_fn(const lw_ger_job *job);

lw_ger_fn LW_VARIANTS(ger, LW_ALL_TYPES);

typedef struct lw_ger_kernels {
    lw_ger_fn *ger;
} lw_ger_kernels;

extern const lw_ger_kernels lw_ger_table[LW_NUM_ISAS][LW_NUM_DTYPES];

#endif
