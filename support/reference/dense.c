#include "internal.h"

int64_t ref_grid_sites(int64_t ndim, const int64_t *shape)
{
    int64_t sites = 1;
    for (int64_t axis = 0; axis < ndim; axis++)
        sites *= shape[axis];
    return sites;
}

int64_t ref_flat_site(const ref_site *site, int64_t ndim, const int64_t *shape)
{
    int64_t flat = site->at[0];
    for (int64_t axis = 0; axis < ndim; axis++)
        flat = flat * shape[axis] + site->at[1 + axis];
    return flat;
}

/* Where each element of the rows lies in the dense array; -1 for a row that repeats an earlier one. */
static int64_t *find_places(const lw_to_dense_args *args)
{
    const int64_t count = args->num_voxels, channels = args->channels;
    const int64_t volume = ref_grid_sites(args->ndim, args->spatial_shape);
    ref_site *sites = ref_load_sites(args->indices, args->index_type, count, 1 + args->ndim, args->indices_stride);
    ref_sort_sites(sites, count);
    int64_t *places = ref_alloc(count * channels, sizeof *places);
    for (int64_t i = 0; i < count; i++) {
        const bool repeated = i > 0 && ref_compare_places(&sites[i - 1], &sites[i]) == 0;
        const int64_t flat = ref_flat_site(&sites[i], args->ndim, args->spatial_shape);
        for (int64_t c = 0; c < channels; c++) {
            const int64_t place =
                args->channels_last ? flat * channels + c : (sites[i].at[0] * channels + c) * volume + flat % volume;
            places[sites[i].row * channels + c] = repeated ? -1 : place;
        }
    }
    free(sites);
    return places;
}

ref_array ref_to_dense(const lw_to_dense_args *args)
{
    const int64_t channels = args->channels;
    double *features = ref_load_rows(args->features, args->dtype, args->num_voxels, channels, args->features_stride);
    int64_t *places = find_places(args);
    ref_array out =
        ref_exact(args->batch_size, channels * ref_grid_sites(args->ndim, args->spatial_shape), args->dtype);
    for (int64_t i = 0; i < args->num_voxels * channels; i++)
        if (places[i] >= 0)
            out.value[places[i]] = features[i];
    free(places);
    free(features);
    return out;
}

ref_array ref_to_dense_backward(const lw_to_dense_backward_args *args)
{
    lw_to_dense_args forward = {.num_voxels = args->num_voxels,
                                .channels = args->channels,
                                .ndim = args->ndim,
                                .indices = args->indices,
                                .indices_stride = args->indices_stride,
                                .index_type = args->index_type,
                                .channels_last = args->channels_last};
    memcpy(forward.spatial_shape, args->spatial_shape, sizeof forward.spatial_shape);
    int64_t *places = find_places(&forward);
    ref_array grad = ref_exact(args->num_voxels, args->channels, args->dtype);
    for (int64_t i = 0; i < args->num_voxels * args->channels; i++)
        if (places[i] >= 0)
            grad.value[i] = ref_load(args->grad_out, args->dtype, places[i]);
    free(places);
    return grad;
}
