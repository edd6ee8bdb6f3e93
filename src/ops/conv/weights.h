/* Packs weights: for each tap, a matrix in the panels that kernels/multiply.h reads. */
#ifndef LW_OPS_CONV_WEIGHTS_H
#define LW_OPS_CONV_WEIGHTS_H

#include "ops/conv/layer.h"
#include "ops/conv/multipliers.h"

typedef struct lw_weight_shape {
    int64_t in_channels, out_channels, taps;
    lw_dtype dtype;
    bool transposed; /* packed to map output channels back to input channels */
    bool winograd;   /* the taps are followed by their points */
} lw_weight_shape;

LW_INLINE lw_weight_shape lw_layer_weights(const lw_layer *layer, bool transposed)
{
    return (lw_weight_shape){layer->in_channels, layer->out_channels, layer->map.info.taps,
                             layer->dtype,       transposed,          false};
}

/* An array of that shape as the caller stores it. */
LW_INLINE lw_array lw_weight_array(const char *name, const void *weight, lw_weight_shape shape, int32_t role)
{
    return (lw_array){name, weight, shape.out_channels, shape.taps * shape.in_channels, 0, lw_dtype_bytes(shape.dtype),
                      role};
}

const lw_multiplier *lw_weight_multiplier(const lw_call *call, lw_weight_shape shape);

/* The size of the packed taps, room for them in the workspace, and the packing itself. */
int64_t lw_packed_words(const lw_call *call, lw_weight_shape shape);
float *lw_take_packed(lw_call *call, lw_weight_shape shape);
void lw_pack_taps(const lw_call *call, lw_weight_shape shape, const void *weight, float *packed);

#endif
