#include "plain.h"

#include <math.h>
#include <string.h>

#include "bilinear.h"

void plain_ger(const lw_ger_args *args)
{
    const float *x = args->x;
    const float *y = args->y;
    const float *a = args->a;
    float *out = args->out;
    const int64_t cols = args->cols;
    for (int64_t i = 0; i < args->rows; i++) {
        const float scale = (float)args->alpha * x[i];
        for (int64_t j = 0; j < cols; j++)
            out[i * cols + j] = a[i * cols + j] + scale * y[j];
    }
}

/* Three passes over the edges [first, last), whose statistics are in row index[edge], or in row 0 with no index. */
static inline void softmax_edges(const lw_graph_softmax_args *args, int64_t first, int64_t last, const int32_t *index,
                                 int64_t rows, float *scratch)
{
    const int64_t heads = args->heads;
    const float *src = args->src;
    float *out = args->out;
    float *maxima = scratch;
    float *sums = scratch + rows * heads;
    for (int64_t i = 0; i < rows * heads; i++) {
        maxima[i] = -INFINITY;
        sums[i] = 1e-16f;
    }
    for (int64_t edge = first; edge < last; edge++) {
        float *maximum = maxima + (index ? index[edge] * heads : 0);
        for (int64_t h = 0; h < heads; h++)
            maximum[h] = src[edge * heads + h] > maximum[h] ? src[edge * heads + h] : maximum[h];
    }
    for (int64_t edge = first; edge < last; edge++) {
        const int64_t group = index ? index[edge] * heads : 0;
        for (int64_t h = 0; h < heads; h++) {
            out[edge * heads + h] = expf(src[edge * heads + h] - maxima[group + h]);
            sums[group + h] += out[edge * heads + h];
        }
    }
    for (int64_t edge = first; edge < last; edge++) {
        const float *sum = sums + (index ? index[edge] * heads : 0);
        for (int64_t h = 0; h < heads; h++)
            out[edge * heads + h] /= sum[h];
    }
}

void plain_graph_softmax(const lw_graph_softmax_args *args, float *scratch)
{
    const int32_t *ptr = args->ptr;
    if (!ptr) {
        softmax_edges(args, 0, args->num_edges, args->index, args->num_nodes, scratch);
        return;
    }
    for (int64_t node = 0; node < args->num_nodes; node++)
        softmax_edges(args, ptr[node], ptr[node + 1], NULL, 1, scratch);
}

/* Reduces `count` rows, at least one. With a mask, `winners` learns which row holds each maximum. */
static void reduce_voxel(const lw_dynamic_scatter_args *args, const int32_t *rows, int64_t count, float *out,
                         int32_t *winners)
{
    const int64_t channels = args->channels;
    const float *feats = args->feats;
    memcpy(out, feats + rows[0] * channels, channels * sizeof *out);
    for (int64_t c = 0; args->compare_mask && c < channels; c++)
        winners[c] = rows[0];
    for (int64_t i = 1; i < count; i++) {
        const int32_t point = rows[i];
        const float *row = feats + point * channels;
        if (args->reduce != LW_REDUCE_MAX) {
            for (int64_t c = 0; c < channels; c++)
                out[c] += row[c];
            continue;
        }
        /* Arithmetic rather than a branch, which random features would mispredict. */
        for (int64_t c = 0; args->compare_mask && c < channels; c++)
            winners[c] += (row[c] > out[c]) * (point - winners[c]);
        for (int64_t c = 0; c < channels; c++)
            out[c] = row[c] > out[c] ? row[c] : out[c];
    }
    for (int64_t c = 0; args->reduce == LW_REDUCE_MEAN && c < channels; c++)
        out[c] /= (float)count;
}

void plain_dynamic_scatter(const lw_dynamic_scatter_args *args, int32_t *scratch)
{
    const int32_t *prefix_sum = args->prefix_sum;
    const int32_t *argsort = args->argsort;
    const int64_t channels = args->channels;
    const int64_t mask_bytes = (channels + 7) / 8;
    uint8_t *mask = args->compare_mask;
    if (mask)
        memset(mask, 0, args->num_points * mask_bytes);
    for (int64_t voxel = 0; voxel < args->num_voxels; voxel++) {
        float *out = (float *)args->voxel_feats + voxel * channels;
        const int64_t end = voxel + 1 < args->num_voxels ? prefix_sum[voxel + 1] : args->num_points;
        if (end == prefix_sum[voxel]) {
            memset(out, 0, channels * sizeof *out);
            continue;
        }
        reduce_voxel(args, argsort + prefix_sum[voxel], end - prefix_sum[voxel], out, scratch);
        for (int64_t c = 0; mask && c < channels; c++)
            mask[scratch[c] * mask_bytes + c / 8] |= (uint8_t)(1 << c % 8);
    }
}

