/* The buffer that lw_pack_weight() fills: a header, then the packed taps. */
#ifndef LW_OPS_CONV_PACKED_WEIGHT_H
#define LW_OPS_CONV_PACKED_WEIGHT_H

#include "ops/conv/weights.h"

/* Checks a result of lw_pack_weight() against the layer, and gives its body and its row for the table of arrays. */
lw_status lw_open_packed_weight(const lw_call *call, const lw_layer *layer, const void *packed, int64_t bytes,
                                const float **body, lw_array *array);

#endif
