/* Portable 128-bit vectors, through SIMDe's SSE2. There is no FMA and no fp16 conversion at this level. */
#ifndef LW_GENERIC_VEC_H
#define LW_GENERIC_VEC_H

#include <simde/x86/sse2.h>

typedef simde__m128 vec;
typedef simde__m128i vec_half;
typedef simde__m128 vec_mask;

#define VEC_LANES 4
#define VEC_HAS_FMA 0

#include "vector/vec_contract.h"

LW_INLINE simde__m128i as_int(vec value)
{
    return simde_mm_castps_si128(value);
}

LW_INLINE vec as_float(simde__m128i value)
{
    return simde_mm_castsi128_ps(value);
}

LW_INLINE vec_half vec_half_load_bytes(const void *from, int bytes)
{
    return simde_mm_cvtsi64_si128((int64_t)lw_load_word(from, bytes));
}

LW_INLINE void vec_half_store_bytes(void *to, vec_half value, int bytes)
{
    lw_store_word(to, (uint64_t)simde_mm_cvtsi128_si64(value), bytes);
}

LW_INLINE vec vec_load_bytes(const void *from, int bytes)
{
    if (bytes >= 16)
        return simde_mm_loadu_ps(from);
    const vec_half low = vec_half_load_bytes(from, bytes);
    return as_float(simde_mm_unpacklo_epi64(low, vec_half_load_bytes((const char *)from + 8, bytes - 8)));
}

LW_INLINE void vec_store_bytes(void *to, vec value, int bytes)
{
    if (bytes >= 16) {
        simde_mm_storeu_ps(to, value);
        return;
    }
    vec_half_store_bytes(to, as_int(value), bytes);
    vec_half_store_bytes((char *)to + 8, simde_mm_unpackhi_epi64(as_int(value), as_int(value)), bytes - 8);
}

LW_INLINE void vec_stream(void *to, vec value)
{
    simde_mm_stream_ps(to, value);
}

LW_INLINE void vec_stream_fence(void)
{
    simde_mm_sfence();
}

LW_INLINE vec vec_set(float value)
{
    return simde_mm_set1_ps(value);
}

LW_INLINE vec vec_int_set(uint32_t value)
{
    return as_float(simde_mm_set1_epi32((int32_t)value));
}

LW_INLINE float vec_first(vec value)
{
    return simde_mm_cvtss_f32(value);
}

LW_INLINE float vec_sum(vec value)
{
    const vec two = vec_add(value, simde_mm_movehl_ps(value, value));
    return vec_first(vec_add(two, simde_mm_shuffle_ps(two, two, 1)));
}

LW_INLINE vec vec_permute(vec value, vec lanes)
{
    float from[VEC_LANES];
    int32_t at[VEC_LANES];
    memcpy(from, &value, sizeof from);
    memcpy(at, &lanes, sizeof at);
    return simde_mm_setr_ps(from[at[0]], from[at[1]], from[at[2]], from[at[3]]);
}

LW_INLINE vec vec_add(vec a, vec b)
{
    return simde_mm_add_ps(a, b);
}

LW_INLINE vec vec_sub(vec a, vec b)
{
    return simde_mm_sub_ps(a, b);
}

LW_INLINE vec vec_mul(vec a, vec b)
{
    return simde_mm_mul_ps(a, b);
}

LW_INLINE vec vec_div(vec a, vec b)
{
    return simde_mm_div_ps(a, b);
}

LW_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return vec_add(vec_mul(a, b), c);
}

/* The instruction passes on a NaN in `a`; a true comparison is all ones, which is a NaN too. */
LW_INLINE vec vec_max(vec a, vec b)
{
    return simde_mm_or_ps(simde_mm_max_ps(b, a), simde_mm_cmpunord_ps(b, b));
}

LW_INLINE vec vec_max_fast(vec a, vec b)
{
    return simde_mm_max_ps(a, b);
}

LW_INLINE vec vec_and(vec a, vec b)
{
    return simde_mm_and_ps(a, b);
}

