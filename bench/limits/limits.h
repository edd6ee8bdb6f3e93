/* What the machine can do at best, to set beside each operator. */
#ifndef BENCH_LIMITS_H
#define BENCH_LIMITS_H

#include "jobs/jobs.h"

/* Multiplies and adds in registers only, `calls` times on each of the context's threads. Returns one call's flops. */
int64_t limit_peak(const lw_context *context, int64_t calls);

/* Loads what the job reads of its largest input. */
void limit_read(const job *work);

void limit_copy(void *out, const void *data, int64_t bytes);
void limit_fill(void *out, int64_t bytes);

#endif
