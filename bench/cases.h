/* The table of what is measured. A new case is a row in cases.c, and a function that makes its job. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "jobs/jobs.h"

/* What a case is set beside. All but the first run on one thread. */
enum {
    WITH_HALVES = 1 << 0, /* itself in fp16 and bf16 */
    WITH_PLAIN = 1 << 1,  /* the plain C loop */
    WITH_COPY = 1 << 2,   /* memcpy of its input */
    WITH_READ = 1 << 3,   /* a vector read of its input, or of the same rows */
    WITH_FILL = 1 << 4,   /* memset of its output */
};

typedef struct bench_case {
    const char *name; /* operator/input */
    job (*make)(int parameter, lw_dtype dtype);
    int parameter; /* a size, a count of heads or channels, or a level */
    int beside;
} bench_case;

/* Ends with a row whose name is NULL. */
extern const bench_case bench_cases[];

#endif
