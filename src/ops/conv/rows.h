/* A matrix as the caller stores it, or a copy of one in 32-bit words: fp32, or what a multiplier reads. */
#ifndef LW_OPS_CONV_ROWS_H
#define LW_OPS_CONV_ROWS_H

#include "core/driver.h"
#include "ops/conv/multipliers.h"

typedef struct lw_rows {
    const void *data;
    int64_t count, channels, stride;
    lw_dtype dtype;
} lw_rows;

/* Each takes room for a copy, unless the rows will do as they are. */
lw_rows lw_plan_float_rows(lw_call *call, lw_rows rows);
lw_rows lw_plan_staged_rows(lw_call *call, const lw_multiplier *multiplier, lw_rows rows);

/* Each fills the copy that its plan returned, if that is one. */
void lw_fill_float_rows(const lw_call *call, lw_rows copy, lw_rows rows);
void lw_stage_rows(const lw_call *call, lw_to_float_fn *stage, lw_rows copy, lw_rows rows);

#endif
