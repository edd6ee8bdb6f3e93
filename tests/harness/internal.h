/* What the parts of the harness need of each other. */
#ifndef LANEWISE_HARNESS_INTERNAL_H
#define LANEWISE_HARNESS_INTERNAL_H

#include "harness.h"

#define WIDE_BYTES (INT64_C(1) << 33)

/* memory.c. Each buffer is filled with the byte `fill`. */
void *new_buffer(int64_t bytes, int64_t alignment, int fill);
void *new_wide_rows(int64_t row_bytes, int fill); /* two rows, WIDE_BYTES apart */
void *new_scratch(int64_t bytes);                 /* of any content; takes the place of the one before */
void save_buffers(void);
void restore_bytes(void *address, int64_t bytes);
void assert_buffers_unchanged(void);
void release_buffers(void);

/* pool.c */
typedef struct test_pool {
    int32_t threads;
    bool concurrent; /* a thread for each task; otherwise the caller runs them, last to first */
    int64_t calls;
    size_t most_tasks;
} test_pool;

lw_context *pool_context(lw_isa isa, test_pool *pool);

/* check.c */
void set_workspace(const test_operator *op, void *args, void *workspace, int64_t bytes);
void reset_case(void);

/* refuse.c. Leaves the workspace as it is. */
void refuse_as_given(const test_operator *op, const void *args, lw_status status, const char *text);

#endif
