/* Runs a kernel over groups of rows, for the scatter, the pooling and the voxels' means. */
#ifndef LW_OPS_REDUCE_H
#define LW_OPS_REDUCE_H

#include "ops/op.h"

void lw_run_reduce(const lw_call *call, lw_reduce_fn *kernel, const lw_reduce_job *job);

#endif
