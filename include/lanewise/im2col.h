/* The gradient of a submanifold convolution, laid out for one matrix product. `out` is zero except
 *     out[outidx_offset[m], valid_indices[m] % taps, :] = grad_out[valid_indices[m] / taps, :].
 * If two entries name one place, the later wins. */
#ifndef LANEWISE_IM2COL_H
#define LANEWISE_IM2COL_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lw_subm_conv_grad_im2col_args {
    uint64_t size;             /* sizeof(lw_subm_conv_grad_im2col_args) */
    int64_t num_voxels;        /* at most LW_MAX_ROWS */
    int64_t num_pairs;         /* at most LW_MAX_ROWS */
    int64_t taps;              /* the kernel's volume; at most LW_MAX_TAPS */
    int64_t channels;          /* at most LW_MAX_CHANNELS */
    const void *outidx_offset; /* [num_pairs] the input row of each pair */
    const void *valid_indices; /* [num_pairs] output row * taps + tap */
    const void *grad_out;      /* [num_voxels, channels] */
    void *out;                 /* [num_voxels, taps, channels] */
    void *workspace;           /* lw_subm_conv_grad_im2col_workspace_size() asks for none */
    int64_t workspace_bytes;   /* its size */
    int64_t grad_out_stride;   /* 0: channels */
    lw_dtype dtype;            /* of grad_out and out; 0: fp32 */
    lw_index_type index_type;  /* of outidx_offset and valid_indices; 0: int32 */
} lw_subm_conv_grad_im2col_args;

LW_API lw_status lw_subm_conv_grad_im2col(const lw_context *context, const lw_subm_conv_grad_im2col_args *args);
LW_API lw_status lw_subm_conv_grad_im2col_workspace_size(const lw_context *context,
                                                         const lw_subm_conv_grad_im2col_args *args, int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
