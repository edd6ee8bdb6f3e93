/* Squared distances to points and to bounds, and keys that order them. */
#ifndef LW_OPS_POINTS_KERNELS_DISTANCE_H
#define LW_OPS_POINTS_KERNELS_DISTANCE_H

#include <math.h>

#include "ops/points/table.h"
#include "vector/template.h"

enum { FAN_VECS = LW_FAN / VEC_LANES, VEC_KEYS = VEC_LANES / 2 };

/* A key is a distance's bits above a row, so one comparison also settles ties. The bias makes it a normal double. */
enum { KEY_BIAS = 1 << 20 };

LW_INLINE uint64_t make_key(float distance, int32_t row)
{
    uint32_t bits;
    memcpy(&bits, &distance, sizeof bits);
    return (uint64_t)(bits + KEY_BIAS) << 32 | (uint32_t)row;
}

LW_INLINE float key_distance(uint64_t key)
{
    const uint32_t bits = (uint32_t)(key >> 32) - KEY_BIAS;
    float distance;
    memcpy(&distance, &bits, sizeof distance);
    return distance;
}

LW_INLINE void make_keys(vec keys[2], vec distances, vec rows)
{
    vec_key_zip(keys, vec_int_add(distances, vec_int_set(KEY_BIAS)), rows);
}

LW_INLINE vec squared_length(const vec d[3])
{
    return vec_add(vec_add(vec_mul(d[0], d[0]), vec_mul(d[1], d[1])), vec_mul(d[2], d[2]));
}

/* Between two intervals. Rounding keeps order, so no two points in them are nearer, to the last bit. */
LW_INLINE vec gap(vec low, vec high, float other_low, float other_high)
{
    return vec_max_fast(vec_max_fast(vec_sub(low, vec_set(other_high)), vec_sub(vec_set(other_low), high)), vec_zero());
}

LW_INLINE void measure_children(float distances[LW_FAN], const lw_node *node, const float low[3], const float high[3])
{
    FOR_UNROLLED(v, FAN_VECS) {
        vec d[3];
        FOR_UNROLLED(axis, 3)
            d[axis] = gap(vec_load(&node->low[axis][v * VEC_LANES], VEC_LANES),
                          vec_load(&node->high[axis][v * VEC_LANES], VEC_LANES), low[axis], high[axis]);
        vec_store(distances + v * VEC_LANES, squared_length(d), VEC_LANES);
    }
}

#endif
