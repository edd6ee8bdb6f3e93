/* Bilinear sampling of feature maps, which aggregation and attention share. An operator adds samples to a run, the run
 * is placed on its maps all at once, and kernels then read the rows that it names. */
#ifndef LW_OPS_SAMPLING_SAMPLER_H
#define LW_OPS_SAMPLING_SAMPLER_H

#include "core/driver.h"
#include "core/sums.h"
#include "ops/sampling/table.h"

typedef struct lw_sampler {
    /* Set by the driver. */
    int64_t pixels, channels; /* of one batch item, and of one sample */
    int64_t num_maps;
    lw_indices shapes, starts; /* [num_maps, 2] and [num_maps] */
    int64_t pixel_stride;
    lw_dtype dtype, location_dtype, weights_dtype;
    int32_t slots;

    /* Set by lw_plan_sampler(). */
    const lw_sampling_kernels *kernels;
    void *zeros; /* [channels] of any type */
    lw_scratch runs;
} lw_sampler;

/* Checks the types, and takes the workspace. */
lw_status lw_plan_sampler(lw_call *call, lw_sampler *sampler);

/* Checks that each map lies inside the pixels, and gets the workspace ready. Messages use the two arrays' names, and
 * count the maps in rows of `levels`, if that is not 0. */
lw_status lw_start_sampler(const lw_call *call, const lw_sampler *sampler, const char *shapes_name,
                           const char *starts_name, int64_t levels);

typedef struct lw_map {
    int32_t height, width, start;
} lw_map;

/* A checked map. One with no pixel has no height and no width. */
LW_INLINE lw_map lw_map_at(const lw_sampler *sampler, int64_t map)
{
    const int64_t height = lw_index(sampler->shapes, 2 * map), width = lw_index(sampler->shapes, 2 * map + 1);
    return height && width ? (lw_map){(int32_t)height, (int32_t)width, (int32_t)lw_index(sampler->starts, map)}
                           : (lw_map){0};
}

LW_INLINE void lw_add_sample(lw_samples *run, int64_t index, const float xy[2], lw_map map, const void *features,
                             const float *weights)
{
    const int64_t i = run->count++;
    run->index[i] = index;
    run->x[i] = xy[0];
    run->y[i] = xy[1];
    run->height[i] = map.height;
    run->width[i] = map.width;
    run->start[i] = map.start;
    run->features[i] = (uintptr_t)features;
    run->weights[i] = (uintptr_t)weights;
}

typedef void lw_samples_fn(void *state, const lw_samples *run);

/* Places a run that is not empty, gives it to `take`, and empties it. */
void lw_hand_over(const lw_sampler *sampler, lw_samples *run, lw_samples_fn *take, void *state);

/* `count` values of an array as fp32: in place, or converted into `room`. */
LW_INLINE const float *lw_load_floats(const lw_sampler *sampler, const void *array, lw_dtype dtype, int64_t first,
                                      int64_t count, float *room)
{
    if (dtype == LW_FLOAT32)
        return (const float *)array + first;
    sampler->kernels->to_float(room, lw_at(array, first, dtype), count);
    return room;
}

LW_INLINE void lw_store_floats(const lw_sampler *sampler, void *array, lw_dtype dtype, int64_t first,
                               const float *values, int64_t count)
{
    if (dtype == LW_FLOAT32)
        memcpy((float *)array + first, values, (size_t)count * sizeof *values);
    else
        sampler->kernels->from_float(lw_at(array, first, dtype), values, count);
}

/* The gradient of one of a call's inputs. */
LW_INLINE lw_array lw_gradient_of(lw_array input, const char *name, const void *data)
{
    return (lw_array){name, data, input.rows, input.cols, 0, input.element_bytes, LW_OUT | LW_OPTIONAL};
}

#endif
