/* The ways to multiply features by weights. */
#ifndef LW_OPS_CONV_MULTIPLIERS_H
#define LW_OPS_CONV_MULTIPLIERS_H

#include "core/call.h"
#include "ops/conv/table.h"

/* How the words of a tap's weights are arranged; kernels/word.h has the details. A packed weight records it and the
 * type of a word's parts, so the values never change. */
typedef enum lw_layout {
    LW_LAYOUT_PANELS,
    LW_LAYOUT_PAIRED, /* two words of each column at a time, for the matrix instructions */
    LW_LAYOUT_OFFSET, /* panels, and then a row that cancels the features' offset */
} lw_layout;

typedef struct lw_multiplier {
    const char *name;
    lw_isa isa;
    lw_features features;   /* that it needs */
    lw_dtype dtype;         /* of the layer */
    lw_dtype part;          /* of a word */
    int32_t depth_multiple; /* of the channels; `stage` pads them to it */
    lw_layout layout;
    lw_to_float_fn *stage; /* turns features into words; NULL: they are read where they lie */
    lw_pack_fn *pack;
    lw_convolve_fn *convolve;
    lw_padded_fn *padded;
    lw_epilogue_fn *epilogue;
} lw_multiplier;

/* The fastest that this call can use on rows of `depth` channels. */
const lw_multiplier *lw_pick_multiplier(const lw_call *call, lw_dtype dtype, int64_t depth);

/* That many channels as words. */
LW_INLINE int64_t lw_depth_words(const lw_multiplier *multiplier, int64_t depth)
{
    return lw_round_up(depth, multiplier->depth_multiple) * lw_dtype_bytes(multiplier->part) / 4;
}

/* The size of one tap's packed weights. */
LW_INLINE int64_t lw_tap_words(const lw_multiplier *multiplier, int64_t depth, int64_t columns)
{
    return (lw_depth_words(multiplier, depth) + (multiplier->layout == LW_LAYOUT_OFFSET)) * multiplier->padded(columns);
}

#endif
