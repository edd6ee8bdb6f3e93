/* Finds the four corners of each sample in a run. */
#include "ops/sampling/table.h"
#include "vector/template.h"

LW_INLINE vec load_lanes(const void *from)
{
    return vec_load_bytes(from, VEC_BYTES);
}

typedef struct axis {
    vec before, fraction;  /* the pixel at or before the position, and how far past it that lies */
    uint32_t near, has[2]; /* bits: whether the position is within a pixel of the map, and each pixel on it */
} axis;

LW_INLINE axis split_axis(vec location, vec size)
{
    const vec real_size = vec_from_int(size), minus_one = vec_set(-1);
    const vec position = vec_sub(vec_mul(location, real_size), vec_set(0.5F));
    /* Whatever is too far out moves to -1, where all its weight is off the map. */
    const vec_mask inside = vec_less(position, real_size), too_low = vec_less(position, minus_one);
    const vec kept = vec_select(too_low, minus_one, vec_select(inside, position, minus_one));
    const vec_mask negative = vec_less(kept, vec_zero());
    const vec before = vec_to_int(vec_select(negative, minus_one, kept));
    const uint32_t near =
        vec_mask_to_bits(inside) & ~vec_mask_to_bits(too_low) & ~vec_mask_to_bits(vec_int_equal(size, vec_zero()));
    const uint32_t at_end = vec_mask_to_bits(vec_int_equal(vec_int_add(before, vec_int_set(1)), size));
    return (axis){
        before, vec_sub(kept, vec_from_int(before)), near, {near & ~vec_mask_to_bits(negative), near & ~at_end}};
}

void KERNEL(place)(lw_samples *restrict run, uintptr_t pixel_bytes, const void *zeros)
{
    for (int64_t i = 0; i < run->count; i += VEC_LANES) {
        const int left = (int)(run->count - i);
        const vec width = vec_load_bytes(run->width + i, 4 * left);
        const axis x = split_axis(vec_load(run->x + i, left), width);
        const axis y = split_axis(vec_load(run->y + i, left), vec_load_bytes(run->height + i, 4 * left));
        const vec first = vec_int_add(vec_int_add(load_lanes(run->start + i), vec_int_mul(y.before, width)), x.before);
        vec_store(run->right + i, x.fraction, VEC_LANES);
        vec_store(run->down + i, y.fraction, VEC_LANES);
        FOR_UNROLLED(k, 4) {
            const vec pixel = vec_int_add(vec_int_add(first, k / 2 ? width : vec_zero()), vec_int_set(k % 2));
            const vec_mask on_map = vec_mask_from_bits(y.has[k / 2] & x.has[k % 2]);
            vec_store_bytes(run->pixels[k] + i, vec_select(on_map, pixel, vec_int_set(UINT32_MAX)), VEC_BYTES);
            vec_store(run->shares[k] + i,
                      vec_mul(k / 2 ? y.fraction : vec_sub(vec_set(1), y.fraction),
                              k % 2 ? x.fraction : vec_sub(vec_set(1), x.fraction)),
                      VEC_LANES);
            for (int64_t j = i; j < i + VEC_LANES; j++) {
                const intptr_t at = run->pixels[k][j];
                run->corners[k][j] = at < 0 ? (uintptr_t)zeros : run->features[j] + (uintptr_t)at * pixel_bytes;
            }
        }
        for (uint32_t far = ~(x.near & y.near) & ((1U << VEC_LANES) - 1); far; far &= far - 1)
            run->weights[i + __builtin_ctz(far)] = (uintptr_t)zeros;
    }
}
