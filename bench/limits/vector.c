/* Compiled once for each VECTOR_BITS, with contraction on, so that a multiply and an add fuse where the ISA can. */
#include "limits/limits.h"

#include <string.h>

enum {
    VECTOR_BYTES = VECTOR_BITS / 8,
    LANES = VECTOR_BITS / 32,
/* Independent sums: more than latency times pipes, and few enough to stay in registers. */
#if VECTOR_BITS == 512 || defined(__aarch64__)
    CHAINS = 24,
#else
    CHAINS = 12,
#endif
    LOADS = 4, /* in one step of a read */
    STEP_BYTES = LOADS * VECTOR_BYTES,
};

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

static float peak(int64_t rounds)
{
    /* Too small to change a sum, which so never overflows; volatile, so that the compiler cannot know. */
    const volatile float tiny = 1e-10f;
    const floats factor = (floats){0} + tiny;
    floats sums[CHAINS];
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++)
        sums[i] = factor + (float)(i + 1);
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] += sums[i] * factor;
    }
    floats total = {0};
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    float result = 0;
    for (int lane = 0; lane < LANES; lane++)
        result += total[lane];
    return result;
}

static uint32_t read_rows(const void *data, int64_t row_bytes, const int32_t *rows, int64_t num_rows)
{
    words sums[LOADS] = {{0}};
    uint32_t result = 0;
    for (int64_t i = 0; i < num_rows; i++) {
        const unsigned char *row = (const unsigned char *)data + rows[i] * row_bytes;
        int64_t done = 0;
        for (; done + STEP_BYTES <= row_bytes; done += STEP_BYTES) {
#pragma GCC unroll 4
            for (int64_t k = 0; k < LOADS; k++) {
                words loaded;
                memcpy(&loaded, row + done + k * VECTOR_BYTES, sizeof loaded);
                sums[k] += loaded;
            }
        }
        for (; done < row_bytes; done++)
            result += row[done];
    }
    const words total = sums[0] + sums[1] + sums[2] + sums[3];
    for (int lane = 0; lane < LANES; lane++)
        result += total[lane];
    return result;
}

static uint32_t read_all(const void *data, int64_t bytes)
{
    const int32_t only_row = 0;
    return read_rows(data, bytes, &only_row, 1);
}

const vector_limits VECTOR_LIMITS = {peak, (int64_t)2 * CHAINS *LANES, read_all, read_rows};
