/* The convolution of a palette image, window by window. */
#include "internal.h"

int64_t ref_palette_out_size(const lw_palette_map_args *g, int axis)
{
    const int64_t window = ref_or(g->dilation[axis], 1) * (g->kernel_size[axis] - 1) + 1;
    return (g->spatial_shape[axis] + 2 * g->padding[axis] - window) / ref_or(g->stride[axis], 1) + 1;
}

/* The row that an output pixel reads at tap (y, x), which need not be in the kernel; -1 outside the image. */
static int64_t row_at(const lw_palette_map_args *g, int64_t pixel, int64_t y, int64_t x)
{
    const int64_t height = ref_palette_out_size(g, 0), width = ref_palette_out_size(g, 1);
    y = pixel / width % height * ref_or(g->stride[0], 1) - g->padding[0] + y * ref_or(g->dilation[0], 1);
    x = pixel % width * ref_or(g->stride[1], 1) - g->padding[1] + x * ref_or(g->dilation[1], 1);
    if (y < 0 || x < 0 || y >= g->spatial_shape[0] || x >= g->spatial_shape[1])
        return -1;
    return g->pixels[(pixel / width / height * g->spatial_shape[0] + y) * g->spatial_shape[1] + x];
}

static bool same_windows(const lw_palette_map_args *g, int64_t a, int64_t b)
{
    for (int64_t y = 0; y < g->kernel_size[0]; y++)
        for (int64_t x = 0; x < g->kernel_size[1]; x++)
            if (row_at(g, a, y, x) != row_at(g, b, y, x))
                return false;
    return true;
}

ref_array ref_palette_map(const lw_palette_map_args *g, ref_array *firsts)
{
    const int64_t pixels = g->batch_size * ref_palette_out_size(g, 0) * ref_palette_out_size(g, 1);
    const ref_array out = ref_exact(pixels, 1, LW_INT32);
    *firsts = ref_exact(pixels, 1, LW_INT32);
    firsts->rows = 0;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        int64_t row = 0;
        while (row < firsts->rows && !same_windows(g, (int64_t)firsts->value[row], pixel))
            row++;
        if (row == firsts->rows)
            firsts->value[firsts->rows++] = (double)pixel;
        out.value[pixel] = (double)row;
    }
    return out;
}

/* The largest finite magnitude of each channel within 4 pixels of a 3x3 window's centre. */
static void find_largest(const lw_palette_map_args *g, const lw_palette_conv_args *args, int64_t pixel, double *largest)
{
    memset(largest, 0, (size_t)args->in_channels * sizeof *largest);
    for (int64_t i = 0; i < 81; i++) {
        const int64_t row = row_at(g, pixel, i / 9 - 3, i % 9 - 3);
        for (int64_t c = 0; row >= 0 && c < args->in_channels; c++) {
            const double value = ref_load(args->features, args->dtype, row * args->in_channels + c);
            largest[c] = isfinite(value) ? fmax(largest[c], fabs(value)) : largest[c];
        }
    }
}

/* The two structs begin alike. */
lw_palette_map_args ref_palette_geometry(const lw_palette_conv_args *args)
{
    lw_palette_map_args geometry = {.pixels = args->pixels};
    memcpy(&geometry, args, offsetof(lw_palette_map_args, pixels));
    return geometry;
}

ref_array ref_palette_conv(const lw_palette_conv_args *args)
{
    const lw_palette_map_args geometry = ref_palette_geometry(args), *g = &geometry;
    const int64_t pixels = g->batch_size * ref_palette_out_size(g, 0) * ref_palette_out_size(g, 1);
    const int64_t depth = args->in_channels, taps = g->kernel_size[0] * g->kernel_size[1];
    const lw_sparse_conv_args epilogue = {.scale = args->scale,
                                          .bias = args->bias,
                                          .residual = args->residual,
                                          .relu = args->relu,
                                          .dtype = args->dtype,
                                          .out_dtype = args->out_dtype,
                                          .residual_scale = args->residual_scale};
    int64_t *firsts = ref_alloc(args->num_outputs, sizeof *firsts), *uses = ref_alloc(args->num_outputs, sizeof *uses);
    for (int64_t pixel = pixels - 1; pixel >= 0; pixel--) {
        firsts[args->out_pixels[pixel]] = pixel;
        uses[args->out_pixels[pixel]]++;
    }

    ref_array out = ref_inexact(args->num_outputs, args->out_channels, ref_out_dtype(args->dtype, args->out_dtype));
    double *largest = ref_alloc(depth, sizeof *largest);
    for (int64_t row = 0; row < out.rows; row++) {
        const bool blurred = args->winograd && uses[row] == 1;
        if (blurred)
            find_largest(g, args, firsts[row], largest);
        for (int64_t col = 0; col < out.cols; col++) {
            ref_sum sum = {0};
            double reach = 0;
            for (int64_t tap = 0; tap < taps; tap++) {
                const int64_t input = row_at(g, firsts[row], tap / g->kernel_size[1], tap % g->kernel_size[1]);
                for (int64_t c = 0; c < depth; c++) {
                    const double factor = ref_load(args->weight, args->dtype, (col * taps + tap) * depth + c);
                    reach += isfinite(factor) ? fabs(factor) * largest[c] : 0;
                    if (input >= 0)
                        ref_add(&sum, factor * ref_load(args->features, args->dtype, input * depth + c));
                }
            }
            sum.magnitude = blurred ? 4 * reach : sum.magnitude;
            ref_finish_conv(&epilogue, row, col, sum, &out);
        }
    }
    free(largest);
    free(uses);
    free(firsts);
    return out;
}
