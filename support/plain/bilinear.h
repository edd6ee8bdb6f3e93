/* The pixels that a deformable sample reads. The plain loop and the read limit share this, so they visit the same. */
#ifndef SUPPORT_PLAIN_BILINEAR_H
#define SUPPORT_PLAIN_BILINEAR_H

#include <math.h>
#include <stdbool.h>

#include <lanewise/aggregation.h>

typedef struct corners {
    int32_t row[4];  /* of features; -1 outside the map */
    float weight[4]; /* 0 outside the map */
} corners;

static inline bool in_view(const float location[2])
{
    return location[0] > 0 && location[0] < 1 && location[1] > 0 && location[1] < 1;
}

/* `map` is camera * levels + level. */
static inline corners find_corners(const lw_deformable_aggregation_args *args, int64_t map, const float location[2])
{
    const int32_t height = ((const int32_t *)args->spatial_shape)[map * 2];
    const int32_t width = ((const int32_t *)args->spatial_shape)[map * 2 + 1];
    const int32_t start = ((const int32_t *)args->scale_start_index)[map];
    const float x = location[0] * (float)width - 0.5f;
    const float y = location[1] * (float)height - 0.5f;
    const float left = floorf(x);
    const float top = floorf(y);
    corners result;
    for (int i = 0; i < 4; i++) {
        const int32_t col = (int32_t)left + i % 2;
        const int32_t row = (int32_t)top + i / 2;
        const bool inside = col >= 0 && col < width && row >= 0 && row < height;
        result.row[i] = inside ? start + row * width + col : -1;
        result.weight[i] = inside ? (i % 2 ? x - left : 1 - (x - left)) * (i / 2 ? y - top : 1 - (y - top)) : 0;
    }
    return result;
}

#endif
