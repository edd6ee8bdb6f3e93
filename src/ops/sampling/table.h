/* The kernels of bilinear sampling, and the jobs that they take. */
#ifndef LW_OPS_SAMPLING_TABLE_H
#define LW_OPS_SAMPLING_TABLE_H

#include "vector/convert.h"

/* Samples in a run, which is a multiple of every vector; and how many ahead their rows may be prefetched. */
enum { LW_SAMPLE_RUN = 128, LW_SAMPLE_LOOKAHEAD = 8 };

/* Bilinear samples, each of one map. Corners run top left, top right, bottom left, bottom right. Addresses are
 * integers, since those past the count mean nothing. */
typedef struct lw_samples {
    /* Given. */
    int64_t index[LW_SAMPLE_RUN]; /* the operator's own */
    float x[LW_SAMPLE_RUN], y[LW_SAMPLE_RUN];
    int32_t height[LW_SAMPLE_RUN], width[LW_SAMPLE_RUN], start[LW_SAMPLE_RUN];
    uintptr_t features[LW_SAMPLE_RUN]; /* pixel 0 */
    uintptr_t weights[LW_SAMPLE_RUN];  /* fp32 [groups]; `place` makes them zeros where no corner is on the map */

    /* Found by `place`. */
    float right[LW_SAMPLE_RUN], down[LW_SAMPLE_RUN]; /* how far past the top left corner it lies */
    float shares[4][LW_SAMPLE_RUN];
    int32_t pixels[4][LW_SAMPLE_RUN];                          /* -1 off the map */
    uintptr_t corners[4][LW_SAMPLE_RUN + LW_SAMPLE_LOOKAHEAD]; /* their rows; zeros off the map */

    int64_t count;
} lw_samples;

/* A row has so many groups, each with a weight of its own and so many channels. */
typedef struct lw_grouping {
    int64_t groups, channels;
} lw_grouping;

typedef void lw_place_fn(lw_samples *restrict run, uintptr_t pixel_bytes, const void *zeros);

/* Adds the weighted samples from `first` to `end` to a row of sums. */
typedef void lw_blend_fn(float *sums, const lw_samples *run, int64_t first, int64_t end, lw_grouping grouping);

/* From `grad`, that row's gradient, those of the weights [end - first, groups] and the locations [end - first, 2]. */
typedef void lw_sample_gradients_fn(float *grad_weights, float *grad_xy, const float *grad, const lw_samples *run,
                                    int64_t first, int64_t end, lw_grouping grouping);

/* For one group: adds the samples' shares of `grad` to their corners in sums [pixels, channels], which has a row -1. */
typedef void lw_spread_fn(float *sums, const float *grad, const lw_samples *run, int64_t first, int64_t end,
                          int64_t channels);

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

lw_place_fn LW_VARIANTS(place, LW_F32);
lw_blend_fn LW_VARIANTS(blend, LW_FLOATS);
lw_spread_fn LW_VARIANTS(spread_samples, LW_FLOATS);
lw_sample_gradients_fn LW_VARIANTS(sample_gradients, LW_FLOATS);
lw_pixel_gradient_fn LW_VARIANTS(pixel_gradient, LW_FLOATS);

typedef struct lw_sampling_kernels {
    lw_place_fn *place;
    lw_blend_fn *blend;
    lw_spread_fn *spread;
    lw_sample_gradients_fn *sample_gradients;
    lw_pixel_gradient_fn *pixel_gradient;
    lw_to_float_fn *to_float;
    lw_from_float_fn *from_float;
} lw_sampling_kernels;

extern const lw_sampling_kernels lw_sampling_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
