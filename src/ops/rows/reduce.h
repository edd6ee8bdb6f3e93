/* Runs a kernel of lw_rows_table over groups of rows. This is the header that other families include. */
#ifndef LW_OPS_ROWS_REDUCE_H
#define LW_OPS_ROWS_REDUCE_H

#include "core/driver.h"
#include "ops/rows/table.h"

/* Lists `count` rows group by group, each in its order, in starts [groups + 1] and members [count]. */
lw_groups lw_group_rows(const int32_t *group_of, int64_t count, int64_t groups, int32_t *starts, int32_t *members);

void lw_run_reduce(const lw_call *call, lw_reduce_fn *kernel, const lw_reduce_job *job);

#endif
