/* AVX-512 F, BW, DQ and VL. A partial vector moves under a mask. A single block moves as a 256-bit register, since a
 * masked 64-byte access would straddle cache lines and could not be forwarded from a store. */
#ifndef LW_AVX512_VEC_H
#define LW_AVX512_VEC_H

#include <immintrin.h>

typedef __m512 vec;
typedef __m256i vec_half;
typedef __mmask16 vec_mask;

#define VEC_LANES 16
#define VEC_HAS_FMA 1

#include "vector/vec_contract.h"

LW_INLINE __m512i as_int(vec value)
{
    return _mm512_castps_si512(value);
}

LW_INLINE vec as_float(__m512i value)
{
    return _mm512_castsi512_ps(value);
}

/* The 16-bit words in `bytes`, which is below 64. */
LW_INLINE uint32_t word_mask(int bytes)
{
    return bytes > 0 ? (1U << bytes / 2) - 1 : 0;
}

LW_INLINE vec_half vec_half_load_bytes(const void *from, int bytes)
{
    if (bytes >= 32)
        return _mm256_loadu_si256(from);
    if (bytes == 16)
        return _mm256_zextsi128_si256(_mm_loadu_si128(from));
    return _mm256_maskz_loadu_epi16((__mmask16)word_mask(bytes), from);
}

LW_INLINE void vec_half_store_bytes(void *to, vec_half value, int bytes)
{
    if (bytes >= 32)
        _mm256_storeu_si256(to, value);
    else if (bytes == 16)
        _mm_storeu_si128(to, _mm256_castsi256_si128(value));
    else
        _mm256_mask_storeu_epi16(to, (__mmask16)word_mask(bytes), value);
}

LW_INLINE vec vec_load_bytes(const void *from, int bytes)
{
    if (bytes >= 64)
        return _mm512_loadu_ps(from);
    if (bytes <= 32)
        return as_float(_mm512_zextsi256_si512(vec_half_load_bytes(from, bytes)));
    return as_float(_mm512_maskz_loadu_epi16(word_mask(bytes), from));
}

LW_INLINE void vec_store_bytes(void *to, vec value, int bytes)
{
    if (bytes >= 64)
        _mm512_storeu_ps(to, value);
    else if (bytes <= 32)
        vec_half_store_bytes(to, _mm512_castsi512_si256(as_int(value)), bytes);
    else
        _mm512_mask_storeu_epi16(to, word_mask(bytes), as_int(value));
}

LW_INLINE void vec_stream(void *to, vec value)
{
    _mm512_stream_ps(to, value);
}

LW_INLINE void vec_stream_fence(void)
{
    _mm_sfence();
}

LW_INLINE vec vec_set(float value)
{
    return _mm512_set1_ps(value);
}

LW_INLINE vec vec_int_set(uint32_t value)
{
    return as_float(_mm512_set1_epi32((int32_t)value));
}

LW_INLINE float vec_first(vec value)
{
    return _mm512_cvtss_f32(value);
}

LW_INLINE float vec_sum(vec value)
{
    return _mm512_reduce_add_ps(value);
}

LW_INLINE vec vec_permute(vec value, vec lanes)
{
    return _mm512_permutexvar_ps(as_int(lanes), value);
}

LW_INLINE vec vec_add(vec a, vec b)
{
    return _mm512_add_ps(a, b);
}

LW_INLINE vec vec_sub(vec a, vec b)
{
    return _mm512_sub_ps(a, b);
}

LW_INLINE vec vec_mul(vec a, vec b)
{
    return _mm512_mul_ps(a, b);
}

LW_INLINE vec vec_div(vec a, vec b)
{
    return _mm512_div_ps(a, b);
}

LW_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

/* The instruction passes on a NaN in `b`; the mask keeps one in `a`. */
LW_INLINE vec vec_max(vec a, vec b)
{
    return _mm512_mask_max_ps(a, vec_equal(a, a), a, b);
}

LW_INLINE vec vec_max_fast(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

LW_INLINE vec vec_and(vec a, vec b)
{
    return _mm512_and_ps(a, b);
}

LW_INLINE vec vec_int_add(vec a, vec b)
{
    return as_float(_mm512_add_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_mul(vec a, vec b)
{
    return as_float(_mm512_mullo_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_shift_left(vec a, int bits)
{
    return as_float(_mm512_slli_epi32(as_int(a), (unsigned)bits));
}

LW_INLINE vec vec_int_shift_right(vec a, int bits)
{
    return as_float(_mm512_srli_epi32(as_int(a), (unsigned)bits));
}

LW_INLINE vec vec_to_int(vec a)
{
    return as_float(_mm512_cvttps_epi32(a));
}

LW_INLINE vec vec_from_int(vec a)
{
    return _mm512_cvtepi32_ps(as_int(a));
}

LW_INLINE vec vec_key_set(uint64_t key)
{
    return as_float(_mm512_set1_epi64((int64_t)key));
}

LW_INLINE vec vec_key_min(vec a, vec b)
{
    return _mm512_castpd_ps(_mm512_min_pd(_mm512_castps_pd(a), _mm512_castps_pd(b)));
}

LW_INLINE vec vec_key_max(vec a, vec b)
{
    return _mm512_castpd_ps(_mm512_max_pd(_mm512_castps_pd(a), _mm512_castps_pd(b)));
}

LW_INLINE void vec_key_zip(vec keys[2], vec high, vec low)
{
    const __m512i first = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    keys[0] = _mm512_permutex2var_ps(low, first, high);
    keys[1] = _mm512_permutex2var_ps(low, _mm512_add_epi32(first, _mm512_set1_epi32(8)), high);
}

LW_INLINE vec_mask vec_less(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

LW_INLINE vec_mask vec_equal(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

LW_INLINE vec_mask vec_int_equal(vec a, vec b)
{
    return _mm512_cmpeq_epi32_mask(as_int(a), as_int(b));
}

LW_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return _mm512_mask_blend_ps(mask, if_false, if_true);
}

LW_INLINE uint32_t vec_mask_to_bits(vec_mask mask)
{
    return mask;
}

LW_INLINE vec_mask vec_mask_from_bits(uint32_t bits)
{
    return (vec_mask)bits;
}

LW_INLINE vec vec_from_f16(vec_half value)
{
    return _mm512_cvtph_ps(value);
}

LW_INLINE vec_half vec_to_f16(vec value)
{
    return _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}

LW_INLINE vec vec_from_upper_halves(vec_half value)
{
    return as_float(_mm512_slli_epi32(_mm512_cvtepu16_epi32(value), 16));
}

LW_INLINE vec_half vec_upper_halves(vec value)
{
    return _mm512_cvtepi32_epi16(_mm512_srli_epi32(as_int(value), 16));
}

LW_INLINE vec vec_load_int8(const int8_t *from)
{
    return as_float(_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from)));
}

LW_INLINE void vec_store_int8(int8_t *to, vec value)
{
    _mm_storeu_si128((void *)to, _mm512_cvtsepi32_epi8(as_int(value)));
}

#endif
