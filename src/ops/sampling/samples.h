/* The inputs of deformable aggregation, which its forward and backward passes share: their checks, and the walk over
 * the samples that are in view. */
#ifndef LW_OPS_SAMPLING_SAMPLES_H
#define LW_OPS_SAMPLING_SAMPLES_H

#include "core/driver.h"
#include "core/sums.h"
#include "lanewise/aggregation.h"
#include "ops/sampling/table.h"

/* Samples in one call of a kernel: about what a Sparse4D anchor has in view. */
enum { LW_SAMPLE_RUN = 64 };
enum {
    LW_SAMPLER_FEATURES,
    LW_SAMPLER_SHAPES,
    LW_SAMPLER_STARTS,
    LW_SAMPLER_LOCATION,
    LW_SAMPLER_WEIGHTS,
    LW_SAMPLER_ARRAYS
};

typedef struct lw_sampler {
    lw_deformable_aggregation_args args; /* `out` is the driver's own business */
    const lw_sampling_kernels *kernels;
    int64_t views;   /* (point, camera) pairs in an anchor */
    int64_t corners; /* of all the samples in one batch item */
    int32_t slots;
    void *zeros; /* [channels] */
    lw_scratch runs, weights;
} lw_sampler;

/* Checks sampler->args' sizes and types, and takes the workspace. */
lw_status lw_plan_sampler(lw_call *call, lw_sampler *sampler);

/* Fills the first LW_SAMPLER_ARRAYS rows of the driver's table. */
void lw_sampler_arrays(const lw_sampler *sampler, lw_array *arrays);

/* Checks that each map lies inside the features, and gets the workspace ready. */
lw_status lw_start_sampler(const lw_call *call, const lw_sampler *sampler);

/* Where a sample came from. */
typedef struct lw_sample_origin {
    int64_t index;     /* into [batch, anchors, points, cameras, levels] */
    int32_t pixels[4]; /* each corner's row in the batch item's features, or -1 */
    float right, down; /* how far past the top left corner it lies */
    float width, height;
} lw_sample_origin;

typedef struct lw_sample_run {
    lw_sample samples[LW_SAMPLE_RUN + 1];
    lw_sample_origin origins[LW_SAMPLE_RUN];
    int64_t count;
} lw_sample_run;

typedef void lw_sample_run_fn(void *state, const lw_sample_run *run);

/* Hands the samples of one anchor, counted across the batch, to `take` in order, a run at a time. */
void lw_walk_samples(const lw_sampler *sampler, int64_t anchor, int32_t slot, lw_sample_run_fn *take, void *state);

#endif
