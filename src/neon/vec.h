/* NEON as every ARMv8.0 core has it. */
#ifndef LW_NEON_VEC_H
#define LW_NEON_VEC_H

#include <arm_neon.h>

typedef float32x4_t vec;
typedef uint16x4_t vec_half;
typedef uint32x4_t vec_mask;

#define VEC_LANES 4
#define VEC_HAS_FMA 1
#define VEC_HALVES_REPEATS

#include "vector/vec_contract.h"

LW_INLINE uint32x4_t as_int(vec value)
{
    return vreinterpretq_u32_f32(value);
}

LW_INLINE vec as_float(uint32x4_t value)
{
    return vreinterpretq_f32_u32(value);
}

LW_INLINE vec_half vec_half_load_bytes(const void *from, int bytes)
{
    return bytes >= 8 ? vld1_u16(from) : vcreate_u16(lw_load_word(from, bytes));
}

LW_INLINE void vec_half_store_bytes(void *to, vec_half value, int bytes)
{
    if (bytes >= 8)
        vst1_u16(to, value);
    else
        lw_store_word(to, vget_lane_u64(vreinterpret_u64_u16(value), 0), bytes);
}

LW_INLINE vec vec_load_bytes(const void *from, int bytes)
{
    if (bytes >= 16)
        return vld1q_f32(from);
    const vec_half high = vec_half_load_bytes((const char *)from + 8, bytes - 8);
    return vreinterpretq_f32_u16(vcombine_u16(vec_half_load_bytes(from, bytes), high));
}

LW_INLINE void vec_store_bytes(void *to, vec value, int bytes)
{
    if (bytes >= 16) {
        vst1q_f32(to, value);
        return;
    }
    vec_half_store_bytes(to, vget_low_u16(vreinterpretq_u16_f32(value)), bytes);
    vec_half_store_bytes((char *)to + 8, vget_high_u16(vreinterpretq_u16_f32(value)), bytes - 8);
}

/* ARM cores notice a run of whole-line stores and stop allocating for it on their own. */
LW_INLINE void vec_stream(void *to, vec value)
{
    vst1q_f32(to, value);
}

LW_INLINE void vec_stream_fence(void)
{
}

LW_INLINE vec vec_set(float value)
{
    return vdupq_n_f32(value);
}

LW_INLINE vec vec_int_set(uint32_t value)
{
    return as_float(vdupq_n_u32(value));
}

LW_INLINE float vec_first(vec value)
{
    return vgetq_lane_f32(value, 0);
}

LW_INLINE float vec_sum(vec value)
{
    return vaddvq_f32(value);
}

LW_INLINE vec vec_permute(vec value, vec lanes)
{
    const uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), vreinterpretq_u32_f32(lanes), 0x04040404);
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(value), vreinterpretq_u8_u32(bytes)));
}

LW_INLINE vec vec_add(vec a, vec b)
{
    return vaddq_f32(a, b);
}

LW_INLINE vec vec_sub(vec a, vec b)
{
    return vsubq_f32(a, b);
}

LW_INLINE vec vec_mul(vec a, vec b)
{
    return vmulq_f32(a, b);
}

LW_INLINE vec vec_div(vec a, vec b)
{
    return vdivq_f32(a, b);
}

LW_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

LW_INLINE vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

LW_INLINE vec vec_max_fast(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

LW_INLINE vec vec_and(vec a, vec b)
{
    return as_float(vandq_u32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_add(vec a, vec b)
{
    return as_float(vaddq_u32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_mul(vec a, vec b)
{
    return as_float(vmulq_u32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_shift_left(vec a, int bits)
{
    return as_float(as_int(a) << bits);
}

LW_INLINE vec vec_int_shift_right(vec a, int bits)
{
    return as_float(as_int(a) >> bits);
}

LW_INLINE vec vec_to_int(vec a)
{
    return vreinterpretq_f32_s32(vcvtq_s32_f32(a));
}

LW_INLINE vec vec_from_int(vec a)
{
    return vcvtq_f32_s32(vreinterpretq_s32_f32(a));
}

LW_INLINE vec vec_key_set(uint64_t key)
{
    return vreinterpretq_f32_u64(vdupq_n_u64(key));
}

LW_INLINE vec vec_key_min(vec a, vec b)
{
    return vreinterpretq_f32_f64(vminq_f64(vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b)));
}

LW_INLINE vec vec_key_max(vec a, vec b)
{
    return vreinterpretq_f32_f64(vmaxq_f64(vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b)));
}

LW_INLINE void vec_key_zip(vec keys[2], vec high, vec low)
{
    keys[0] = vzip1q_f32(low, high);
    keys[1] = vzip2q_f32(low, high);
}

LW_INLINE vec_mask vec_less(vec a, vec b)
{
    return vcltq_f32(a, b);
}

LW_INLINE vec_mask vec_equal(vec a, vec b)
{
    return vceqq_f32(a, b);
}

LW_INLINE vec_mask vec_int_equal(vec a, vec b)
{
    return vceqq_u32(as_int(a), as_int(b));
}

LW_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return vbslq_f32(mask, if_true, if_false);
}

LW_INLINE uint32_t vec_mask_to_bits(vec_mask mask)
{
    return vaddvq_u32(vandq_u32(mask, (uint32x4_t){1, 2, 4, 8}));
}

LW_INLINE vec_mask vec_mask_from_bits(uint32_t bits)
{
    return vtstq_u32(vdupq_n_u32(bits), (uint32x4_t){1, 2, 4, 8});
}

LW_INLINE vec vec_from_f16(vec_half value)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(value));
}

LW_INLINE vec_half vec_to_f16(vec value)
{
    return vreinterpret_u16_f16(vcvt_f16_f32(value));
}

LW_INLINE vec vec_from_upper_halves(vec_half value)
{
    return as_float(vshll_n_u16(value, 16));
}

LW_INLINE vec_half vec_upper_halves(vec value)
{
    return vshrn_n_u32(as_int(value), 16);
}

LW_INLINE vec vec_load_int8(const int8_t *from)
{
    return vreinterpretq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(lw_load_word(from, 4))))));
}

LW_INLINE void vec_store_int8(int8_t *to, vec value)
{
    const uint16x4_t halves = vmovn_u32(as_int(value));
    vec_half_store_bytes(to, vreinterpret_u16_u8(vmovn_u16(vcombine_u16(halves, halves))), 4);
}

#endif
