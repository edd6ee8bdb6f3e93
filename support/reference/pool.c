#include "internal.h"

/* For each output and channel, the first input row that holds the maximum; -1 if there is no input. */
static int64_t *find_winners(const lw_conv_map_args *geometry, const double *features, int64_t outputs,
                             int64_t channels)
{
    const ref_pairs pairs = ref_list_pairs(geometry, false);
    int64_t *winners = ref_alloc(outputs * channels, sizeof *winners);
    for (int64_t i = 0; i < outputs * channels; i++)
        winners[i] = -1;
    for (const ref_pair *pair = pairs.at; pair < pairs.at + pairs.count; pair++) {
        for (int64_t c = 0; c < channels; c++) {
            int64_t *winner = &winners[pair->output * channels + c];
            if (*winner < 0 || ref_beats(features[pair->input * channels + c], features[*winner * channels + c]))
                *winner = pair->input;
        }
    }
    free(pairs.at);
    return winners;
}

ref_array ref_sparse_max_pool(const lw_conv_map_args *geometry, const lw_sparse_max_pool_args *args)
{
    const int64_t channels = args->channels;
    double *features = ref_load_rows(args->features, args->dtype, args->num_inputs, channels, args->features_stride);
    int64_t *winners = find_winners(geometry, features, args->num_outputs, channels);
    ref_array out = ref_exact(args->num_outputs, channels, args->dtype);
    for (int64_t i = 0; i < args->num_outputs * channels; i++)
        out.value[i] = features[winners[i] * channels + i % channels];
    free(winners);
    free(features);
    return out;
}

ref_array ref_sparse_max_pool_backward(const lw_conv_map_args *geometry, const lw_sparse_max_pool_backward_args *args)
{
    const int64_t channels = args->channels;
    double *features = ref_load_rows(args->features, args->dtype, args->num_inputs, channels, args->features_stride);
    double *grad_out = ref_load_rows(args->grad_out, args->dtype, args->num_outputs, channels, args->grad_out_stride);
    int64_t *winners = find_winners(geometry, features, args->num_outputs, channels);
    ref_sum *sums = ref_alloc(args->num_inputs * channels, sizeof *sums);
    for (int64_t i = 0; i < args->num_outputs * channels; i++)
        ref_add(&sums[winners[i] * channels + i % channels], grad_out[i]);
    free(winners);
    free(grad_out);
    free(features);
    return ref_from_sums(sums, args->num_inputs, channels, args->dtype);
}
