/* A job is one operator call with its inputs made and its outputs allocated, ready to run any number of times. */
#ifndef BENCH_JOBS_H
#define BENCH_JOBS_H

#include <stdbool.h>

#include "inputs/graph.h"
#include "inputs/voxels.h"

typedef struct job {
    void *args; /* the operator's argument struct */
    void (*run)(const lw_context *context, void *args);
    void (*run_plain)(const void *args); /* fp32 only; NULL: there is no plain loop */
    const char *sizes;                   /* in words */
    const void *input;                   /* the largest input, for the limits */
    int64_t input_bytes;
    void *output;
    int64_t output_bytes;
    const int32_t *rows; /* the rows of `input` that are read, in order; NULL: all of it, once */
    int64_t num_rows;
    int64_t row_bytes;
    int64_t rate_bytes; /* what GB/s counts: the bytes that the job's limit reads, copies or fills */
    int64_t flops;      /* what GFLOP/s counts; 0: not reported */
} job;

/* Where these take no values from the caller, they make seeded random ones. */
job ger_job(const void *x, int64_t rows, int64_t cols, bool in_place, lw_dtype dtype);

/* By ptr if the graph has one, otherwise by index. */
job softmax_job(graph edges, const void *src, int64_t heads, lw_dtype dtype);

/* Groups the points now; the job is the reduce step. */
job scatter_job(lw_group_points_args points, const void *feats, int64_t channels, lw_reduce reduce, bool with_mask,
                lw_dtype dtype);

/* Sparse4D's feature pyramid, read at locations from sample_locations(). */
job aggregation_job(const float *locations, int64_t anchors, lw_dtype dtype);

job im2col_job(neighbours pairs, int64_t channels, lw_dtype dtype);

/* Into zero-padded voxels or into their means. */
job voxelize_job(scan cloud, const voxel_grid *grid, bool padded);
job grouping_job(lw_group_points_args points);
job submanifold_map_job(sites active);

#endif