static void add_sample(const lw_deformable_aggregation_args *args, const float *features, corners sample,
                       const float *weights, float *out)
{
    const int64_t group_channels = args->channels / args->groups;
    const float *rows[4];
    for (int i = 0; i < 4; i++) /* a corner outside the map reads row 0, with weight 0 */
        rows[i] = features + (sample.row[i] < 0 ? 0 : sample.row[i]) * args->channels;
    for (int64_t group = 0; group < args->groups; group++) {
        const float weight = weights[group];
        for (int64_t c = group * group_channels; c < (group + 1) * group_channels; c++)
            out[c] += weight * (sample.weight[0] * rows[0][c] + sample.weight[1] * rows[1][c] +
                                sample.weight[2] * rows[2][c] + sample.weight[3] * rows[3][c]);
    }
}

void plain_deformable_aggregation(const lw_deformable_aggregation_args *args)
{
    const int64_t samples = args->points * args->cameras;
    for (int64_t anchor = 0; anchor < args->batch_size * args->anchors; anchor++) {
        const float *features = (const float *)args->features + anchor / args->anchors * args->pixels * args->channels;
        float *out = (float *)args->out + anchor * args->channels;
        memset(out, 0, args->channels * sizeof *out);
        for (int64_t sample = anchor * samples; sample < (anchor + 1) * samples; sample++) {
            const float *location = (const float *)args->sampling_location + sample * 2;
            if (!in_view(location))
                continue;
            for (int64_t level = 0; level < args->levels; level++)
                add_sample(args, features, find_corners(args, sample % args->cameras * args->levels + level, location),
                           (const float *)args->weights + (sample * args->levels + level) * args->groups, out);
        }
    }
}

void plain_subm_conv_grad_im2col(const lw_subm_conv_grad_im2col_args *args)
{
    const int32_t *outidx_offset = args->outidx_offset;
    const int32_t *valid_indices = args->valid_indices;
    const int32_t taps = (int32_t)args->taps;
    const int64_t row_bytes = args->channels * (int64_t)sizeof(float);
    memset(args->out, 0, args->num_voxels * taps * row_bytes);
    for (int64_t pair = 0; pair < args->num_pairs; pair++)
        memcpy((char *)args->out + ((int64_t)outidx_offset[pair] * taps + valid_indices[pair] % taps) * row_bytes,
               (const char *)args->grad_out + valid_indices[pair] / taps * row_bytes, row_bytes);
}

static void add_scaled(float *restrict sum, const float *restrict row, float factor, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sum[i] += factor * row[i];
}

void plain_sparse_conv(const lw_sparse_conv_args *args, const neighbours *pairs, float *scratch)
{
    /* With the output channel last, the inner loop has independent sums. */
    const int64_t inputs = args->in_channels;
    const int64_t outputs = args->out_channels;
    const int64_t fan_in = pairs->taps * inputs;
    for (int64_t c = 0; c < outputs; c++)
        for (int64_t i = 0; i < fan_in; i++)
            scratch[i * outputs + c] = ((const float *)args->weight)[c * fan_in + i];

    const float *residual = args->residual;
    for (int64_t row = 0, pair = 0; row < args->num_outputs; row++) {
        float *out = memset((float *)args->out + row * outputs, 0, outputs * sizeof *out);
        for (; pair < pairs->num_pairs && pairs->valid_indices[pair] < (row + 1) * pairs->taps; pair++) {
            const float *in = (const float *)args->features + pairs->outidx_offset[pair] * inputs;
            const float *weight = scratch + (pairs->valid_indices[pair] - row * pairs->taps) * inputs * outputs;
            for (int64_t i = 0; i < inputs; i++)
                add_scaled(out, weight + i * outputs, in[i], outputs);
        }
        for (int64_t c = 0; c < outputs; c++) {
            const float value = out[c] * (args->scale ? args->scale[c] : 1) + (args->bias ? args->bias[c] : 0) +
                                (residual ? residual[row * outputs + c] : 0);
            out[c] = args->relu && value < 0 ? 0 : value;
        }
    }
}
