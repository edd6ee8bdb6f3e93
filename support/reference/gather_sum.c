#include "internal.h"

/* Each edge's target. */
static int64_t *list_targets(const void *target, const void *ptr, lw_index_type type, int64_t edges)
{
    int64_t *targets = ref_alloc(edges, sizeof *targets);
    for (int64_t e = 0, t = 0; e < edges; e++) {
        while (ptr && ref_load_index(ptr, type, t + 1) <= e)
            t++;
        targets[e] = ptr ? t : ref_load_index(target, type, e);
    }
    return targets;
}

ref_array ref_gather_sum(const lw_gather_sum_args *args)
{
    const int64_t channels = args->channels, heads = ref_or(args->heads, 1);
    int64_t *targets = list_targets(args->target, args->ptr, args->index_type, args->num_edges);
    ref_sum *sums = ref_alloc(args->num_targets * channels, sizeof *sums);
    for (int64_t e = 0; e < args->num_edges; e++) {
        const int64_t row = ref_load_index(args->source, args->index_type, e) * ref_or(args->features_stride, channels);
        for (int64_t c = 0; c < channels; c++) {
            const double weight =
                args->weights ? ref_load(args->weights, args->dtype, e * heads + c / (channels / heads)) : 1;
            ref_add(&sums[targets[e] * channels + c], weight * ref_load(args->features, args->dtype, row + c));
        }
    }
    free(targets);
    return ref_from_sums(sums, args->num_targets, channels, args->dtype);
}

ref_array ref_gather_sum_backward(const lw_gather_sum_backward_args *args, ref_array *grad_weights)
{
    const int64_t channels = args->channels, heads = ref_or(args->heads, 1);
    int64_t *targets = list_targets(args->target, args->ptr, args->index_type, args->num_edges);
    ref_sum *sums = ref_alloc(args->num_sources * channels, sizeof *sums);
    ref_sum *dots = ref_alloc(args->num_edges * heads, sizeof *dots);
    for (int64_t e = 0; e < args->num_edges; e++) {
        const int64_t source = ref_load_index(args->source, args->index_type, e);
        for (int64_t c = 0; c < channels; c++) {
            const int64_t w = e * heads + c / (channels / heads);
            const double grad =
                ref_load(args->grad_out, args->dtype, targets[e] * ref_or(args->grad_out_stride, channels) + c);
            ref_add(&sums[source * channels + c], grad * (args->weights ? ref_load(args->weights, args->dtype, w) : 1));
            if (args->grad_weights)
                ref_add(&dots[w], grad * ref_load(args->features, args->dtype,
                                                  source * ref_or(args->features_stride, channels) + c));
        }
    }
    free(targets);
    *grad_weights = ref_from_sums(dots, args->num_edges, heads, args->dtype);
    return ref_from_sums(sums, args->num_sources, channels, args->dtype);
}
