#include "model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "inputs/random.h"

static const encoder_window same = {LW_CONV_SUBMANIFOLD, {3, 3, 3}, {1, 1, 1}, {1, 1, 1}};
static const encoder_window halve = {LW_CONV_REGULAR, {3, 3, 3}, {2, 2, 2}, {1, 1, 1}};
static const encoder_window halve_unpadded_z = {LW_CONV_REGULAR, {3, 3, 3}, {2, 2, 2}, {0, 1, 1}};
static const encoder_window halve_z = {LW_CONV_REGULAR, {3, 1, 1}, {2, 1, 1}, {0, 0, 0}};

/* clang-format off */
#define LAYER(window, channels) {&(window), (channels), false}
#define RESIDUAL_BLOCK(channels) LAYER(same, channels), {&same, (channels), true}

const encoder_model second_model = {
    .voxel_size = {0.05f, 0.05f, 0.1f},
    .point_range = {0, -40, -3, 70.4f, 40, 1},
    .max_points = 5,
    .max_voxels = 40000,
    .columns = 4,
    .layers = {
        LAYER(same, 16), LAYER(same, 16),
        LAYER(halve, 32), LAYER(same, 32), LAYER(same, 32),
        LAYER(halve, 64), LAYER(same, 64), LAYER(same, 64),
        LAYER(halve_unpadded_z, 64), LAYER(same, 64), LAYER(same, 64),
        LAYER(halve_z, 128),
    },
};

const encoder_model centerpoint_model = {
    .voxel_size = {0.1f, 0.1f, 0.2f},
    .point_range = {-51.2f, -51.2f, -5, 51.2f, 51.2f, 3},
    .max_points = 10,
    .max_voxels = 120000,
    .columns = 5,
    .layers = {
        LAYER(same, 16), RESIDUAL_BLOCK(16), RESIDUAL_BLOCK(16),
        LAYER(halve, 32), RESIDUAL_BLOCK(32), RESIDUAL_BLOCK(32),
        LAYER(halve, 64), RESIDUAL_BLOCK(64), RESIDUAL_BLOCK(64),
        LAYER(halve_unpadded_z, 128), RESIDUAL_BLOCK(128), RESIDUAL_BLOCK(128),
        LAYER(halve_z, 128),
    },
};
/* clang-format on */

lw_status encoder_input_shape(const encoder_model *model, int64_t shape[3])
{
    const lw_status status = lw_voxel_grid_shape(model->voxel_size, model->point_range, shape);
    if (status == LW_OK)
        shape[0]++; /* SECOND's spare plane, with which 40 planes end as 2 and not 1 */
    return status;
}

lw_conv_map_args encoder_geometry(const encoder_window *window, const int64_t shape[3], const int32_t *indices,
                                  int64_t num_voxels)
{
    lw_conv_map_args args = {.size = sizeof args,
                             .num_inputs = num_voxels,
                             .ndim = 3,
                             .batch_size = 1,
                             .indices = indices,
                             .kind = window->kind};
    memcpy(args.spatial_shape, shape, 3 * sizeof *shape);
    memcpy(args.kernel_size, window->kernel_size, sizeof window->kernel_size);
    memcpy(args.stride, window->stride, sizeof window->stride);
    memcpy(args.padding, window->padding, sizeof window->padding);
    return args;
}

typedef struct seeder {
    rng generator;
    float *next;
} seeder;

static const float *draw(seeder *from, int64_t count, float low, float high)
{
    const float *first = from->next;
    for (int64_t i = 0; i < count; i++)
        *from->next++ = random_uniform(&from->generator, low, high);
    return first;
}

static int64_t fan_in(const encoder_model *model, int layer)
{
    const int64_t *kernel = model->layers[layer].window->kernel_size;
    return kernel[0] * kernel[1] * kernel[2] * encoder_in_channels(model, layer);
}

float *encoder_seed_parameters(const encoder_model *model, encoder_parameters parameters[ENCODER_MAX_LAYERS])
{
    int64_t count = 0;
    for (int i = 0; model->layers[i].window; i++)
        count += model->layers[i].channels * (fan_in(model, i) + 2);
    float *block = count ? malloc(count * sizeof *block) : NULL;
    seeder from = {{1}, block};

    for (int i = 0; block && model->layers[i].window; i++) {
        /* Activations stay near 1: He's initialisation for the share of taps that find a neighbour, scaled down where
         * the inputs are metres, and where a residual is added. */
        const float active_share = 0.4f;
        const float reach = sqrtf(6 / (active_share * (float)fan_in(model, i)));
        const float scale = i == 0 ? 0.1f : model->layers[i].residual ? 0.25f : 1;
        const int64_t channels = model->layers[i].channels;
        parameters[i].weight = draw(&from, channels * fan_in(model, i), -reach, reach);
        parameters[i].scale = draw(&from, channels, 0.8f * scale, 1.2f * scale);
        parameters[i].bias = draw(&from, channels, -0.1f, 0.1f);
    }
    return block;
}
