/* Seeded values that are the same on every machine. */
#ifndef SUPPORT_INPUTS_RANDOM_H
#define SUPPORT_INPUTS_RANDOM_H

#include <lanewise/core.h>

/* Any value is a good seed. */
typedef struct rng {
    uint64_t state;
} rng;

uint32_t random_below(rng *generator, uint32_t bound);
float random_uniform(rng *generator, float low, float high);

/* `count` values from -1 to 1, stored as one of the three float types. */
void *random_values(rng *generator, int64_t count, lw_dtype dtype);

static inline int64_t float_bytes(lw_dtype dtype)
{
    return dtype == LW_FLOAT32 ? 4 : 2;
}

#endif
