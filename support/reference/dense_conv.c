/* A layer as a convolution of whole grids. It knows nothing of kernel maps, so it checks what they mean. */
#include "internal.h"

typedef struct grid {
    int64_t shape[LW_MAX_DIMS], sites; /* sites count the whole batch */
    int64_t *site_of_row, rows;
} grid;

/* Of the two grids, windows lie in one and each site of the other has a window. */
typedef struct dense_layer {
    lw_conv_map_args geometry; /* with every default filled in */
    int64_t taps;
    grid input, output;
} dense_layer;

static void measure(dense_layer *layer, const ref_site *inputs)
{
    lw_conv_map_args *g = &layer->geometry;
    for (int64_t row = 0; row < g->num_inputs; row++)
        if (inputs[row].at[0] >= g->batch_size)
            g->batch_size = inputs[row].at[0] + 1;
    for (int64_t axis = 0; axis < g->ndim; axis++) {
        g->dilation[axis] = ref_or(g->dilation[axis], 1);
        g->stride[axis] = g->kind == LW_CONV_SUBMANIFOLD ? 1 : ref_or(g->stride[axis], 1);
        const int64_t size = g->spatial_shape[axis], window = (g->kernel_size[axis] - 1) * g->dilation[axis] + 1;
        if (g->kind == LW_CONV_SUBMANIFOLD)
            g->padding[axis] = window / 2;
        int64_t *out = &layer->output.shape[axis];
        if (g->kind == LW_CONV_TRANSPOSED)
            *out = (size - 1) * g->stride[axis] + window + g->output_padding[axis] - 2 * g->padding[axis];
        else
            while (*out * g->stride[axis] + window <= size + 2 * g->padding[axis])
                ++*out;
        layer->input.shape[axis] = size;
    }
    layer->taps = ref_grid_sites(g->ndim, g->kernel_size);
    layer->input.sites = g->batch_size * ref_grid_sites(g->ndim, layer->input.shape);
    layer->output.sites = g->batch_size * ref_grid_sites(g->ndim, layer->output.shape);
}

static int64_t num_windows(const dense_layer *layer)
{
    return layer->geometry.kind == LW_CONV_TRANSPOSED ? layer->input.sites : layer->output.sites;
}

/* The two sites that one tap of one window joins. False if the tap lies in the padding. */
static bool join(const dense_layer *layer, int64_t window, int64_t tap, int64_t *input, int64_t *output)
{
    const lw_conv_map_args *g = &layer->geometry;
    const bool transposed = g->kind == LW_CONV_TRANSPOSED;
    const int64_t *windows = transposed ? layer->input.shape : layer->output.shape;
    const int64_t *covered = transposed ? layer->output.shape : layer->input.shape;
    ref_site site = {.at = {window}};
    for (int64_t axis = g->ndim - 1; axis >= 0; axis--) {
        site.at[1 + axis] = site.at[0] % windows[axis] * g->stride[axis] - g->padding[axis] +
                            tap % g->kernel_size[axis] * g->dilation[axis];
        if (site.at[1 + axis] < 0 || site.at[1 + axis] >= covered[axis])
            return false;
        site.at[0] /= windows[axis];
        tap /= g->kernel_size[axis];
    }
    *(transposed ? input : output) = window;
    *(transposed ? output : input) = ref_flat_site(&site, g->ndim, covered);
    return true;
}

static void find_rows(dense_layer *layer, const ref_site *inputs)
{
    const lw_conv_map_args *g = &layer->geometry;
    grid *in = &layer->input, *out = &layer->output;
    bool *active = ref_alloc(in->sites, sizeof *active), *reached = ref_alloc(out->sites, sizeof *reached);
    in->site_of_row = ref_alloc(g->num_inputs, sizeof(int64_t));
    out->site_of_row = ref_alloc(g->num_inputs + out->sites, sizeof(int64_t));
    for (; in->rows < g->num_inputs; in->rows++) {
        in->site_of_row[in->rows] = ref_flat_site(&inputs[in->rows], g->ndim, in->shape);
        active[in->site_of_row[in->rows]] = true;
    }
    if (g->kind == LW_CONV_SUBMANIFOLD) {
        out->rows = in->rows;
        memcpy(out->site_of_row, in->site_of_row, (size_t)in->rows * sizeof(int64_t));
    } else {
        for (int64_t i = 0, input, output; i < num_windows(layer) * layer->taps; i++)
            if (join(layer, i / layer->taps, i % layer->taps, &input, &output) && active[input])
                reached[output] = true;
        for (int64_t site = 0; site < out->sites; site++)
            if (reached[site])
                out->site_of_row[out->rows++] = site;
    }
    free(reached);
    free(active);
}

static ref_array convolve(const dense_layer *layer, const lw_sparse_conv_args *args)
{
    const grid *from = args->inverse ? &layer->output : &layer->input;
    const grid *to = args->inverse ? &layer->input : &layer->output;
    const int64_t depth = args->in_channels, cols = args->out_channels, stride = ref_or(args->features_stride, depth);
    ref_sum *image = ref_alloc(from->sites * depth, sizeof *image);
    for (int64_t i = 0; i < from->rows * depth; i++)
        ref_add(&image[from->site_of_row[i / depth] * depth + i % depth],
                ref_load(args->features, args->dtype, i / depth * stride + i % depth));

    ref_sum *result = ref_alloc(to->sites * cols, sizeof *result);
    for (int64_t i = 0, source, target; i < num_windows(layer) * layer->taps; i++) {
        const int64_t tap = i % layer->taps;
        if (!join(layer, i / layer->taps, tap, args->inverse ? &target : &source, args->inverse ? &source : &target))
            continue;
        for (int64_t col = 0; col < cols; col++) {
            for (int64_t k = 0; k < depth; k++) {
                /* Terms are counted by rows, so that the zeros of the grid do not widen the bound. */
                const double weight = ref_load(args->weight, args->dtype, (col * layer->taps + tap) * depth + k);
                const ref_sum *pixel = &image[source * depth + k];
                ref_sum *sum = &result[target * cols + col];
                sum->value += weight * pixel->value;
                sum->magnitude += fabs(weight) * pixel->magnitude;
                sum->terms += pixel->terms;
            }
        }
    }
    ref_sum *rows = ref_alloc(to->rows * cols, sizeof *rows);
    for (int64_t i = 0; i < to->rows * cols; i++)
        rows[i] = result[to->site_of_row[i / cols] * cols + i % cols];
    free(result);
    free(image);
    return ref_from_sums(rows, to->rows, cols, args->dtype);
}

ref_array ref_dense_conv(const lw_conv_map_args *geometry, const lw_sparse_conv_args *args)
{
    dense_layer layer = {.geometry = *geometry};
    ref_site *inputs = ref_load_sites(geometry->indices, geometry->index_type, geometry->num_inputs, 1 + geometry->ndim,
                                      geometry->indices_stride);
    measure(&layer, inputs);
    find_rows(&layer, inputs);
    const ref_array out = convolve(&layer, args);
    free(layer.output.site_of_row);
    free(layer.input.site_of_row);
    free(inputs);
    return out;
}
