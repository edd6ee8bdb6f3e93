/* What an operator's file needs to describe its calls to the fuzzer.
 *
 * A trial draws the scalar arguments, builds arrays that fit them, and may then disturb the call in one way. The call
 * is either refused, with a message and no byte written, or it writes what the reference gives and nothing else. Where
 * the headers say which of the two is right, the other is a failure. */
#ifndef LANEWISE_FUZZ_H
#define LANEWISE_FUZZ_H

#include "../harness/harness.h"

/* ---- Choices (input.c). Shapes and options come from the fuzzer's bytes, and elements from a generator they seed. */

int64_t draw(int64_t low, int64_t high); /* both included; at most 2^16 values */
int64_t draw_extreme(void);              /* at or beside a power of two, of either sign */
int64_t draw_stride(int64_t cols);

#define DRAW_FROM(array) (array)[draw(0, COUNT(array) - 1)]

/* ---- Scalar arguments (fields.c) ---- */

typedef struct field {
    const char *name;
    void *address;
    size_t bytes;
    int64_t min, max; /* a value outside must be refused, whatever the other arguments are */
    int64_t usual;    /* the largest ordinary value */
} field;

enum { USUAL_ROWS = 150 };

// clang-format off
#define FIELD(member, min, max, usual) {#member, &(member), sizeof(member), min, max, usual}
// clang-format on
#define ROWS(member) FIELD(member, 0, LW_MAX_ROWS, USUAL_ROWS)
#define CHANNELS(member) FIELD(member, 0, LW_MAX_CHANNELS, MAX_WIDTH)
#define NDIM(member) FIELD(member, 1, LW_MAX_DIMS, LW_MAX_DIMS)
#define CHOICE(member, last) FIELD(member, 0, last, last)
#define DTYPE(member) CHOICE(member, LW_BFLOAT16)
#define INDEX_TYPE(member) CHOICE(member, LW_INDEX_INT64)
#define RESERVED(member) CHOICE(member, 0)
#define FREE(member) FIELD(member, INT64_MIN, INT64_MAX, 0)
#define AXES(member) FREE((member)[0]), FREE((member)[1]), FREE((member)[2]), FREE((member)[3])
#define FIELDS(...) ((const field[]){__VA_ARGS__, {0}})

void draw_fields(const field *fields);
void stretch_fields(const field *fields); /* a few may become extreme, within their limits */

/* ---- Arrays (arrays.c). Each is an allocation of its exact size, which lasts for the trial. ---- */

enum {
    OPTIONAL = 1, /* NULL may be accepted */
    IN_PLACE = 2, /* an output may be an input, if both say so */
    INDICES = 4,  /* an element may be disturbed */
    WRITTEN = 8,
    SCRATCH = 16,
};

typedef double element_fn(int64_t row, int64_t col);

double any_value(int64_t row, int64_t col);

void *input_of(element_fn *element, lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags);
void *input(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags);
void *indices(element_fn *element, lw_index_type type, int64_t rows, int64_t cols, int64_t stride);
void *output(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags);

/* A buffer with a private layout, whose size is the member after its pointer. An input is a copy of `from`, and a
 * change in its first `header_bytes` must be noticed. */
void *opaque_input(const void *from, int64_t bytes, int64_t header_bytes, int flags);
void *opaque_output(int64_t bytes);

void *allocate(int64_t bytes); /* for the caller to free() */

/* a * b for counts, or INT64_MAX if that overflows. */
int64_t times(int64_t a, int64_t b);

/* Whether the trial has time for so many steps of the reference. If not, only the size queries are run. */
bool afford(int64_t steps);

/* Whether every array so far has its elements. One that is too large is only an address. */
bool arrays_are_real(void);

/* ---- Verdicts (trial.c and outputs.c) ---- */

__attribute__((noreturn, format(printf, 1, 2))) void finding(const char *format, ...);

/* Unless the condition holds, the call must be refused. */
void require(bool condition);

/* Each of `count` elements must lie from `low` to `high`, or the call be refused. */
void require_indices(const void *list, lw_index_type type, int64_t count, int64_t low, int64_t high);
void require_offsets(const void *list, lw_index_type type, int64_t count, int64_t high); /* never falling, too */

/* For a call that only prepares or inspects another. */
void succeed(lw_status status);

const lw_context *trial_context(void);

/* While outputs are judged, every array is as it was before the call. This is where a byte's later value is. */
const void *after_call(const void *address);

/* The call was allowed to write these bytes. */
void allow(const void *address, int64_t bytes);

/* Both free `want`. compare() takes an output, which is NULL if it was not asked for, and allows its elements. */
void compare(const char *name, const void *got, int64_t stride, ref_array want);
void compare_values(const char *name, const void *got, int64_t stride, ref_array want);
void compare_count(const char *name, const int64_t *got, int64_t want);

/* ---- Operators (operators/) ---- */

typedef lw_status call_fn(const lw_context *context, const void *args);
typedef lw_status query_fn(const lw_context *context, const void *args, int64_t *bytes);

typedef struct fuzz_operator {
    const char *name; /* as its messages begin */
    call_fn *call;
    void *args;
    size_t args_bytes;
    query_fn *workspace_size; /* NULL: no workspace */
    void **workspace;
    bool loose_args; /* `args` is the fuzzer's own struct, which stands for a list of parameters */

    /* The steps of a trial, in order. Any function may be NULL. */
    const field *fields;
    void (*relate)(void); /* sets the scalars that depend on others, and those that are no integers */
    void (*build)(void);  /* sets the pointers, and no scalar but a buffer's size; fields may be extreme by now */
    void (*rules)(void);  /* require()s what the fields' limits don't say */
    void (*judge)(void);  /* compare()s each output of an accepted call */
} fuzz_operator;

#define CALL(function, arguments) \
    .name = #function, .call = (call_fn *)lw_##function, .args = &(arguments), .args_bytes = sizeof(arguments)
#define CALL_WITH_WORKSPACE(function, arguments)                                             \
    CALL(function, arguments), .workspace_size = (query_fn *)lw_##function##_workspace_size, \
                               .workspace = &(arguments).workspace

#endif
