/* Google Benchmark, for C. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct work_done {
    int64_t bytes;     /* in one run; 0: not reported */
    int64_t flops;     /* likewise */
    const char *label; /* printed after the figures */
} work_done;

/* If the filter picks this benchmark, prepare() and one run() come first, untimed. */
void harness_add(const char *name, work_done (*prepare)(void *data), void (*run)(void *data), void *data);

/* A line in the report's heading. */
void harness_note(const char *key, const char *value);

/* Takes Google Benchmark's flags, and returns the exit status. */
int harness_main(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif
