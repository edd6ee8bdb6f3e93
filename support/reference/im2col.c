#include "internal.h"

ref_array ref_subm_conv_grad_im2col(const lw_subm_conv_grad_im2col_args *args)
{
    const int64_t taps = args->taps, channels = args->channels, stride = ref_or(args->grad_out_stride, channels);
    ref_array out = ref_exact(args->num_voxels * taps, channels, args->dtype);
    for (int64_t pair = 0; pair < args->num_pairs; pair++) {
        const int64_t input = ref_load_index(args->outidx_offset, args->index_type, pair);
        const int64_t flat = ref_load_index(args->valid_indices, args->index_type, pair);
        for (int64_t c = 0; c < channels; c++)
            out.value[(input * taps + flat % taps) * channels + c] =
                ref_load(args->grad_out, args->dtype, flat / taps * stride + c);
    }
    return out;
}
