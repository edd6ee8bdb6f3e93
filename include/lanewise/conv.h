/* Sparse convolution over a kernel map. It equals dense cross-correlation read at the active sites; a missing neighbour
 * adds nothing, so a NaN weight on an unused tap does not show.
 *
 * Weights are [out_channels, k0, k1, ..., in_channels]. An inverse layer runs the same pairs at the same taps with the
 * roles swapped: it takes the map's output rows and restores its input rows.
 *
 * A workspace's size may be asked for with a NULL map. It then serves any map of that kernel and at most those rows. */
#ifndef LANEWISE_CONV_H
#define LANEWISE_CONV_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Packed weights are laid out for one ISA and its features, in a buffer that the caller owns and may copy. Its header
 * is checked on each use and its body is trusted. It is not a storage format: another version of the library may refuse
 * it. */
typedef struct lw_pack_weight_args {
    uint64_t size;                    /* sizeof(lw_pack_weight_args) */
    int64_t in_channels;              /* at most LW_MAX_CHANNELS */
    int64_t out_channels;             /* at most LW_MAX_CHANNELS */
    int64_t kernel_size[LW_MAX_DIMS]; /* 0 past the last axis */
    const void *weight;               /* [out_channels, taps, in_channels] */
    void *packed_weight;              /* the result; aligned to 8 bytes, and fastest when aligned to 64 */
    int64_t packed_weight_bytes;      /* its size; see lw_pack_weight_size() */
    lw_dtype dtype;                   /* of weight, and of the convolutions that will use it; 0: fp32 */
    int32_t reserved;                 /* must be 0 */
    int64_t winograd;                 /* 1 or 0, as in lw_palette_conv_args; 1 takes five times the bytes */
} lw_pack_weight_args;

/* Packs weights for the context's ISA. Needs no workspace. */
LW_API lw_status lw_pack_weight(const lw_context *context, const lw_pack_weight_args *args);
LW_API lw_status lw_pack_weight_size(const lw_context *context, const lw_pack_weight_args *args, int64_t *bytes);

/* out = relu(convolution * scale + bias + residual), where each of the four is optional. ReLU keeps NaN.
 * Give `weight`, which is then packed on each call, or `packed_weight`.
 *
 * With int8 features and weights, sums are exact: a layer in which one could have more than 131,071 products is
 * refused. `scale` must be finite. The residual is multiplied by residual_scale, and each step is rounded to fp32, so
 * the bits are the same on every ISA. An int8 output is rounded to nearest even and saturates, and NaN becomes 0. */
typedef struct lw_sparse_conv_args {
    uint64_t size;                    /* sizeof(lw_sparse_conv_args) */
    int64_t num_inputs;               /* must be the map's; for an inverse layer, its num_outputs */
    int64_t num_outputs;              /* must be the map's; for an inverse layer, its num_inputs */
    int64_t in_channels;              /* at most LW_MAX_CHANNELS */
    int64_t out_channels;             /* at most LW_MAX_CHANNELS */
    int64_t kernel_size[LW_MAX_DIMS]; /* of the weights; must be the map's, with 0 past the last axis */
    const void *map;                  /* from lw_conv_map() */
    int64_t map_bytes;                /* its size */
    const void *features;             /* [num_inputs, in_channels] */
    const void *weight;               /* [out_channels, taps, in_channels] */
    const void *packed_weight;        /* from lw_pack_weight(), for the same shape, dtype and kind of context */
    int64_t packed_weight_bytes;      /* its size */
    void *out;                        /* [num_outputs, out_channels]; may be `residual`, with the same stride */
    void *workspace;                  /* see lw_sparse_conv_workspace_size() */
    int64_t workspace_bytes;          /* its size */
    const float *scale;               /* [out_channels], fp32 whatever the dtype; NULL: 1 */
    const float *bias;                /* [out_channels], fp32 whatever the dtype; NULL: 0 */
    const void *residual;             /* [num_outputs, out_channels]; NULL: 0 */
    int64_t features_stride;          /* 0: in_channels */
    int64_t residual_stride;          /* 0: out_channels */
    int64_t out_stride;               /* 0: out_channels */
    lw_dtype dtype;                   /* of features, weight, residual and out; 0: fp32 */
    int32_t relu;                     /* 1 or 0 */
    int32_t inverse;                  /* 1 or 0 */
    int32_t reserved;                 /* must be 0 */
    lw_dtype out_dtype;               /* for int8 layers, of residual and out: LW_INT8, or 0 for fp32. Otherwise 0 */
    float residual_scale;             /* for int8 layers; 0: 1 */
} lw_sparse_conv_args;

LW_API lw_status lw_sparse_conv(const lw_context *context, const lw_sparse_conv_args *args);
LW_API lw_status lw_sparse_conv_workspace_size(const lw_context *context, const lw_sparse_conv_args *args,
                                               int64_t *bytes);

/* How such a layer multiplies: the name of a feature, or "int16" or "fp32" if it widens to those. NULL if no
 * convolution takes `dtype`. */
LW_API const char *lw_conv_multiplier(const lw_context *context, lw_dtype dtype, int64_t in_channels);

/* The gradients of convolution + bias. Sizes and `inverse` are those of the forward call. */
typedef struct lw_sparse_conv_backward_args {
    uint64_t size;                    /* sizeof(lw_sparse_conv_backward_args) */
    int64_t num_inputs;               /* must be the map's; for an inverse layer, its num_outputs */
    int64_t num_outputs;              /* must be the map's; for an inverse layer, its num_inputs */
    int64_t in_channels;              /* at most LW_MAX_CHANNELS */
    int64_t out_channels;             /* at most LW_MAX_CHANNELS */
    int64_t kernel_size[LW_MAX_DIMS]; /* of the weights; must be the map's, with 0 past the last axis */
    const void *map;                  /* from lw_conv_map() */
    int64_t map_bytes;                /* its size */
    const void *grad_out;             /* [num_outputs, out_channels] */
    const void *features;             /* [num_inputs, in_channels]; needed only for grad_weight */
    const void *weight;               /* [out_channels, taps, in_channels]; needed only for grad_features */
    void *grad_features;              /* [num_inputs, in_channels]; NULL: not wanted */
    void *grad_weight;                /* [out_channels, taps, in_channels]; NULL: not wanted */
    float *grad_bias;                 /* [out_channels], fp32 whatever the dtype; NULL: not wanted */
    void *workspace;                  /* see lw_sparse_conv_backward_workspace_size() */
    int64_t workspace_bytes;          /* its size */
    int64_t grad_out_stride;          /* 0: out_channels */
    int64_t features_stride;          /* 0: in_channels */
    int64_t grad_features_stride;     /* 0: in_channels */
    lw_dtype dtype;                   /* of every array but grad_bias; 0: fp32 */
    int32_t inverse;                  /* 1 or 0 */
} lw_sparse_conv_backward_args;

LW_API lw_status lw_sparse_conv_backward(const lw_context *context, const lw_sparse_conv_backward_args *args);
LW_API lw_status lw_sparse_conv_backward_workspace_size(const lw_context *context,
                                                        const lw_sparse_conv_backward_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
