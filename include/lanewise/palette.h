/* Dense 2D convolution of images in which many pixels are alike, such as a bird's-eye map that is mostly empty.
 *
 * An image is a palette of feature rows, and for each pixel the row that it holds. Two outputs whose windows hold the
 * same rows are equal, so they share a row in turn, which is computed once. Empty space thus costs one row, and a few
 * more at the border, whatever biases and norms have made of it.
 *
 * Pairs of sizes are (y, x), and none may be above INT32_MAX. The padding is zeros. An axis of n becomes
 * floor((n + 2 padding - dilation (kernel - 1) - 1) / stride) + 1, which must be at least 1. A batch, with its padding
 * and 3 more pixels on each axis, may have LW_MAX_ROWS pixels. */
#ifndef LANEWISE_PALETTE_H
#define LANEWISE_PALETTE_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives each distinct window an output row, in the order in which they first appear. */
typedef struct lw_palette_map_args {
    uint64_t size;            /* sizeof(lw_palette_map_args) */
    int64_t batch_size;       /* at most LW_MAX_ROWS */
    int64_t spatial_shape[2]; /* of the input; at least 1 */
    int64_t kernel_size[2];   /* at least 1; their product is at most LW_MAX_TAPS */
    int64_t stride[2];        /* 0: 1 */
    int64_t padding[2];       /* on both sides */
    int64_t dilation[2];      /* 0: 1 */
    const int32_t *pixels;    /* [batch_size, *spatial_shape], none negative */
    int32_t *out_pixels;      /* [batch_size, out height, out width] */
    int32_t *firsts;          /* as large: where in out_pixels each row first is. Past num_outputs it is not written */
    int64_t *num_outputs;     /* [1] */
    void *workspace;          /* see lw_palette_map_workspace_size() */
    int64_t workspace_bytes;  /* its size */
} lw_palette_map_args;

LW_API lw_status lw_palette_map(const lw_context *context, const lw_palette_map_args *args);
LW_API lw_status lw_palette_map_workspace_size(const lw_context *context, const lw_palette_map_args *args,
                                               int64_t *bytes);

/* out = relu(convolution * scale + bias + residual), as in lw_sparse_conv(). A row is that of its first pixel.
 * Give `weight`, which is then packed on each call, or `packed_weight`.
 *
 * `winograd` is for a 3x3 kernel in fp32, with a stride and dilation of 1, and up to 2048 channels. Rows that one pixel
 * holds are then computed in tiles of 4x4, with a quarter of the multiplications, and their rounding follows the
 * largest input within 4 pixels. NaN and infinity still reach only the windows that hold them. */
typedef struct lw_palette_conv_args {
    uint64_t size;               /* sizeof(lw_palette_conv_args) */
    int64_t batch_size;          /* these six are as for lw_palette_map() */
    int64_t spatial_shape[2];    /* of the input */
    int64_t kernel_size[2];      /* of the weights */
    int64_t stride[2];           /* 0: 1 */
    int64_t padding[2];          /* on both sides */
    int64_t dilation[2];         /* 0: 1 */
    int64_t num_inputs;          /* rows; at most LW_MAX_ROWS */
    int64_t num_outputs;         /* rows; at most LW_MAX_ROWS */
    int64_t in_channels;         /* at most LW_MAX_CHANNELS */
    int64_t out_channels;        /* at most LW_MAX_CHANNELS */
    const int32_t *pixels;       /* [batch_size, *spatial_shape], below num_inputs */
    const int32_t *out_pixels;   /* [batch_size, out height, out width], which holds each row below num_outputs */
    const void *features;        /* [num_inputs, in_channels] */
    const void *weight;          /* [out_channels, *kernel_size, in_channels] */
    const void *packed_weight;   /* from lw_pack_weight(), for the same shape, `winograd` and kind of context */
    int64_t packed_weight_bytes; /* its size */
    const float *scale;          /* [out_channels]; NULL: 1 */
    const float *bias;           /* [out_channels]; NULL: 0 */
    const void *residual;        /* [num_outputs, out_channels]; NULL: 0 */
    void *out;                   /* [num_outputs, out_channels] */
    void *workspace;             /* see lw_palette_conv_workspace_size() */
    int64_t workspace_bytes;     /* its size */
    int32_t relu;                /* 1 or 0 */
    int32_t winograd;            /* 1 or 0 */
    lw_dtype dtype;              /* LW_INT8, as for lw_sparse_conv(); 0: fp32 */
    lw_dtype out_dtype;          /* for int8 layers; 0: fp32 */
    float residual_scale;        /* for int8 layers; 0: 1 */
    int32_t reserved;            /* must be 0 */
} lw_palette_conv_args;

LW_API lw_status lw_palette_conv(const lw_context *context, const lw_palette_conv_args *args);
LW_API lw_status lw_palette_conv_workspace_size(const lw_context *context, const lw_palette_conv_args *args,
                                                int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
