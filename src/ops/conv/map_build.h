/* What the driver of lw_conv_map() hands to the two ways of finding pairs. */
#ifndef LW_OPS_CONV_MAP_BUILD_H
#define LW_OPS_CONV_MAP_BUILD_H

#include "ops/conv/map.h"
#include "ops/conv/sites.h"

/* What reaches an output from one input row, before the outputs are numbered. */
typedef struct lw_reach {
    int32_t input, tap;
} lw_reach;

typedef struct lw_map_plan {
    lw_conv_map_args args; /* with the defaults filled in, and a submanifold layer's own stride and padding */
    lw_sites sites;
    int64_t extents[LW_MAX_DIMS]; /* of the grid that the inputs' keys count in */
    int64_t max_pairs;
    lw_map map;     /* laid out for the worst case */
    lw_sort inputs; /* sorted by the time that a builder runs */

    /* Regular and transposed layers only. */
    lw_sort outputs;
    lw_reach *reaches;     /* [max_pairs] */
    int64_t *tile_reaches; /* how many each tile of rows found */
    int32_t slots;
    lw_scratch axis_steps;
} lw_map_plan;

/* Each fills the map's body, its counts of outputs and pairs, and its size. */
void lw_build_submanifold_map(const lw_call *call, lw_map_plan *plan);
void lw_build_strided_map(const lw_call *call, lw_map_plan *plan);

/* Takes the workspace that only lw_build_strided_map() needs. */
void lw_plan_strided_map(lw_call *call, lw_map_plan *plan);

#endif
