#include "random.h"

#include <string.h>

#include "support.h"

/* The high half of a 64-bit linear congruential generator, with Knuth's MMIX constants. */
static uint32_t next_bits(rng *generator)
{
    generator->state = generator->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(generator->state >> 32);
}

uint32_t random_below(rng *generator, uint32_t bound)
{
    return (uint32_t)((uint64_t)next_bits(generator) * bound >> 32);
}

float random_uniform(rng *generator, float low, float high)
{
    return low + (high - low) * ((float)(next_bits(generator) >> 8) * 0x1p-24f);
}

/* Truncates, and flushes fp16's subnormals: good enough for a random value below 1. */
static uint16_t narrow(float value, lw_dtype dtype)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (dtype == LW_BFLOAT16)
        return (uint16_t)(bits >> 16);
    const int32_t magnitude = (int32_t)((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return magnitude < (1 << 10) ? 0 : (uint16_t)((bits >> 16 & 0x8000) | magnitude);
}

void *random_values(rng *generator, int64_t count, lw_dtype dtype)
{
    void *values = allocate(count, float_bytes(dtype));
    for (int64_t i = 0; i < count; i++) {
        const float value = random_uniform(generator, -1, 1);
        if (dtype == LW_FLOAT32)
            ((float *)values)[i] = value;
        else
            ((uint16_t *)values)[i] = narrow(value, dtype);
    }
    return values;
}
