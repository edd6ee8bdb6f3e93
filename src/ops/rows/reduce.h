/* Runs a kernel of lw_rows_table over groups of rows. This is the header that other families include. */
#ifndef LW_OPS_ROWS_REDUCE_H
#define LW_OPS_ROWS_REDUCE_H

#include "core/driver.h"
#include "ops/rows/table.h"

void lw_run_reduce(const lw_call *call, lw_reduce_fn *kernel, const lw_reduce_job *job);

#endif
