/* A convolution as its forward and backward calls both state it. */
#ifndef LW_OPS_CONV_LAYER_H
#define LW_OPS_CONV_LAYER_H

#include "lanewise/conv.h"
#include "ops/conv/map.h"

typedef struct lw_layer {
    int64_t num_inputs, num_outputs, in_channels, out_channels;
    const int64_t *kernel_size;
    lw_dtype dtype;
    int32_t inverse;
    lw_map map; /* set by lw_check_layer() */
} lw_layer;

/* Checks the layer against its map. A size query with no map gets the counts of the worst one. */
lw_status lw_check_layer(const lw_call *call, lw_layer *layer, const void *map, int64_t map_bytes);

#endif
