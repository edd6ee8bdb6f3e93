#include "internal.h"

/* The inputs of either operator, and the sums that its samples add to. */
typedef struct sampling {
    const void *features, *shapes, *starts, *locations, *weights, *grad_out;
    lw_dtype dtype, location_dtype, weights_dtype;
    lw_index_type index_type;
    int64_t batch_size, pixels, channels, features_stride, rows, num_locations, num_weights;
    ref_sum *out, *grad_features, *grad_locations, *grad_weights;
} sampling;

typedef struct sample {
    int64_t location, map, batch, row;
    int64_t first_channel, first_weight, groups, group_channels;
} sample;

static sampling with_sums(sampling s)
{
    const int64_t backward = s.grad_out != NULL;
    s.out = ref_alloc(s.rows * s.channels, sizeof(ref_sum));
    s.grad_features = ref_alloc(backward * s.batch_size * s.pixels * s.channels, sizeof(ref_sum));
    s.grad_locations = ref_alloc(backward * s.num_locations * 2, sizeof(ref_sum));
    s.grad_weights = ref_alloc(backward * s.num_weights, sizeof(ref_sum));
    return s;
}

/* `share` is the pixel's part in the sample, and `slopes` are that part's derivatives by the location. */
static void add_corner(const sampling *s, sample at, int64_t pixel, double share, const double slopes[2])
{
    for (int64_t i = 0; i < at.groups * at.group_channels; i++) {
        const int64_t c = at.first_channel + i, w = at.first_weight + i / at.group_channels;
        const double weight = ref_load(s->weights, s->weights_dtype, w);
        const double feature = ref_load(s->features, s->dtype, pixel * ref_or(s->features_stride, s->channels) + c);
        ref_add(&s->out[at.row * s->channels + c], weight * share * feature);
        if (!s->grad_out)
            continue;
        const double grad = ref_load(s->grad_out, s->dtype, at.row * s->channels + c);
        ref_add(&s->grad_features[pixel * s->channels + c], grad * weight * share);
        ref_add(&s->grad_weights[w], grad * share * feature);
        for (int axis = 0; axis < 2; axis++)
            ref_add(&s->grad_locations[2 * at.location + axis], grad * weight * slopes[axis] * feature);
    }
}

static float coordinate(const sampling *s, int64_t location, int axis)
{
    return (float)ref_load(s->locations, s->location_dtype, 2 * location + axis);
}

static void add_sample(const sampling *s, sample at)
{
    const double height = (double)ref_load_index(s->shapes, s->index_type, 2 * at.map);
    const double width = (double)ref_load_index(s->shapes, s->index_type, 2 * at.map + 1);
    const int64_t start = at.batch * s->pixels + ref_load_index(s->starts, s->index_type, at.map);

    /* The position is fp32 by definition; all that follows is double. */
    const double x = coordinate(s, at.location, 0) * (float)width - 0.5F;
    const double y = coordinate(s, at.location, 1) * (float)height - 0.5F;
    for (int down = 0; down < 2; down++) {
        for (int right = 0; right < 2; right++) {
            const double row = floor(y) + down, col = floor(x) + right;
            const double of_row = 1 - fabs(y - row), of_col = 1 - fabs(x - col);
            if (row >= 0 && row < height && col >= 0 && col < width)
                add_corner(s, at, start + (int64_t)(row * width + col), of_row * of_col,
                           (double[]){of_row * (right ? width : -width), of_col * (down ? height : -height)});
        }
    }
}

static sampling aggregate(const lw_deformable_aggregation_args *a, const void *grad_out)
{
    const int64_t rows = a->batch_size * a->anchors, views = a->points * a->cameras;
    const sampling s = with_sums((sampling){a->features, a->spatial_shape, a->scale_start_index, a->sampling_location,
                                            a->weights, grad_out, a->dtype, a->location_dtype, a->weights_dtype,
                                            a->index_type, a->batch_size, a->pixels, a->channels, a->features_stride,
                                            rows, rows * views, .num_weights = rows * views * a->levels * a->groups});
    for (int64_t i = 0; i < s.num_locations * a->levels; i++) {
        const int64_t view = i / a->levels;
        const float x = coordinate(&s, view, 0), y = coordinate(&s, view, 1);
        if (x > 0 && x < 1 && y > 0 && y < 1)
            add_sample(&s, (sample){view, i % (a->cameras * a->levels), view / views / a->anchors, view / views, 0,
                                    i * a->groups, a->groups, a->channels / ref_or(a->groups, 1)});
    }
    return s;
}

static sampling attend(const lw_deformable_attention_args *a, const void *grad_out)
{
    const int64_t rows = a->batch_size * a->queries, per_head = a->levels * a->points;
    const int64_t samples = rows * a->heads * per_head;
    const sampling s = with_sums((sampling){a->value, a->spatial_shapes, a->level_start_index, a->sampling_locations,
                                            a->attention_weights, grad_out, a->dtype, a->location_dtype,
                                            a->weights_dtype, a->index_type, a->batch_size, a->pixels,
                                            a->heads * a->channels, 0, rows, samples, .num_weights = samples});
    for (int64_t i = 0; i < samples; i++) {
        const int64_t row = i / per_head / a->heads, head = i / per_head % a->heads;
        add_sample(
            &s, (sample){i, i / a->points % a->levels, row / a->queries, row, head * a->channels, i, 1, a->channels});
    }
    return s;
}

static ref_array result(sampling s)
{
    free(s.grad_features);
    free(s.grad_locations);
    free(s.grad_weights);
    return ref_from_sums(s.out, s.rows, s.channels, s.dtype);
}

static ref_sampling_gradients gradients(sampling s, int64_t location_weights)
{
    free(s.out);
    return (ref_sampling_gradients){ref_from_sums(s.grad_features, s.batch_size * s.pixels, s.channels, s.dtype),
                                    ref_from_sums(s.grad_locations, s.num_locations, 2, s.location_dtype),
                                    ref_from_sums(s.grad_weights, s.num_locations, location_weights, s.weights_dtype)};
}

ref_array ref_deformable_aggregation(const lw_deformable_aggregation_args *args)
{
    return result(aggregate(args, NULL));
}

ref_array ref_deformable_attention(const lw_deformable_attention_args *args)
{
    return result(attend(args, NULL));
}

/* An empty `grad_out` may be NULL. */
static const void *given(const void *grad_out)
{
    return grad_out ? grad_out : "";
}

ref_sampling_gradients ref_deformable_aggregation_backward(const lw_deformable_aggregation_backward_args *args)
{
    lw_deformable_aggregation_args forward = {.features = args->features,
                                              .spatial_shape = args->spatial_shape,
                                              .scale_start_index = args->scale_start_index,
                                              .sampling_location = args->sampling_location,
                                              .weights = args->weights,
                                              .features_stride = args->features_stride,
                                              .dtype = args->dtype,
                                              .location_dtype = args->location_dtype,
                                              .weights_dtype = args->weights_dtype,
                                              .index_type = args->index_type};
    memcpy(&forward, args, offsetof(lw_deformable_aggregation_args, features)); /* both begin with the sizes */
    return gradients(aggregate(&forward, given(args->grad_out)), args->levels * args->groups);
}

ref_sampling_gradients ref_deformable_attention_backward(const lw_deformable_attention_backward_args *args)
{
    lw_deformable_attention_args forward;
    memcpy(&forward, args, sizeof forward);
    return gradients(attend(&forward, given(args->grad_out)), 1);
}
