#include "internal.h"

/* One of the four pixels of a bilinear sample. */
typedef struct corner {
    int64_t pixel;            /* the row of features, counted across the batch */
    double share, by_x, by_y; /* its part in the sample, and that part's derivatives by the location */
} corner;

/* The corners of one (point, camera) at one level that lie on the map. Returns how many. */
static int find_corners(const lw_deformable_aggregation_args *args, int64_t sample, int64_t level, corner corners[4])
{
    const float x = (float)ref_load(args->sampling_location, args->location_dtype, 2 * sample);
    const float y = (float)ref_load(args->sampling_location, args->location_dtype, 2 * sample + 1);
    if (!(x > 0 && x < 1 && y > 0 && y < 1))
        return 0;
    const int64_t batch = sample / (args->anchors * args->points * args->cameras);
    const int64_t map = sample % args->cameras * args->levels + level;
    const int64_t height = ref_load_index(args->spatial_shape, args->index_type, 2 * map);
    const int64_t width = ref_load_index(args->spatial_shape, args->index_type, 2 * map + 1);
    const int64_t start = batch * args->pixels + ref_load_index(args->scale_start_index, args->index_type, map);

    /* The position is fp32 by definition; all that follows is double. */
    const double at_col = x * (float)width - 0.5F, at_row = y * (float)height - 0.5F;
    int count = 0;
    for (int i = 0; i < 4; i++) {
        const int64_t row = (int64_t)floor(at_row) + i / 2, col = (int64_t)floor(at_col) + i % 2;
        if (row < 0 || row >= height || col < 0 || col >= width)
            continue;
        const double of_row = 1 - fabs(at_row - (double)row), of_col = 1 - fabs(at_col - (double)col);
        corners[count++] = (corner){.pixel = start + row * width + col,
                                    .share = of_row * of_col,
                                    .by_x = of_row * (double)(i % 2 ? width : -width),
                                    .by_y = of_col * (double)(i / 2 ? height : -height)};
    }
    return count;
}

/* One product of the forward sum: out[output] += weights[weight_at] * corner->share * features[corner->pixel, channel].
 */
typedef struct term {
    const corner *corner;
    int64_t sample, channel, output, weight_at;
    double weight, feature;
} term;

static void for_each_term(const lw_deformable_aggregation_args *args, void (*visit)(const term *t, void *data),
                          void *data)
{
    const int64_t per_anchor = args->points * args->cameras, stride = ref_or(args->features_stride, args->channels);
    for (int64_t i = 0; i < args->batch_size * args->anchors * per_anchor * args->levels; i++) {
        corner corners[4];
        term t = {.sample = i / args->levels};
        const int count = find_corners(args, t.sample, i % args->levels, corners);
        for (t.corner = corners; t.corner < corners + count; t.corner++) {
            for (t.channel = 0; t.channel < args->channels; t.channel++) {
                t.output = t.sample / per_anchor * args->channels + t.channel;
                t.weight_at = i * args->groups + t.channel * args->groups / args->channels;
                t.weight = ref_load(args->weights, args->weights_dtype, t.weight_at);
                t.feature = ref_load(args->features, args->dtype, t.corner->pixel * stride + t.channel);
                visit(&t, data);
            }
        }
    }
}

static void add_to_output(const term *t, void *sums)
{
    ref_add((ref_sum *)sums + t->output, t->weight * t->corner->share * t->feature);
}

ref_array ref_deformable_aggregation(const lw_deformable_aggregation_args *args)
{
    ref_sum *sums = ref_alloc(args->batch_size * args->anchors * args->channels, sizeof *sums);
    for_each_term(args, add_to_output, sums);
    return ref_from_sums(sums, args->batch_size * args->anchors, args->channels, args->dtype);
}

typedef struct gradient_sums {
    const lw_deformable_aggregation_backward_args *args;
    ref_sum *features, *location, *weights;
} gradient_sums;

static void add_to_gradients(const term *t, void *data)
{
    const gradient_sums *sums = data;
    const double grad = ref_load(sums->args->grad_out, sums->args->dtype, t->output);
    ref_add(&sums->features[t->corner->pixel * sums->args->channels + t->channel], grad * t->weight * t->corner->share);
    ref_add(&sums->location[2 * t->sample], grad * t->weight * t->corner->by_x * t->feature);
    ref_add(&sums->location[2 * t->sample + 1], grad * t->weight * t->corner->by_y * t->feature);
    ref_add(&sums->weights[t->weight_at], grad * t->corner->share * t->feature);
}

ref_aggregation_gradients ref_deformable_aggregation_backward(const lw_deformable_aggregation_backward_args *args)
{
    const lw_deformable_aggregation_args forward = {.batch_size = args->batch_size,
                                                    .pixels = args->pixels,
                                                    .channels = args->channels,
                                                    .anchors = args->anchors,
                                                    .points = args->points,
                                                    .cameras = args->cameras,
                                                    .levels = args->levels,
                                                    .groups = args->groups,
                                                    .features = args->features,
                                                    .spatial_shape = args->spatial_shape,
                                                    .scale_start_index = args->scale_start_index,
                                                    .sampling_location = args->sampling_location,
                                                    .weights = args->weights,
                                                    .features_stride = args->features_stride,
                                                    .dtype = args->dtype,
                                                    .location_dtype = args->location_dtype,
                                                    .weights_dtype = args->weights_dtype,
                                                    .index_type = args->index_type};
    const int64_t pixels = args->batch_size * args->pixels, weights = args->levels * args->groups;
    const int64_t samples = args->batch_size * args->anchors * args->points * args->cameras;
    gradient_sums sums = {args, ref_alloc(pixels * args->channels, sizeof(ref_sum)),
                          ref_alloc(samples * 2, sizeof(ref_sum)), ref_alloc(samples * weights, sizeof(ref_sum))};
    for_each_term(&forward, add_to_gradients, &sums);
    return (ref_aggregation_gradients){ref_from_sums(sums.features, pixels, args->channels, args->dtype),
                                       ref_from_sums(sums.location, samples, 2, args->location_dtype),
                                       ref_from_sums(sums.weights, samples, weights, args->weights_dtype)};
}
