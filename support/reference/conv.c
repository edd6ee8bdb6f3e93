/* The convolution and its gradients, pair by pair. */
#include "internal.h"

/* Adds to `to` [., cols] the row of `from` [., depth] at each pair's input, times the tap's matrix. `weight` holds a
 * matrix's element (col, k) at col * col_step + tap * tap_step + k * k_step. */
static void add_products(const ref_pairs *pairs, const double *from, int64_t depth, const double *weight,
                         int64_t col_step, int64_t tap_step, int64_t k_step, ref_sum *to, int64_t cols)
{
    for (const ref_pair *pair = pairs->at; pair < pairs->at + pairs->count; pair++) {
        for (int64_t col = 0; col < cols; col++) {
            const double *column = weight + col * col_step + pair->tap * tap_step;
            ref_sum sum = to[pair->output * cols + col];
            for (int64_t k = 0; k < depth; k++)
                ref_add(&sum, from[pair->input * depth + k] * column[k * k_step]);
            to[pair->output * cols + col] = sum;
        }
    }
}

/* A double holds the sum of integers exactly, and each step is one operation in fp32. */
static double finish_int8(const lw_sparse_conv_args *args, int64_t residual_at, int64_t col, double sum)
{
    float value = (float)sum;
    value = args->scale ? value * args->scale[col] : value;
    value = args->bias ? value + args->bias[col] : value;
    if (args->residual) {
        const float term = (float)ref_load(args->residual, args->out_dtype, residual_at) *
                           (args->residual_scale != 0 ? args->residual_scale : 1);
        value += term;
    }
    value = args->relu && value < 0 ? 0 : value;
    return args->out_dtype != LW_INT8 ? value : isnan(value) ? 0 : fmin(fmax(rintf(value), INT8_MIN), INT8_MAX);
}

void ref_finish_conv(const lw_sparse_conv_args *args, int64_t row, int64_t col, ref_sum sum, ref_array *out)
{
    const int64_t residual_at = row * ref_or(args->residual_stride, out->cols) + col;
    if (args->dtype == LW_INT8) {
        ref_set(out, row * out->cols + col, finish_int8(args, residual_at, col, sum.value), 0);
        return;
    }
    if (args->scale) {
        sum.value *= args->scale[col];
        sum.magnitude *= fabsf(args->scale[col]);
    }
    if (args->bias)
        ref_add(&sum, args->bias[col]);
    if (args->residual)
        ref_add(&sum, ref_load(args->residual, args->dtype, residual_at));
    const double bound = isfinite(sum.value) ? ref_sum_bound(&sum) : 0;
    ref_set(out, row * out->cols + col, args->relu && sum.value < 0 ? 0 : sum.value, bound);
}

ref_array ref_sparse_conv(const lw_conv_map_args *geometry, const lw_sparse_conv_args *args)
{
    const int64_t depth = args->in_channels, cols = args->out_channels;
    const ref_pairs pairs = ref_list_pairs(geometry, args->inverse);
    double *features = ref_load_rows(args->features, args->dtype, args->num_inputs, depth, args->features_stride);
    double *weight = ref_load_rows(args->weight, args->dtype, cols * pairs.taps, depth, 0);
    ref_sum *sums = ref_alloc(args->num_outputs * cols, sizeof *sums);
    add_products(&pairs, features, depth, weight, pairs.taps * depth, depth, 1, sums, cols);

    ref_array out = ref_inexact(args->num_outputs, cols, ref_out_dtype(args->dtype, args->out_dtype));
    for (int64_t row = 0; row < out.rows; row++)
        for (int64_t col = 0; col < cols; col++)
            ref_finish_conv(args, row, col, sums[row * cols + col], &out);
    free(sums);
    free(weight);
    free(features);
    free(pairs.at);
    return out;
}

static ref_array features_gradient(const lw_conv_map_args *geometry, const lw_sparse_conv_backward_args *args,
                                   const double *grad_out)
{
    const int64_t depth = args->out_channels, cols = args->in_channels;
    const ref_pairs pairs = ref_list_pairs(geometry, !args->inverse);
    double *weight = ref_load_rows(args->weight, args->dtype, depth * pairs.taps, cols, 0);
    ref_sum *sums = ref_alloc(args->num_inputs * cols, sizeof *sums);
    add_products(&pairs, grad_out, depth, weight, 1, cols, pairs.taps * cols, sums, cols);
    free(weight);
    free(pairs.at);
    return ref_from_sums(sums, args->num_inputs, cols, args->dtype);
}

static ref_array weight_gradient(const lw_conv_map_args *geometry, const lw_sparse_conv_backward_args *args,
                                 const double *grad_out)
{
    const int64_t in = args->in_channels, out = args->out_channels;
    const ref_pairs pairs = ref_list_pairs(geometry, args->inverse);
    double *features = ref_load_rows(args->features, args->dtype, args->num_inputs, in, args->features_stride);
    ref_sum *sums = ref_alloc(out * pairs.taps * in, sizeof *sums);
    for (const ref_pair *pair = pairs.at; pair < pairs.at + pairs.count; pair++)
        for (int64_t o = 0; o < out; o++)
            for (int64_t i = 0; i < in; i++)
                ref_add(&sums[(o * pairs.taps + pair->tap) * in + i],
                        grad_out[pair->output * out + o] * features[pair->input * in + i]);
    free(features);
    free(pairs.at);
    return ref_from_sums(sums, out * pairs.taps, in, args->dtype);
}

ref_conv_gradients ref_sparse_conv_backward(const lw_conv_map_args *geometry, const lw_sparse_conv_backward_args *args)
{
    const int64_t cols = args->out_channels;
    double *grad_out = ref_load_rows(args->grad_out, args->dtype, args->num_outputs, cols, args->grad_out_stride);
    ref_conv_gradients gradients = {0};
    if (args->grad_features)
        gradients.features = features_gradient(geometry, args, grad_out);
    if (args->grad_weight)
        gradients.weight = weight_gradient(geometry, args, grad_out);
    if (args->grad_bias) {
        ref_sum *sums = ref_alloc(cols, sizeof *sums);
        for (int64_t i = 0; i < args->num_outputs * cols; i++)
            ref_add(&sums[i % cols], grad_out[i]);
        gradients.bias = ref_from_sums(sums, 1, cols, LW_FLOAT32);
    }
    free(grad_out);
    return gradients;
}
