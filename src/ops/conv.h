/* The engine of the sparse convolution. The forward pass, the inverse layer and the gradient of the features are all
 * the same product: they differ in which way the pairs are read and how the weights are packed. */
#ifndef LW_OPS_CONV_H
#define LW_OPS_CONV_H

#include "ops/map.h"

/* A layer as its forward and backward calls both state it. */
typedef struct lw_layer {
    int64_t num_inputs, num_outputs, in_channels, out_channels;
    const int64_t *kernel_size;
    lw_dtype dtype;
    int32_t inverse;
    lw_map map; /* set by lw_check_layer() */
} lw_layer;

lw_status lw_check_layer(const lw_call *call, lw_layer *layer, const void *map, int64_t map_bytes);

/* A matrix as the caller stores it, or a copy of one in fp32. */
typedef struct lw_rows {
    const void *data;
    int64_t count, channels, stride;
    lw_dtype dtype;
} lw_rows;

/* Takes room for an fp32 copy, unless the rows are fp32 already. */
lw_rows lw_plan_float_rows(lw_call *call, lw_rows rows);
void lw_fill_float_rows(const lw_call *call, lw_rows copy, lw_rows rows);

typedef struct lw_product {
    /* Set by the driver. */
    const lw_map *map;
    bool reversed; /* from the map's outputs to its inputs */
    const lw_kernels *kernels;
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
