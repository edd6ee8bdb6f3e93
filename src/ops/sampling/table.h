/* The kernels of bilinear sampling, and the jobs that they take. */
#ifndef LW_OPS_SAMPLING_TABLE_H
#define LW_OPS_SAMPLING_TABLE_H

#include "vector/convert.h"

/* aggregation.c */

/* One bilinear sample of one map. Corners run top left, top right, bottom left, bottom right. */
typedef struct lw_sample {
    const void *corners[4]; /* rows of features; a corner outside the map is a row of zeros */
    float shares[4];
    const float *weights; /* [groups] */
} lw_sample;

/* Adds the weighted samples to sums [groups * group_channels]. samples[count] is prefetched, so it must exist. */
typedef void lw_aggregate_fn(float *sums, const lw_sample *samples, int64_t count, int64_t groups,
                             int64_t group_channels);

/* aggregation_backward.c */

/* For samples[0], with `grad` the anchor's gradient: the gradients of its weights [groups], and for each corner the dot
 * product of its row with the weighted gradient. samples[1] is prefetched. */
typedef void lw_sample_gradient_fn(float *grad_weights, float corner_dots[4], const float *grad,
                                   const lw_sample *samples, int64_t groups, int64_t group_channels);

/* A pixel was one corner of this sample, with this share. */
typedef struct lw_visit {
    int32_t anchor, sample;
    float share;
} lw_visit;

typedef struct lw_pixel_job {
    const void *grad_out; /* [anchors, groups * group_channels] */
    const void *weights;  /* [samples, groups] */
    int64_t groups, group_channels;
    bool weights_are_f32;
} lw_pixel_job;

/* Adds one pixel's visits to its gradient. */
typedef void lw_pixel_gradient_fn(float *sums, const lw_pixel_job *job, const lw_visit *visits, int64_t count);

lw_aggregate_fn LW_VARIANTS(aggregate, LW_FLOATS);
lw_sample_gradient_fn LW_VARIANTS(sample_gradient, LW_FLOATS);
lw_pixel_gradient_fn LW_VARIANTS(pixel_gradient, LW_FLOATS);

typedef struct lw_sampling_kernels {
    lw_aggregate_fn *aggregate;
    lw_sample_gradient_fn *sample_gradient;
    lw_pixel_gradient_fn *pixel_gradient;
    lw_to_float_fn *to_float;
    lw_from_float_fn *from_float;
} lw_sampling_kernels;

extern const lw_sampling_kernels lw_sampling_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
