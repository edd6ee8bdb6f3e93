/* What the parts of the harness need of each other. */
#ifndef LANEWISE_HARNESS_INTERNAL_H
#define LANEWISE_HARNESS_INTERNAL_H

#include "harness.h"

#define WIDE_BYTES (INT64_C(1) << 33)

#ifndef __has_feature
#define __has_feature(name) 0 // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): clang's, for GCC
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __has_feature(address_sanitizer) || \
    __has_feature(thread_sanitizer)
#define SANITIZED true
#else
#define SANITIZED false
#endif

/* No argument struct is longer. */
enum { MAX_ARGS_WORDS = 64 };

/* memory.c. Each buffer is filled with the byte `fill`. */
void *new_buffer(int64_t bytes, int64_t alignment, int fill);
void *new_wide_rows(int64_t row_bytes, int fill); /* two rows, WIDE_BYTES apart */
void *new_scratch(int64_t bytes);                 /* of any content; takes the place of the one before */
typedef struct extent {
    char *data;
    int64_t bytes;
} extent;

extent array_around(const void *address); /* empty if there is none */
void save_buffers(void);
void restore_bytes(void *address, int64_t bytes);
void assert_buffers_unchanged(void);
void release_buffers(void);

/* pool.c */
enum { MAX_THREADS_AT_ONCE = 16 };

typedef struct test_pool {
    _Atomic int64_t calls;
    int32_t threads;
    bool concurrent;      /* a thread for each task; otherwise the caller runs them, last to first */
    _Atomic bool overrun; /* it was given more tasks than `threads` */
} test_pool;

lw_context *pool_context(lw_isa isa, test_pool *pool);
void run_on_small_stacks(lw_task_fn task, void *data, size_t count); /* a thread for each task, all at once */

/* crowd.c. `count` threads make one call at once on one context, each with its own workspace and its own copy of the
 * arrays that hold `outputs`. All must get what a lone caller gets. */
void check_crowd(const test_operator *op, const void *args, lw_isa isa, unsigned count, void *const *outputs,
                 size_t num_outputs);

/* check.c */
void set_workspace(const test_operator *op, void *args, void *workspace, int64_t bytes);
void reset_case(void);

/* refuse.c. Leaves the workspace as it is. */
void refuse_as_given(const test_operator *op, const void *args, lw_status status, const char *text);

#endif
