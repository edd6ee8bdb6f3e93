/* Stands in for the compiler's header, so that src/avx512 builds unchanged for a CPU without AVX-512. SIMDe does most
 * of it; the rest is what its version 0.7.4 lacks. Masked accesses touch only their own lanes, as on hardware. */
#ifndef TESTS_EMULATED_IMMINTRIN_H
#define TESTS_EMULATED_IMMINTRIN_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

#include "reference/reference.h"

#define __mmask16 simde__mmask16
#define EMULATED static __attribute__((noinline, unused))

typedef union lanes {
    simde__m512 floats;
    simde__m512i ints;
    simde__m256 half_floats[2];
    simde__m256i half_ints[2];
    simde__m128i quarter_ints[4];
    float f32[16];
    uint32_t u32[16];
    uint16_t u16[32];
} lanes;

EMULATED lanes load_words(uint32_t mask, const void *from)
{
    lanes result = {.u32 = {0}};
    for (int i = 0; i < 32; i++)
        if (mask >> i & 1)
            memcpy(&result.u16[i], (const char *)from + 2 * i, 2);
    return result;
}

EMULATED void store_words(void *to, uint32_t mask, lanes value)
{
    for (int i = 0; i < 32; i++)
        if (mask >> i & 1)
            memcpy((char *)to + 2 * i, &value.u16[i], 2);
}

EMULATED void stream(void *to, simde__m512 value)
{
    if ((uintptr_t)to % sizeof value)
        __builtin_trap();
    memcpy(to, &value, sizeof value);
}

EMULATED float add_lanes(lanes value)
{
    for (int width = 8; width; width /= 2)
        for (int i = 0; i < width; i++)
            value.f32[i] += value.f32[i + width];
    return value.f32[0];
}

/* Applies a 256-bit operation to each half. */
#define HALVES(to, operation, value, from) ((lanes){.to = {operation((value).from[0]), operation((value).from[1])}})

EMULATED simde__m256i narrow_words(lanes value)
{
    for (int i = 0; i < 16; i++)
        value.u16[i] = (uint16_t)value.u32[i];
    return value.half_ints[0];
}

EMULATED simde__m512i widen_bytes(simde__m128i value)
{
    return (lanes){
        .half_ints = {simde_mm256_cvtepi8_epi32(value), simde_mm256_cvtepi8_epi32(simde_mm_srli_si128(value, 8))}}
        .ints;
}

/* SIMDe's own conversion to fp16 does not round to nearest even. */
EMULATED simde__m256i to_f16(lanes value)
{
    lanes result = {.u32 = {0}};
    for (int i = 0; i < 16; i++)
        ref_store(result.u16, LW_FLOAT16, i, value.f32[i]);
    return result.half_ints[0];
}

/* The upper pair is added first, each with one rounding. The hardware also flushes subnormals. */
EMULATED simde__m512 dot_pairs(lanes sum, lanes a, lanes b)
{
    for (int i = 31; i >= 0; i--)
        sum.f32[i / 2] = (float)(sum.f32[i / 2] + ref_load(a.u16, LW_BFLOAT16, i) * ref_load(b.u16, LW_BFLOAT16, i));
    return sum.floats;
}

#define FLOATS(value) ((lanes){.floats = (value)})
#define INTS(value) ((lanes){.ints = (value)})
#define HALF(value) ((lanes){.half_ints = {(value)}})

#define _mm512_maskz_loadu_epi16(mask, from) load_words(mask, from).ints
#define _mm256_maskz_loadu_epi16(mask, from) load_words(mask, from).half_ints[0]
#define _mm512_mask_storeu_epi16(to, mask, value) store_words(to, mask, INTS(value))
#define _mm256_mask_storeu_epi16(to, mask, value) store_words(to, mask, HALF(value))
#undef _mm512_dpbf16_ps
#define __m512bh simde__m512
#define _mm512_dpbf16_ps(sum, a, b) dot_pairs(FLOATS(sum), FLOATS(a), FLOATS(b))
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm512_cvtepi8_epi32(value) widen_bytes(value)
#define _mm512_zextsi256_si512(value) HALF(value).ints
#define _mm512_stream_ps(to, value) stream(to, value)
#define _mm512_cvtss_f32(value) FLOATS(value).f32[0]
#define _mm512_reduce_add_ps(value) add_lanes(FLOATS(value))
#define _mm512_cvtepi32_epi16(value) narrow_words(INTS(value))
#define _mm512_cvtps_ph(value, rounding) to_f16(FLOATS(value))
#define _mm512_cvttps_epi32(value) HALVES(half_ints, simde_mm256_cvttps_epi32, FLOATS(value), half_floats).ints
#define _mm512_cvtepi32_ps(value) HALVES(half_floats, simde_mm256_cvtepi32_ps, INTS(value), half_ints).floats
#define _mm512_cvtepu16_epi32(value) HALVES(half_ints, simde_mm256_cvtepu16_epi32, HALF(value), quarter_ints).ints
#define _mm512_cvtph_ps(value) HALVES(half_floats, simde_mm256_cvtph_ps, HALF(value), quarter_ints).floats

#endif
