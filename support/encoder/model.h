/* What a sparse LiDAR encoder is: a grid, a table of layers and their parameters. */
#ifndef ENCODER_MODEL_H
#define ENCODER_MODEL_H

#include <lanewise/lanewise.h>
#include <stdbool.h>

enum { ENCODER_MAX_LAYERS = 32 };

/* Axes are (z, y, x). */
typedef struct encoder_window {
    lw_conv_kind kind;
    int64_t kernel_size[3], stride[3], padding[3];
} encoder_window;

/* A convolution, a batch norm and a ReLU. */
typedef struct encoder_layer {
    const encoder_window *window; /* submanifold layers in a row that point to the same one share a map */
    int64_t channels;
    bool residual; /* ends a block of two submanifold layers, whose input is added before the ReLU */
} encoder_layer;

typedef struct encoder_model {
    float voxel_size[3];  /* x, y, z */
    float point_range[6]; /* the minimum x, y, z, then the maximum */
    int64_t max_points;   /* averaged in a voxel */
    int64_t max_voxels;
    int64_t columns;                              /* of a point */
    encoder_layer layers[ENCODER_MAX_LAYERS + 1]; /* at least one, and then one with no window */
} encoder_model;

extern const encoder_model second_model;      /* for KITTI; gives [256, 200, 176] */
extern const encoder_model centerpoint_model; /* for nuScenes; gives [256, 128, 128] */

/* A layer's batch norm is folded: scale = gamma / sqrt(variance + epsilon) and bias = beta - mean * scale. */
typedef struct encoder_parameters {
    const float *weight; /* [channels, z, y, x, input channels] */
    const float *scale;  /* [channels] */
    const float *bias;   /* [channels] */
} encoder_parameters;

static inline int64_t encoder_in_channels(const encoder_model *model, int layer)
{
    return layer ? model->layers[layer - 1].channels : model->columns;
}

/* The grid that the first layer reads. */
lw_status encoder_input_shape(const encoder_model *model, int64_t shape[3]);

/* The arguments of a layer's map, but for its buffers. */
lw_conv_map_args encoder_geometry(const encoder_window *window, const int64_t shape[3], const int32_t *indices,
                                  int64_t num_voxels);

/* Stands in for a checkpoint. The parameters point into the block returned, which the caller frees; NULL: no memory. */
float *encoder_seed_parameters(const encoder_model *model, encoder_parameters parameters[ENCODER_MAX_LAYERS]);

#endif
