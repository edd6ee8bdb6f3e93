/* The engine of the sparse convolution. The forward pass, the inverse layer and the gradient of the features are all
 * the same product: they differ in which way the pairs are read and how the weights are packed. */
#ifndef LW_OPS_CONV_CONV_PRODUCT_H
#define LW_OPS_CONV_CONV_PRODUCT_H

#include "ops/conv/map.h"
#include "ops/conv/multipliers.h"
#include "ops/conv/rows.h"

typedef struct lw_product {
    /* Set by the driver. */
    const lw_map *map;
    bool reversed; /* from the map's outputs to its inputs */
    const lw_multiplier *multiplier;
    lw_rows features;         /* of the type that the multiplier takes */
    const float *weights;     /* packed */
    lw_epilogue_job epilogue; /* but for the sums and their ranks */

    /* Set by lw_plan_product(). */
    int64_t num_outputs, tile_rows, sums_stride;
    int32_t slots;
    lw_scratch sums;
    lw_pair *reversed_pairs;  /* NULL: the map's own serve */
    int32_t *reversed_starts; /* by granule, as in the map */
} lw_product;

void lw_plan_product(lw_call *call, lw_product *product);
void lw_run_product(const lw_call *call, const lw_product *product);

#endif
