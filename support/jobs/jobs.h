/* A job is one operator call with its inputs made and its outputs allocated, ready to run any number of times. */
#ifndef SUPPORT_JOBS_H
#define SUPPORT_JOBS_H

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

/* Another call on the same inputs. */
static inline job with_call(job work, void (*run)(const lw_context *context, void *args), void *args)
{
    work.args = args;
    work.run = run;
    work.run_plain = NULL;
    return work;
}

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
job dynamic_voxelize_job(scan cloud, const voxel_grid *grid);
job grouping_job(lw_group_points_args points);
job map_job(const kernel_map *map);
job map_export_job(const kernel_map *map);

/* Weights are packed now, for every ISA. The job's `args` is an lw_sparse_conv_args with the plain ones. */
job conv_job(const kernel_map *map, int64_t in_channels, int64_t out_channels, lw_dtype dtype);

/* The same, for a layer that brings its channels, features, weight and epilogue. */
job conv_layer_job(const kernel_map *map, lw_sparse_conv_args layer);

job max_pool_job(const kernel_map *map, int64_t channels, lw_dtype dtype);
job to_dense_job(sites active, int64_t channels, lw_dtype dtype);

/* From points to the dense map. The job's `args` is the encoder_parameters of each layer. */
job encoder_job(scan cloud, const encoder_model *model);

/* Every gradient but the convolution's bias. Those that need the forward job's results run it now. */
job conv_backward_job(job forward);
job softmax_backward_job(job forward);
job scatter_backward_job(job forward);
job aggregation_backward_job(job forward);
job max_pool_backward_job(job forward);
job to_dense_backward_job(job forward);

#endif
