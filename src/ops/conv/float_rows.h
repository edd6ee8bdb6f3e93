/* A matrix as the caller stores it, or a copy of one in fp32. */
#ifndef LW_OPS_CONV_FLOAT_ROWS_H
#define LW_OPS_CONV_FLOAT_ROWS_H

#include "core/driver.h"
#include "ops/conv/table.h"

typedef struct lw_rows {
    const void *data;
    int64_t count, channels, stride;
    lw_dtype dtype;
} lw_rows;

/* Takes room for an fp32 copy, unless the rows are fp32 already. */
lw_rows lw_plan_float_rows(lw_call *call, lw_rows rows);
void lw_fill_float_rows(const lw_call *call, lw_rows copy, lw_rows rows);

#endif
