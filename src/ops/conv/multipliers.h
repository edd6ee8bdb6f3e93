/* The ways to multiply features by weights. */
#ifndef LW_OPS_CONV_MULTIPLIERS_H
#define LW_OPS_CONV_MULTIPLIERS_H

#include "core/call.h"
#include "ops/conv/table.h"

/* How the words of a tap's weights are arranged. A packed weight records it, so the values never change. Two
 * packings of one type need different values, unless their sizes always differ. */
typedef enum lw_layout {
    LW_LAYOUT_PANELS, /* as kernels/multiply.h reads them */
} lw_layout;

typedef struct lw_multiplier {
    lw_isa isa;
    lw_features features;   /* that it needs */
    lw_dtype dtype;         /* of the layer */
    lw_dtype reads;         /* the type that `convolve` takes the features in */
    int32_t depth_multiple; /* of their channels */
    lw_layout layout;
    lw_pack_fn *pack;
    lw_convolve_fn *convolve;
} lw_multiplier;

/* The fastest that this call can use on rows of `depth` channels. */
const lw_multiplier *lw_pick_multiplier(const lw_call *call, lw_dtype dtype, int64_t depth);

/* That many channels as the words of kernels/multiply.h. */
LW_INLINE int64_t lw_depth_words(const lw_multiplier *multiplier, int64_t depth)
{
    return depth * lw_dtype_bytes(multiplier->reads) / 4;
}

#endif
