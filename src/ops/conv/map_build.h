/* What the driver of lw_conv_map() hands to the two ways of finding pairs. */
#ifndef LW_OPS_CONV_MAP_BUILD_H
#define LW_OPS_CONV_MAP_BUILD_H

#include "ops/conv/map.h"
#include "ops/conv/sites.h"

/* Consecutive pairs. */
typedef struct lw_run {
    int32_t begin, end;
} lw_run;

/* What a regular or transposed layer needs to number its outputs. */
typedef struct lw_merge {
    int32_t *sifted; /* [max_pairs] the inputs' ranks, by tile and then by tap */

    /* By tap, as in the map. */
    int32_t *tap_starts;
    int32_t *inputs;
    int64_t *keys;  /* of the outputs */
    int32_t *ranks; /* of the outputs, from the first of their range; they take the place of `sifted` */
    lw_run longest; /* of the taps' lists */

    /* By range of keys. */
    int32_t num_ranges;
    int32_t *range_starts; /* [num_ranges + 1] into the outputs */
    int64_t *out_keys;     /* [max_pairs] */
    lw_scratch runs;       /* a range's piece of each list, and as many to spare */
    lw_scratch scratch;    /* for each task */
} lw_merge;

typedef struct lw_map_plan {
    lw_conv_map_args args; /* with the defaults filled in, and a submanifold layer's own stride and padding */
    lw_sites sites;
    int64_t extents[LW_MAX_DIMS]; /* of the grid that the inputs' keys count in */
    int64_t max_pairs;
    lw_map map;     /* laid out for the worst case */
    lw_sort inputs; /* sorted by the time that a builder runs */

    int64_t tiles; /* of the sorted inputs */
    int32_t slots;
    int32_t *tile_starts; /* [tiles * (taps + 1)] where each tile's pairs of each tap are */
    lw_merge merge;
} lw_map_plan;

/* Each takes the workspace that only its builder needs, with the help of the first. */
void lw_plan_map_tiles(lw_call *call, lw_map_plan *plan, int64_t tile_rows);
void lw_plan_submanifold_map(lw_call *call, lw_map_plan *plan);
void lw_plan_strided_map(lw_call *call, lw_map_plan *plan);

/* Each fills the map's body, its counts of outputs and pairs, and its size. */
void lw_build_submanifold_map(const lw_call *call, lw_map_plan *plan);
lw_status lw_build_strided_map(const lw_call *call, lw_map_plan *plan);

/* Holds the count of outputs to the caller's cap. */
lw_status lw_check_outputs(const lw_call *call, const lw_map_plan *plan);

#endif
