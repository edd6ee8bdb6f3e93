/* What the machine can do at best, to set beside each operator. These link to libc alone. */
#ifndef BENCH_LIMITS_H
#define BENCH_LIMITS_H

#include <lanewise/core.h>

/* Each returns a value that depends on all of its work, so that none can be optimised away. */
typedef struct vector_limits {
    /* Multiplies and adds in registers only. */
    float (*peak)(int64_t rounds);
    int64_t flops_per_round;
    /* Loads every byte once. */
    uint32_t (*read)(const void *data, int64_t bytes);
    uint32_t (*read_rows)(const void *data, int64_t row_bytes, const int32_t *rows, int64_t num_rows);
} vector_limits;

/* `isa` must be available, and not LW_ISA_BEST. */
const vector_limits *limits_for(lw_isa isa);

void limit_copy(void *out, const void *data, int64_t bytes);
void limit_fill(void *out, int64_t bytes);

#endif
