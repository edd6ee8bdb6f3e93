/* What the driver of lw_conv_map() hands to the two ways of finding pairs. */
#ifndef LW_OPS_CONV_MAP_BUILD_H
#define LW_OPS_CONV_MAP_BUILD_H

#include "ops/conv/map.h"
#include "ops/conv/sites.h"

/* What map_sift.c hands to map_merge.c: the pairs by tap, as in the map, but with keys for ranks. */
typedef struct lw_tap_lists {
    int32_t *starts; /* [taps + 1] */
    int32_t *inputs; /* [max_pairs] rows */
    int64_t *keys;   /* [max_pairs] of the outputs, ascending in each list */
} lw_tap_lists;

typedef struct lw_merge {
    int32_t num_ranges; /* of keys */
    int64_t longest_tap;
    int32_t *range_starts; /* [num_ranges + 1] into the outputs */
    int64_t *out_keys;     /* [max_pairs] by range, with gaps */
    int32_t *ranks;        /* [max_pairs] of each pair's output, from the first of its range */
    lw_scratch pieces;     /* for each range, its piece of every list */
    lw_scratch windows;    /* for each task */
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

    /* For a regular or transposed layer. */
    lw_scratch sieves; /* for each task */
    int32_t *sifted;   /* [max_pairs] the inputs' ranks, by tile and then by tap; later the room of merge.ranks */
    lw_tap_lists lists;
    lw_merge merge;
} lw_map_plan;

/* A submanifold map is built in one step, and the other kinds in two. Each step's plan takes its own workspace. The
 * last step fills the map's body, its counts of outputs and pairs, and its size. */
void lw_plan_submanifold_map(lw_call *call, lw_map_plan *plan);
void lw_build_submanifold_map(const lw_call *call, lw_map_plan *plan);

void lw_plan_sift(lw_call *call, lw_map_plan *plan);
void lw_sift_inputs(const lw_call *call, const lw_map_plan *plan);

void lw_plan_merge(lw_call *call, lw_map_plan *plan);
lw_status lw_merge_outputs(const lw_call *call, lw_map_plan *plan);

/* Cuts the inputs into tiles, and takes the room for tile_starts. */
void lw_plan_map_tiles(lw_call *call, lw_map_plan *plan, int64_t tile_rows);

/* Holds the count of outputs to the caller's cap. */
lw_status lw_check_outputs(const lw_call *call, const lw_map_plan *plan);

#endif
