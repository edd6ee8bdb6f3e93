/* What native.py sees of C: it reads these declarations, and those of the headers below. Each loop makes `calls` calls,
 * so that Python's own time counts for nothing. */
#ifndef BENCH_PEERS_BRIDGE_H
#define BENCH_PEERS_BRIDGE_H

#include "cases.h"
#include "datasets.h"
#include "encoder/encoder.h"
#include "limits/limits.h"
#include "support.h"

/* The BLAS routine by its Fortran name, sger_, with 32-bit integers. */
typedef void blas_sger(const int *rows, const int *cols, const float *alpha, const float *x, const int *x_stride,
                       const float *y, const int *y_stride, float *a, const int *a_stride);

const job *bridge_job(const char *name, lw_dtype dtype);

/* The table of scaled.c. Operators and their inputs count from 0, until the name is NULL. */
const char *scaled_operator_name(int op);
const char *scaled_input_name(int op, int input);
const job *scaled_job(int op, int input, int scale);
const job *scaled_backward_job(int op, const job *forward); /* NULL: the operator has none */

/* Runs the job once with a pool that claims so many threads, and returns the share of its time spent outside. */
double share_outside_pool(const job *work, int32_t threads);

/* The maps and layers of a U-Net of 16, 32, 64 and 64 channels on the KITTI scan: strided down, inverse up. */
const job *unet_job(void);

/* Runs the job once, and returns the most workspace that it asked for. */
int64_t bridge_workspace_bytes(const job *work, const lw_context *context);

void bridge_run(const job *work, const lw_context *context, int64_t calls);
void bridge_plain(const job *work, int64_t calls);
void bridge_sger(const job *work, blas_sger *sger, int64_t calls);

void bridge_read(const job *work, int64_t calls);
void bridge_copy(void *out, const void *data, int64_t bytes, int64_t calls);
void bridge_fill(void *out, int64_t bytes, int64_t calls);

#endif