LW_INLINE vec vec_int_add(vec a, vec b)
{
    return as_float(simde_mm_add_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_mul(vec a, vec b)
{
    const simde__m128i even = simde_mm_mul_epu32(as_int(a), as_int(b));
    const simde__m128i odd = simde_mm_mul_epu32(simde_mm_srli_epi64(as_int(a), 32), simde_mm_srli_epi64(as_int(b), 32));
    return simde_mm_movelh_ps(as_float(simde_mm_unpacklo_epi32(even, odd)),
                              as_float(simde_mm_unpackhi_epi32(even, odd)));
}

LW_INLINE vec vec_int_shift_left(vec a, int bits)
{
    return as_float(simde_mm_sll_epi32(as_int(a), simde_mm_cvtsi32_si128(bits)));
}

LW_INLINE vec vec_int_shift_right(vec a, int bits)
{
    return as_float(simde_mm_srl_epi32(as_int(a), simde_mm_cvtsi32_si128(bits)));
}

LW_INLINE vec vec_to_int(vec a)
{
    return as_float(simde_mm_cvttps_epi32(a));
}

LW_INLINE vec vec_from_int(vec a)
{
    return simde_mm_cvtepi32_ps(simde_mm_castps_si128(a));
}

LW_INLINE vec vec_key_set(uint64_t key)
{
    return as_float(simde_mm_set1_epi64x((int64_t)key));
}

LW_INLINE vec vec_key_min(vec a, vec b)
{
    return simde_mm_castpd_ps(simde_mm_min_pd(simde_mm_castps_pd(a), simde_mm_castps_pd(b)));
}

LW_INLINE vec vec_key_max(vec a, vec b)
{
    return simde_mm_castpd_ps(simde_mm_max_pd(simde_mm_castps_pd(a), simde_mm_castps_pd(b)));
}

LW_INLINE void vec_key_zip(vec keys[2], vec high, vec low)
{
    keys[0] = simde_mm_unpacklo_ps(low, high);
    keys[1] = simde_mm_unpackhi_ps(low, high);
}

LW_INLINE vec_mask vec_less(vec a, vec b)
{
    return simde_mm_cmplt_ps(a, b);
}

LW_INLINE vec_mask vec_equal(vec a, vec b)
{
    return simde_mm_cmpeq_ps(a, b);
}

LW_INLINE vec_mask vec_int_equal(vec a, vec b)
{
    return as_float(simde_mm_cmpeq_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return simde_mm_or_ps(vec_and(mask, if_true), simde_mm_andnot_ps(mask, if_false));
}

LW_INLINE uint32_t vec_mask_to_bits(vec_mask mask)
{
    return (uint32_t)simde_mm_movemask_ps(mask);
}

LW_INLINE vec_mask vec_mask_from_bits(uint32_t bits)
{
    const vec lanes = as_float(simde_mm_setr_epi32(1, 2, 4, 8));
    return vec_int_equal(vec_and(vec_int_set(bits), lanes), lanes);
}

/* Moved into place, a half needs only the difference of the two exponent biases, 112; inf and NaN need it twice. A
 * subnormal is its mantissa, an integer, times 2^-24. No step meets a subnormal float, which would be slow. */
LW_INLINE vec vec_from_f16(vec_half value)
{
    const vec bits = vec_from_upper_halves(value);
    const vec sign = vec_and(bits, vec_set(-0.0F));
    const vec magnitude = vec_int_shift_right(simde_mm_xor_ps(bits, sign), 3);
    const vec rebias = vec_int_set(112 << 23);
    const vec normal = vec_int_add(magnitude, rebias);
    const vec special = vec_and(simde_mm_cmpge_ps(normal, vec_set(0x1p16F)), rebias);
    const vec subnormal = vec_mul(simde_mm_cvtepi32_ps(as_int(magnitude)), vec_set(0x1p-37F));
    return simde_mm_or_ps(sign,
                          vec_select(vec_less(normal, vec_set(0x1p-14F)), subnormal, vec_int_add(normal, special)));
}

/* Adding 2^13 times the value's power of two leaves eleven significant bits at the bottom of the sum, rounded by the
 * hardware. They and that power's exponent add up to the half. Anything from 2^16 is held there, and becomes inf. */
LW_INLINE vec_half vec_to_f16(vec value)
{
    const vec sign = vec_and(value, vec_set(-0.0F));
    const vec magnitude = simde_mm_min_ps(simde_mm_xor_ps(value, sign), vec_set(0x1p16F));
    const vec power = vec_max_fast(vec_and(magnitude, vec_int_set(0xFFU << 23)), vec_set(0x1p-14F));
    const vec rounded = vec_add(magnitude, vec_mul(power, vec_set(0x1p13F)));
    const vec exponent = vec_int_shift_left(vec_int_add(power, vec_int_set(-(113U << 23))), 3);
    const vec half = vec_int_add(exponent, vec_int_shift_left(rounded, 16));
    const vec quiet = vec_and(simde_mm_cmpunord_ps(value, value), vec_int_set(0x0200 << 16));
    return vec_upper_halves(simde_mm_or_ps(half, simde_mm_or_ps(sign, quiet)));
}

LW_INLINE vec vec_from_upper_halves(vec_half value)
{
    return as_float(simde_mm_unpacklo_epi16(simde_mm_setzero_si128(), value));
}

LW_INLINE vec_half vec_upper_halves(vec value)
{
    const simde__m128i low = simde_mm_srai_epi32(as_int(value), 16);
    return simde_mm_packs_epi32(low, low);
}

LW_INLINE vec vec_load_int8(const int8_t *from)
{
    const simde__m128i bytes = vec_half_load_bytes(from, 4), pairs = simde_mm_unpacklo_epi8(bytes, bytes);
    return as_float(simde_mm_srai_epi32(simde_mm_unpacklo_epi16(pairs, pairs), 24));
}

LW_INLINE void vec_store_int8(int8_t *to, vec value)
{
    const simde__m128i halves = simde_mm_packs_epi32(as_int(value), as_int(value));
    vec_half_store_bytes(to, simde_mm_packs_epi16(halves, halves), 4);
}

#endif
