#include "internal.h"

/* Adds one (point, camera) at one level to each channel's sum. */
static void add_sample(const lw_deformable_aggregation_args *args, int64_t batch, int64_t sample, int64_t level,
                       ref_sum *sums)
{
    const float x = (float)ref_load(args->sampling_location, args->location_dtype, 2 * sample);
    const float y = (float)ref_load(args->sampling_location, args->location_dtype, 2 * sample + 1);
    if (!(x > 0 && x < 1 && y > 0 && y < 1))
        return;
    const int64_t map = sample % args->cameras * args->levels + level;
    const int64_t height = ref_load_index(args->spatial_shape, args->index_type, 2 * map);
    const int64_t width = ref_load_index(args->spatial_shape, args->index_type, 2 * map + 1);
    const int64_t start = batch * args->pixels + ref_load_index(args->scale_start_index, args->index_type, map);
    const int64_t stride = ref_or(args->features_stride, args->channels);
    const int64_t group_channels = args->channels / ref_or(args->groups, 1);

    /* The position is fp32 by definition; all that follows is double. */
    const double at_col = x * (float)width - 0.5F, at_row = y * (float)height - 0.5F;
    for (int corner = 0; corner < 4; corner++) {
        const int64_t row = (int64_t)floor(at_row) + corner / 2, col = (int64_t)floor(at_col) + corner % 2;
        if (row < 0 || row >= height || col < 0 || col >= width)
            continue;
        const double share = (1 - fabs(at_row - (double)row)) * (1 - fabs(at_col - (double)col));
        const int64_t pixel = (start + row * width + col) * stride;
        for (int64_t group = 0; group < args->groups; group++) {
            const double weight =
                ref_load(args->weights, args->weights_dtype, (sample * args->levels + level) * args->groups + group);
            for (int64_t c = group * group_channels; c < (group + 1) * group_channels; c++)
                ref_add(&sums[c], weight * share * ref_load(args->features, args->dtype, pixel + c));
        }
    }
}

ref_array ref_deformable_aggregation(const lw_deformable_aggregation_args *args)
{
    const int64_t samples = args->points * args->cameras;
    ref_array out = ref_inexact(args->batch_size * args->anchors, args->channels, args->dtype);
    for (int64_t anchor = 0; anchor < out.rows; anchor++) {
        ref_sum *sums = ref_alloc(args->channels, sizeof *sums);
        for (int64_t sample = anchor * samples; sample < (anchor + 1) * samples; sample++)
            for (int64_t level = 0; level < args->levels; level++)
                add_sample(args, anchor / args->anchors, sample, level, sums);
        for (int64_t c = 0; c < args->channels; c++)
            ref_set(&out, anchor * args->channels + c, sums[c].value, ref_sum_bound(&sums[c]));
        free(sums);
    }
    return out;
}
