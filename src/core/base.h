/* Compiler attributes and integer helpers that every layer uses. */
#ifndef LW_CORE_BASE_H
#define LW_CORE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "lanewise/core.h"

_Static_assert(sizeof(void *) == 8, "lanewise needs a 64-bit target");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanewise needs a little-endian target");

/* Inlining and unrolling are forced only where they are optimized afterwards. Otherwise each copy keeps variables of
 * its own, which overflow a small stack, and a sanitizer takes minutes over them. */
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define LW_DEBUG_BUILD
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define LW_DEBUG_BUILD
#endif
#endif

#ifdef LW_DEBUG_BUILD
#define LW_INLINE static inline
#else
#define LW_INLINE static inline __attribute__((always_inline))
#endif
#define LW_NOINLINE static __attribute__((noinline))
#define LW_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { LW_CACHE_LINE = 64 };

/* 2^64 over the golden ratio: an odd multiplier that mixes well. */
#define LW_GOLDEN_RATIO UINT64_C(0x9E3779B97F4A7C15)

LW_INLINE int64_t lw_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

LW_INLINE int64_t lw_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

LW_INLINE int64_t lw_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

LW_INLINE int64_t lw_round_up(int64_t a, int64_t multiple)
{
    return lw_ceil_div(a, multiple) * multiple;
}

/* Sizes saturate at INT64_MAX, which every limit refuses, so a chain of them needs one check at its end. */
LW_INLINE int64_t lw_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

LW_INLINE int64_t lw_add(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

/* The bits needed to write `value`; 0 for 0. */
LW_INLINE int lw_bit_width(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* Tells a header that we wrote from other memory. `bytes` is a multiple of 8. */
LW_INLINE uint64_t lw_checksum(const void *data, size_t bytes)
{
    uint64_t sum = bytes;
    for (size_t i = 0; i < bytes; i += 8) {
        uint64_t word;
        memcpy(&word, (const char *)data + i, 8);
        sum = (sum ^ sum >> 29 ^ word) * LW_GOLDEN_RATIO;
    }
    return sum;
}

LW_INLINE int32_t lw_dtype_bytes(lw_dtype dtype)
{
    return dtype == LW_FLOAT32 || dtype == LW_INT32 ? 4 : dtype == LW_INT8 ? 1 : 2;
}

/* &base[elements] for an array whose type is known at run time. Like strchr, it leaves const to the caller.
 * It adds integers, because an empty array may be NULL and have any stride. */
LW_INLINE void *lw_at(const void *base, int64_t elements, lw_dtype dtype)
{
    return (void *)((uintptr_t)base + (uintptr_t)elements * (uintptr_t)lw_dtype_bytes(dtype));
}

/* A hint only: it never faults, so the address may lie outside the buffer. */
LW_INLINE void lw_prefetch(const void *base, uint64_t byte_offset)
{
    __builtin_prefetch((const void *)((uintptr_t)base + byte_offset));
}

#endif
