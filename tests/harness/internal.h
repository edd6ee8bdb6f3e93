/* What the parts of the harness, and the fuzzer, need of each other. */
#ifndef LANEWISE_HARNESS_INTERNAL_H
#define LANEWISE_HARNESS_INTERNAL_H

#include "harness.h"

#define WIDE_BYTES (INT64_C(1) << 33)

/* No argument struct is longer. */
enum { MAX_ARGS_WORDS = 64 };

/* call.c */
typedef enum verdict { MUST_ACCEPT, MAY_REFUSE, MUST_REFUSE } verdict;

extern struct current_call {
    const test_operator *op;
    void *args;
    variant variant;
    const lw_context *context;
    array arrays[MAX_ARGS_WORDS]; /* up to one without a name */
    int num_optional;
    /* The rest is the fuzzer's. */
    const char *disturbance;
    verdict verdict;
    bool bad_field;  /* so the size query must refuse too */
    bool large;      /* has the sizes and the time for a call that is split into tasks */
    bool too_large;  /* to be run */
    bool overflowed; /* an array's size passes 64 bits */
    size_t cut;      /* so many bytes at the end of the struct are not passed */
} current;

void step(void (*function)(void)); /* which may be NULL */
void set_workspace(void *args, void *workspace, int64_t bytes);
void add_workspace(int64_t bytes);
int64_t give_workspace(void); /* of the size that the operator asks for */
void reset_case(void);

/* random.c. draw() takes its choices from `data` while that lasts. */
void seed_random(uint64_t seed);
void steer_draws(const uint8_t *data, size_t size);
int64_t draw_extreme(void); /* at or beside a power of two, of either sign */
void shuffle(void *data, lw_index_type type, int64_t count);

/* fields.c */
const char *member_name(const char *expression); /* "x", for "args.x" or "*x" */
int64_t get_field(const field *f);
void set_field(const field *f, int64_t value);
int64_t clamped(const field *f, int64_t value);
const field *draw_argument(const field *fields); /* never a knob */
void draw_fields(const field *fields, shape sizes);
void stretch_fields(const field *fields); /* a few may become extreme, within their limits */

/* arrays.c */
array *array_at(const void *pointer_address);
char *pointer_of(const array *a); /* as it is now */
void point(const array *a, const void *pointer);
bool is_passed(const array *a); /* it has rows, and the struct points to it */
lw_index_type index_type_of(const array *a);
int64_t extent_bytes(const array *a);

/* memory.c. Each buffer is filled with the byte `content`. */
void *new_buffer(int64_t bytes, int64_t alignment, int content);
void *new_wide_rows(int64_t row_bytes, int content); /* two rows, WIDE_BYTES apart */
void *new_scratch(int64_t bytes);                    /* of any content; takes the place of the one before */
void *allocate(int64_t bytes);                       /* for the caller to free() */

typedef struct extent {
    char *data;
    int64_t bytes;
} extent;

extent buffer_around(const void *address); /* empty if there is none */
void save_buffers(void);
void swap_with_saved(void);
void restore_bytes(void *address, int64_t bytes);
void assert_buffers_unchanged(void);
void release_buffers(void);

/* expect.c. The first result is compared with the reference, and any other with the first. */
typedef enum comparison { FIRST_RESULT, SAME_THREADS, OTHER_THREADS } comparison;

void judge_and_undo(comparison how);
void forget_expectations(void);

/* pool.c */
enum { MAX_THREADS_AT_ONCE = 16 };

typedef struct test_pool {
    _Atomic int64_t calls;
    int32_t threads;
    bool concurrent;      /* a thread for each task; otherwise the caller runs them, last to first */
    _Atomic bool overrun; /* it was given more tasks than `threads` */
    lw_features disabled;
} test_pool;

lw_context *pool_context(lw_isa isa, test_pool *pool);
void run_on_small_stacks(lw_task_fn task, void *data, size_t count); /* a thread for each task, all at once */

/* crowd.c. `count` threads make the call at once on one context, each with its own workspace and outputs. All must get
 * what a lone caller gets. */
void check_crowd(lw_isa isa, unsigned count);

/* refuse.c */
void assert_explained(lw_status status);
void refuse_as_given(const void *args, lw_status status, const char *text); /* leaves the workspace as it is */

/* derived.c and derived_refusals.c */
typedef struct derived_test {
    const char *name;
    size_t shapes_offset; /* of its list, in shape_lists */
    void (*run)(const test_operator *op, shape sizes);
    bool first_shape_only;
} derived_test;

enum { DERIVED_TESTS = 7 };

extern const derived_test derived_tests[DERIVED_TESTS];
const shape *shapes_for(const derived_test *test, const test_operator *op);
void run_derived(const derived_test *test, const test_operator *op);
void every_refusal(const test_operator *op, shape sizes);
lw_dtype last_dtype(const test_operator *op);

/* sizes.c */
void sizes_never_fall(const test_operator *op, shape sizes);
void assert_sized_without_map(int64_t bytes); /* as the call needs with its map, if it has one */

/* selection.c */
extern int skipped_tests;
const char *only_isa(void); /* LANEWISE_TEST_ISA, or NULL */

#endif
