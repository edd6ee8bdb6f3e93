/* Runs the gather kernel over a whole output. */
#ifndef LW_OPS_CONV_GATHER_H
#define LW_OPS_CONV_GATHER_H

#include "core/driver.h"
#include "ops/conv/table.h"

/* Decides `stream` itself. */
void lw_run_gather(const lw_call *call, lw_gather_job job);

#endif
