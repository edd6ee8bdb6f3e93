/* The loops of vector.c, for each width. */
#ifndef BENCH_LIMITS_VECTOR_H
#define BENCH_LIMITS_VECTOR_H

#include <stdint.h>

/* Each returns a value that depends on all of its work, so that none can be optimised away. */
typedef struct vector_limits {
    float (*peak)(int64_t rounds);
    int64_t flops_per_round;
    uint32_t (*read)(const void *data, int64_t bytes);
    uint32_t (*read_rows)(const void *data, int64_t row_bytes, const int32_t *rows, int64_t num_rows);
} vector_limits;

extern const vector_limits limits_128, limits_256, limits_512;

#endif
