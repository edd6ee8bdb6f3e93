/* The inputs of deformable aggregation, which its forward and backward passes share: their checks, and the walk over
 * the samples that are in view. */
#ifndef LW_OPS_SAMPLING_VIEWS_H
#define LW_OPS_SAMPLING_VIEWS_H

#include "lanewise/aggregation.h"
#include "ops/sampling/sampler.h"

enum { LW_VIEWS_FEATURES, LW_VIEWS_SHAPES, LW_VIEWS_STARTS, LW_VIEWS_LOCATION, LW_VIEWS_WEIGHTS, LW_VIEWS_ARRAYS };

typedef struct lw_views {
    lw_deformable_aggregation_args args; /* `out` is the driver's own business */
    lw_sampler sampler;
    lw_grouping grouping;
    int64_t count;   /* (point, camera) pairs in an anchor */
    int64_t corners; /* of all the samples in one batch item */
    lw_scratch weights;
} lw_views;

/* Checks views->args' sizes and types, and takes the workspace. */
lw_status lw_plan_views(lw_call *call, lw_views *views);

/* Fills the first LW_VIEWS_ARRAYS rows of the driver's table. */
void lw_views_arrays(const lw_views *views, lw_array *arrays);

lw_status lw_start_views(const lw_call *call, const lw_views *views);

/* Hands the samples of one anchor, counted across the batch, to `take` in order, a run at a time. A sample's index is
 * into [batch, anchors, points, cameras, levels]. */
void lw_walk_views(const lw_views *views, int64_t anchor, int32_t slot, lw_samples_fn *take, void *state);

#endif
