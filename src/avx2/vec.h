/* AVX2 with FMA and F16C. A partial vector moves in pieces, not under a mask: a masked store takes dozens of cycles on
 * AMD, and emulators fault on the lanes that a masked load leaves out. */
#ifndef LW_AVX2_VEC_H
#define LW_AVX2_VEC_H

#include <immintrin.h>

typedef __m256 vec;
typedef __m128i vec_half;
typedef __m256 vec_mask;

#define VEC_LANES 8
#define VEC_HAS_FMA 1

#include "vector/vec_contract.h"

LW_INLINE __m256i as_int(vec value)
{
    return _mm256_castps_si256(value);
}

LW_INLINE vec as_float(__m256i value)
{
    return _mm256_castsi256_ps(value);
}

LW_INLINE vec_half vec_half_load_bytes(const void *from, int bytes)
{
    if (bytes >= 16)
        return _mm_loadu_si128(from);
    const __m128i low = _mm_cvtsi64_si128((int64_t)lw_load_word(from, bytes));
    return bytes > 8 ? _mm_insert_epi64(low, (int64_t)lw_load_word((const char *)from + 8, bytes - 8), 1) : low;
}

LW_INLINE void vec_half_store_bytes(void *to, vec_half value, int bytes)
{
    if (bytes >= 16) {
        _mm_storeu_si128(to, value);
        return;
    }
    lw_store_word(to, (uint64_t)_mm_cvtsi128_si64(value), bytes);
    lw_store_word((char *)to + 8, (uint64_t)_mm_extract_epi64(value, 1), bytes - 8);
}

LW_INLINE vec vec_load_bytes(const void *from, int bytes)
{
    if (bytes >= 32)
        return _mm256_loadu_ps(from);
    const __m256i low = _mm256_zextsi128_si256(vec_half_load_bytes(from, bytes));
    if (bytes <= 16)
        return as_float(low);
    return as_float(_mm256_inserti128_si256(low, vec_half_load_bytes((const char *)from + 16, bytes - 16), 1));
}

LW_INLINE void vec_store_bytes(void *to, vec value, int bytes)
{
    if (bytes >= 32) {
        _mm256_storeu_ps(to, value);
        return;
    }
    vec_half_store_bytes(to, _mm256_castsi256_si128(as_int(value)), bytes);
    if (bytes > 16)
        vec_half_store_bytes((char *)to + 16, _mm256_extracti128_si256(as_int(value), 1), bytes - 16);
}

LW_INLINE void vec_stream(void *to, vec value)
{
    _mm256_stream_ps(to, value);
}

LW_INLINE void vec_stream_fence(void)
{
    _mm_sfence();
}

LW_INLINE vec vec_set(float value)
{
    return _mm256_set1_ps(value);
}

LW_INLINE vec vec_int_set(uint32_t value)
{
    return as_float(_mm256_set1_epi32((int32_t)value));
}

LW_INLINE float vec_first(vec value)
{
    return _mm256_cvtss_f32(value);
}

LW_INLINE float vec_sum(vec value)
{
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

LW_INLINE vec vec_permute(vec value, vec lanes)
{
    return _mm256_permutevar8x32_ps(value, as_int(lanes));
}

LW_INLINE vec vec_add(vec a, vec b)
{
    return _mm256_add_ps(a, b);
}

LW_INLINE vec vec_sub(vec a, vec b)
{
    return _mm256_sub_ps(a, b);
}

LW_INLINE vec vec_mul(vec a, vec b)
{
    return _mm256_mul_ps(a, b);
}

LW_INLINE vec vec_div(vec a, vec b)
{
    return _mm256_div_ps(a, b);
}

LW_INLINE vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* The instruction passes on a NaN in `a`; a true comparison is all ones, which is a NaN too. */
LW_INLINE vec vec_max(vec a, vec b)
{
    return _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q));
}

LW_INLINE vec vec_max_fast(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

LW_INLINE vec vec_and(vec a, vec b)
{
    return _mm256_and_ps(a, b);
}

LW_INLINE vec vec_int_add(vec a, vec b)
{
    return as_float(_mm256_add_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_mul(vec a, vec b)
{
    return as_float(_mm256_mullo_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_int_shift_left(vec a, int bits)
{
    return as_float(_mm256_slli_epi32(as_int(a), bits));
}

LW_INLINE vec vec_int_shift_right(vec a, int bits)
{
    return as_float(_mm256_srli_epi32(as_int(a), bits));
}

LW_INLINE vec vec_to_int(vec a)
{
    return as_float(_mm256_cvttps_epi32(a));
}

LW_INLINE vec vec_from_int(vec a)
{
    return _mm256_cvtepi32_ps(as_int(a));
}

LW_INLINE vec vec_key_set(uint64_t key)
{
    return as_float(_mm256_set1_epi64x((int64_t)key));
}

LW_INLINE vec vec_key_min(vec a, vec b)
{
    return _mm256_castpd_ps(_mm256_min_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)));
}

LW_INLINE vec vec_key_max(vec a, vec b)
{
    return _mm256_castpd_ps(_mm256_max_pd(_mm256_castps_pd(a), _mm256_castps_pd(b)));
}

LW_INLINE void vec_key_zip(vec keys[2], vec high, vec low)
{
    const vec lows = as_float(_mm256_permute4x64_epi64(as_int(low), 0xD8)),
              highs = as_float(_mm256_permute4x64_epi64(as_int(high), 0xD8));
    keys[0] = _mm256_unpacklo_ps(lows, highs);
    keys[1] = _mm256_unpackhi_ps(lows, highs);
}

LW_INLINE vec_mask vec_less(vec a, vec b)
{
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

LW_INLINE vec_mask vec_equal(vec a, vec b)
{
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

LW_INLINE vec_mask vec_int_equal(vec a, vec b)
{
    return as_float(_mm256_cmpeq_epi32(as_int(a), as_int(b)));
}

LW_INLINE vec vec_select(vec_mask mask, vec if_true, vec if_false)
{
    return _mm256_blendv_ps(if_false, if_true, mask);
}

LW_INLINE uint32_t vec_mask_to_bits(vec_mask mask)
{
    return (uint32_t)_mm256_movemask_ps(mask);
}

LW_INLINE vec_mask vec_mask_from_bits(uint32_t bits)
{
    const vec lanes = as_float(_mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128));
    return vec_int_equal(vec_and(vec_int_set(bits), lanes), lanes);
}

LW_INLINE vec vec_from_f16(vec_half value)
{
    return _mm256_cvtph_ps(value);
}

LW_INLINE vec_half vec_to_f16(vec value)
{
    return _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}

/* From memory the broadcast is a plain load, so this is one operation where widening and shifting are two. */
LW_INLINE vec vec_from_upper_halves(vec_half value)
{
    const __m256i places = _mm256_setr_epi32(0x0100FFFF, 0x0302FFFF, 0x0504FFFF, 0x0706FFFF, 0x0908FFFF, 0x0B0AFFFF,
                                             0x0D0CFFFF, 0x0F0EFFFF);
    return as_float(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(value), places));
}

LW_INLINE vec_half vec_upper_halves(vec value)
{
    const __m256i low = _mm256_srli_epi32(as_int(value), 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

LW_INLINE vec vec_load_int8(const int8_t *from)
{
    return as_float(_mm256_cvtepi8_epi32(vec_half_load_bytes(from, 8)));
}

LW_INLINE void vec_store_int8(int8_t *to, vec value)
{
    const __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(as_int(value)), _mm256_extracti128_si256(as_int(value), 1));
    _mm_storel_epi64((void *)to, _mm_packs_epi16(halves, halves));
}

#endif
