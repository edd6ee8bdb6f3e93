#include "internal.h"

ref_groups ref_group_points(const lw_group_points_args *args)
{
    const int64_t count = args->num_points, ndim = args->ndim;
    ref_site *points = ref_load_sites(args->coors, args->index_type, count, ndim, args->coors_stride);
    for (int32_t i = 0; i < count; i++)
        for (int64_t axis = 0; axis < ndim; axis++)
            if (points[i].at[axis] < 0)
                points[i] = (ref_site){.at = {-1}, .row = i};
    ref_sort_sites(points, count);

    ref_groups groups = {.prefix_sum = ref_exact(count, 1, LW_INT32),
                         .argsort = ref_exact(count, 1, LW_INT32),
                         .voxel_coors = ref_exact(count, ndim, LW_INT32)};
    for (int64_t i = 0; i < count; i++)
        groups.argsort.value[i] = points[i].row;
    for (int64_t begin = 0; begin < count; begin = ref_run_end(points, count, begin)) {
        if (points[begin].at[0] < 0)
            continue;
        for (int64_t axis = 0; axis < ndim; axis++)
            groups.voxel_coors.value[groups.num_voxels * ndim + axis] = (double)points[begin].at[axis];
        groups.prefix_sum.value[groups.num_voxels++] = (double)begin;
    }
    groups.prefix_sum.rows = groups.voxel_coors.rows = groups.num_voxels;
    free(points);
    return groups;
}

static void reduce_channel(const lw_dynamic_scatter_args *args, int64_t voxel, int64_t channel, ref_array *out,
                           ref_array *mask)
{
    const int64_t begin = ref_load_index(args->prefix_sum, args->index_type, voxel);
    const int64_t end =
        voxel + 1 < args->num_voxels ? ref_load_index(args->prefix_sum, args->index_type, voxel + 1) : args->num_points;
    if (begin == end)
        return;
    ref_sum sum = {0};
    double max = 0;
    int64_t winner = -1;
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = ref_load_index(args->argsort, args->index_type, i);
        const double value =
            ref_load(args->feats, args->dtype, row * ref_or(args->feats_stride, args->channels) + channel);
        ref_add(&sum, value);
        if (winner < 0 || ref_beats(value, max)) {
            max = value;
            winner = row;
        }
    }
    if (args->reduce == LW_REDUCE_MAX) {
        ref_set(out, voxel * args->channels + channel, max, 0);
        if (mask)
            mask->value[winner * mask->cols + channel / 8] += 1 << channel % 8;
    } else {
        const double divisor = args->reduce == LW_REDUCE_MEAN ? (double)sum.terms : 1;
        ref_set(out, voxel * args->channels + channel, sum.value / divisor, ref_sum_bound(&sum) / divisor);
    }
}

ref_array ref_dynamic_scatter(const lw_dynamic_scatter_args *args, ref_array *compare_mask)
{
    ref_array out = ref_inexact(args->num_voxels, args->channels, args->dtype);
    if (compare_mask)
        *compare_mask = ref_exact(args->num_points, (args->channels + 7) / 8, REF_UINT8);
    for (int64_t voxel = 0; voxel < args->num_voxels; voxel++)
        for (int64_t channel = 0; channel < args->channels; channel++)
            reduce_channel(args, voxel, channel, &out, compare_mask);
    return out;
}

ref_array ref_dynamic_scatter_backward(const lw_dynamic_scatter_backward_args *args)
{
    const int64_t channels = args->channels, stride = ref_or(args->grad_out_stride, channels);
    ref_array grad = ref_inexact(args->num_points, channels, args->dtype);
    for (int64_t voxel = args->num_voxels - 1, end = args->num_points; voxel >= 0; voxel--) {
        const int64_t begin = ref_load_index(args->prefix_sum, args->index_type, voxel);
        for (int64_t i = begin; i < end; i++) {
            const int64_t row = ref_load_index(args->argsort, args->index_type, i);
            for (int64_t c = 0; c < channels; c++) {
                const double value = ref_load(args->grad_out, args->dtype, voxel * stride + c);
                ref_sum share = {0};
                ref_add(&share, value / (double)(end - begin));
                if (args->reduce == LW_REDUCE_MEAN)
                    ref_set(&grad, row * channels + c, share.value, ref_sum_bound(&share));
                else if (args->reduce == LW_REDUCE_SUM ||
                         args->compare_mask[row * ((channels + 7) / 8) + c / 8] >> c % 8 & 1)
                    ref_set(&grad, row * channels + c, value, 0);
            }
        }
        end = begin;
    }
    return grad;
}

static int64_t *count_rows(const void *index, lw_index_type type, int64_t rows, int64_t targets)
{
    int64_t *counts = ref_alloc(targets, sizeof *counts);
    for (int64_t row = 0; row < rows; row++)
        counts[ref_load_index(index, type, row)]++;
    return counts;
}

ref_array ref_scatter(const lw_scatter_args *args, ref_array *arg)
{
    const int64_t channels = args->channels, count = args->num_targets * channels;
    const double sign = args->reduce == LW_REDUCE_MIN ? -1 : 1;
    ref_sum *sums = ref_alloc(count, sizeof *sums);
    ref_array out = ref_inexact(args->num_targets, channels, args->dtype);
    *arg = ref_exact(args->num_targets, channels, LW_INT32);
    for (int64_t row = 0; row < args->num_rows; row++) {
        for (int64_t c = 0, i = ref_load_index(args->index, args->index_type, row) * channels; c < channels; c++, i++) {
            const double value = ref_load(args->src, args->dtype, row * ref_or(args->src_stride, channels) + c);
            if (!sums[i].terms || ref_beats(sign * value, sign * out.value[i])) {
                out.value[i] = value;
                arg->value[i] = (double)row;
            }
            ref_add(&sums[i], value);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const double divisor = args->reduce == LW_REDUCE_MEAN ? (double)sums[i].terms : 1;
        if (!sums[i].terms)
            arg->value[i] = (double)args->num_rows;
        else if (args->reduce == LW_REDUCE_SUM || args->reduce == LW_REDUCE_MEAN)
            ref_set(&out, i, sums[i].value / divisor, ref_sum_bound(&sums[i]) / divisor);
    }
    free(sums);
    return out;
}

ref_array ref_scatter_backward(const lw_scatter_backward_args *args)
{
    const int64_t channels = args->channels;
    int64_t *counts = count_rows(args->index, args->index_type, args->num_rows, args->num_targets);
    ref_array grad = ref_inexact(args->num_rows, channels, args->dtype);
    for (int64_t row = 0; row < args->num_rows; row++) {
        for (int64_t c = 0, target = ref_load_index(args->index, args->index_type, row); c < channels; c++) {
            const double value =
                ref_load(args->grad_out, args->dtype, target * ref_or(args->grad_out_stride, channels) + c);
            ref_sum share = {0};
            ref_add(&share, value / (double)counts[target]);
            if (args->reduce == LW_REDUCE_MEAN)
                ref_set(&grad, row * channels + c, share.value, ref_sum_bound(&share));
            else if (args->reduce == LW_REDUCE_SUM || args->arg[target * channels + c] == row)
                ref_set(&grad, row * channels + c, value, 0);
        }
    }
    free(counts);
    return grad;
}
