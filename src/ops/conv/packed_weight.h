/* The buffer that lw_pack_weight() fills: a header, the packed taps, and on request their Winograd points. */
#ifndef LW_OPS_CONV_PACKED_WEIGHT_H
#define LW_OPS_CONV_PACKED_WEIGHT_H

#include "ops/conv/weights.h"

/* A layer's weights, which the caller gives either plain or packed. */
typedef struct lw_weights {
    lw_weight_shape shape;
    const void *plain, *packed;
    int64_t packed_bytes;

    /* Set by lw_plan_weights(). */
    const float *taps;
    lw_array array; /* for the table of arrays */
} lw_weights;

/* Checks packed weights against the layer, or takes the room to pack plain ones. */
lw_status lw_plan_weights(lw_call *call, lw_weights *weights, const int64_t kernel_size[LW_MAX_DIMS]);

/* Packs plain weights into that room. */
void lw_fill_weights(const lw_call *call, const lw_weights *weights);

#endif
