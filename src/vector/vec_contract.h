/* The vector vocabulary. Each ISA's vec.h defines the three types and VEC_LANES, includes this file, and then defines
 * every function here. Lanes are 32 bits: floats, or integers for the vec_int_ operations.
 *
 *   vec       VEC_LANES lanes
 *   vec_half  VEC_LANES 16-bit values
 *   vec_mask  one truth value for each lane */
#ifndef LW_VECTOR_VEC_CONTRACT_H
#define LW_VECTOR_VEC_CONTRACT_H

#include "core/base.h"

enum { VEC_BYTES = VEC_LANES * 4 };

/* Loads and stores touch exactly min(bytes, a register's size) bytes, at any alignment, and none if `bytes` is below 1.
 * `bytes` is even. A load zeroes the rest. With a constant count, each folds to its one case. */
LW_INLINE vec vec_load_bytes(const void *from, int bytes);
LW_INLINE void vec_store_bytes(void *to, vec value, int bytes);
LW_INLINE vec_half vec_half_load_bytes(const void *from, int bytes);
LW_INLINE void vec_half_store_bytes(void *to, vec_half value, int bytes);

/* A store that bypasses the cache, to a multiple of VEC_BYTES. The fence orders such stores before later ones. */
LW_INLINE void vec_stream(void *to, vec value);
LW_INLINE void vec_stream_fence(void);

LW_INLINE vec vec_set(float value);
LW_INLINE vec vec_int_set(uint32_t value);
LW_INLINE float vec_first(vec value);
LW_INLINE float vec_sum(vec value);
/* Lane i is lane lanes[i] of `value`, which must be one of its lanes. */
LW_INLINE vec vec_permute(vec value, vec lanes);

LW_INLINE vec vec_add(vec a, vec b);
LW_INLINE vec vec_sub(vec a, vec b);
LW_INLINE vec vec_mul(vec a, vec b);
LW_INLINE vec vec_div(vec a, vec b);
/* a * b + c, rounded once where VEC_HAS_FMA is 1. */
LW_INLINE vec vec_fma(vec a, vec b, vec c);
/* NaN if either is. */
LW_INLINE vec vec_max(vec a, vec b);
/* One instruction everywhere: NaN if b is, and either NaN or b if a is. */
LW_INLINE vec vec_max_fast(vec a, vec b);

LW_INLINE vec vec_and(vec a, vec b);
LW_INLINE vec vec_int_add(vec a, vec b);
LW_INLINE vec vec_int_mul(vec a, vec b);
LW_INLINE vec vec_int_shift_left(vec a, int bits);
LW_INLINE vec vec_int_shift_right(vec a, int bits);
/* Toward zero. ISAs differ on values that no int32 holds. */
LW_INLINE vec vec_to_int(vec a);
LW_INLINE vec vec_from_int(vec a);

/* A key takes two lanes. It is 0, or an integer that is also a positive and normal double, since only doubles have a
 * 64-bit minimum on every ISA. Zipping pairs lane i of `high` and `low` as key i of the two vectors. */
LW_INLINE vec vec_key_set(uint64_t key);
LW_INLINE vec vec_key_min(vec a, vec b);
LW_INLINE vec vec_key_max(vec a, vec b);
LW_INLINE void vec_key_zip(vec keys[2], vec high, vec low);

/* A comparison with NaN is false. */
LW_INLINE vec_mask vec_less(vec a, vec b);
LW_INLINE vec_mask vec_equal(vec a, vec b);
LW_INLINE vec_mask vec_int_equal(vec a, vec b);
LW_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false);
/* Lane i is bit i. Bits past the last lane are 0, or ignored. */
LW_INLINE uint32_t vec_mask_to_bits(vec_mask mask);
LW_INLINE vec_mask vec_mask_from_bits(uint32_t bits);

/* IEEE half precision, rounded to nearest even. */
LW_INLINE vec vec_from_f16(vec_half value);
LW_INLINE vec_half vec_to_f16(vec value);
/* To and from the upper 16 bits of each lane, where a bf16 lives. */
LW_INLINE vec vec_from_upper_halves(vec_half value);
LW_INLINE vec_half vec_upper_halves(vec value);
/* VEC_LANES bytes, to and from integers of their range. */
LW_INLINE vec vec_load_int8(const int8_t *from);
LW_INLINE void vec_store_int8(int8_t *to, vec value);

/* For ISAs without masked loads and stores: up to eight bytes through an integer register. */
LW_INLINE uint64_t lw_load_word(const void *from, int bytes)
{
    uint64_t word = 0;
    uint32_t four = 0;
    uint16_t two = 0;
    if (bytes >= 8) {
        memcpy(&word, from, 8);
    } else if (bytes > 0) {
        if (bytes & 4)
            memcpy(&four, from, 4);
        if (bytes & 2)
            memcpy(&two, (const char *)from + (bytes & 4), 2);
        word = (uint64_t)two << (bytes & 4) * 8 | four;
    }
    return word;
}

LW_INLINE void lw_store_word(void *to, uint64_t word, int bytes)
{
    if (bytes >= 8) {
        memcpy(to, &word, 8);
    } else if (bytes > 0) {
        const uint32_t four = (uint32_t)word;
        const uint16_t two = (uint16_t)(word >> (bytes & 4) * 8);
        if (bytes & 4)
            memcpy(to, &four, 4);
        if (bytes & 2)
            memcpy((char *)to + (bytes & 4), &two, 2);
    }
}

#endif
