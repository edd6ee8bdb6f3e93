/* Compiled once for each VECTOR_BITS, with contraction on, so that a multiply and an add fuse where the ISA can. */
#include "vector.h"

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
    /* Rows that are read side by side. One stream alone leaves up to half of a core's bandwidth unused. */
    STREAMS = 4,
    LINE_BYTES = 64,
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

static uint32_t read_bytes(const unsigned char *data, int64_t bytes)
{
    uint32_t sum = 0;
    for (int64_t i = 0; i < bytes; i++)
        sum += data[i];
    return sum;
}

static uint32_t read_rows(const void *data, int64_t row_bytes, const int32_t *rows, int64_t num_rows)
{
    const int64_t line_bytes = row_bytes / LINE_BYTES * LINE_BYTES;
    words sums[STREAMS] = {{0}};
    uint32_t result = 0;
    for (int64_t first = 0; first < num_rows; first += STREAMS) {
        /* A last, short set repeats its final row. */
        const unsigned char *streams[STREAMS];
#pragma GCC unroll 4
        for (int k = 0; k < STREAMS; k++) {
            streams[k] =
                (const unsigned char *)data + rows[first + k < num_rows ? first + k : num_rows - 1] * row_bytes;
            result += read_bytes(streams[k] + line_bytes, row_bytes - line_bytes);
        }
        for (int64_t line = 0; line < line_bytes; line += LINE_BYTES) {
#pragma GCC unroll 16
            for (int64_t i = 0; i < STREAMS * LINE_BYTES; i += VECTOR_BYTES) {
                words loaded;
                memcpy(&loaded, streams[i / LINE_BYTES] + line + i % LINE_BYTES, sizeof loaded);
                sums[i / LINE_BYTES] += loaded;
            }
        }
    }
    const words total = sums[0] + sums[1] + sums[2] + sums[3];
    for (int lane = 0; lane < LANES; lane++)
        result += total[lane];
    return result;
}

static uint32_t read_all(const void *data, int64_t bytes)
{
    static const int32_t quarters[STREAMS] = {0, 1, 2, 3};
    const int64_t quarter_bytes = bytes / STREAMS / LINE_BYTES * LINE_BYTES;
    const int64_t done = STREAMS * quarter_bytes;
    return read_rows(data, quarter_bytes, quarters, STREAMS) +
           read_bytes((const unsigned char *)data + done, bytes - done);
}

const vector_limits VECTOR_LIMITS = {peak, (int64_t)2 * CHAINS *LANES, read_all, read_rows};
