/* What native.py calls, beside the functions of datasets.h and the encoder example. Each loop makes `calls` calls, so
 * that Python's own time counts for nothing. */
#ifndef BENCH_PEERS_BRIDGE_H
#define BENCH_PEERS_BRIDGE_H

#include "cases.h"

/* Inputs whose size is multiplied by the parameter. Ends like bench_cases. */
extern const bench_case scaled_cases[];

/* The BLAS routine by its Fortran name, sger_, with 32-bit integers. */
typedef void blas_sger(const int *rows, const int *cols, const float *alpha, const float *x, const int *x_stride,
                       const float *y, const int *y_stride, float *a, const int *a_stride);

/* A case of either table. */
const job *bridge_job(const char *name, lw_dtype dtype);

/* Runs the job once, and returns the most workspace that it asked for. */
int64_t bridge_workspace_bytes(const job *work, const lw_context *context);

void bridge_run(const job *work, const lw_context *context, int64_t calls);
void bridge_plain(const job *work, int64_t calls);
void bridge_sger(const job *work, blas_sger *sger, int64_t calls);

void bridge_read(const job *work, int64_t calls);
void bridge_copy(void *out, const void *data, int64_t bytes, int64_t calls);
void bridge_fill(void *out, int64_t bytes, int64_t calls);

/* On each of the context's threads. Returns the flops of one call. */
int64_t bridge_peak(const lw_context *context, int64_t calls);

#endif
