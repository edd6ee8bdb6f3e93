/* How an operator is described: its scalars, its arrays, its rules and its reference. The tests (harness.h) and the
 * fuzzer (../fuzz) both make their calls from this. */
#ifndef LANEWISE_HARNESS_DESCRIPTION_H
#define LANEWISE_HARNESS_DESCRIPTION_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "reference/reference.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

/* ---- Chance (random.c). Each test starts from the seed, so it fails alone as it did among the others. ---- */

/* For elements. Both ends are included. */
int64_t random_int(int64_t low, int64_t high);
double random_real(double low, double high);
bool one_in(int64_t chances);

/* For sizes and options, which the fuzzer steers. At most 2^16 values. */
int64_t draw(int64_t low, int64_t high);
#define DRAW_FROM(array) (array)[draw(0, COUNT(array) - 1)]

/* ---- Scalars (fields.c) ---- */

enum {
    MAX_WIDTH = 137, /* two repeats of 64 lanes, one block and one lane */
    USUAL_ROWS = 150,
};

typedef enum field_kind {
    FIELD_SIZE,       /* LW_ERROR_ARGUMENT below its range, LW_ERROR_LIMIT above */
    FIELD_CHOICE,     /* LW_ERROR_ARGUMENT on either side */
    FIELD_DTYPE,      /* a choice that a test makes by its variant */
    FIELD_INDEX_TYPE, /* likewise */
    FIELD_FREE,       /* only the operator's rules judge it */
    FIELD_KNOB,       /* no argument, but a variable that shapes the inputs */
} field_kind;

typedef struct field {
    const char *name;
    void *address;
    size_t bytes;
    field_kind kind;
    int64_t min, max; /* a value outside must be refused, whatever the other arguments are */
    int64_t usual;    /* the largest ordinary value */
} field;

// clang-format off
#define FIELD(member, kind, min, max, usual) {#member, &(member), sizeof(member), kind, min, max, usual}
// clang-format on
#define SIZE(member, min, max, usual) FIELD(member, FIELD_SIZE, min, max, usual)
#define ROWS(member) SIZE(member, 0, LW_MAX_ROWS, USUAL_ROWS)
#define CHANNELS(member) SIZE(member, 0, LW_MAX_CHANNELS, MAX_WIDTH)
#define NDIM(member) SIZE(member, 1, LW_MAX_DIMS, LW_MAX_DIMS)
#define CHOICE(member, last) FIELD(member, FIELD_CHOICE, 0, last, last)
#define RESERVED(member) CHOICE(member, 0)
#define DTYPE(member, last) FIELD(member, FIELD_DTYPE, 0, last, last)
#define INDEX_TYPE(member) FIELD(member, FIELD_INDEX_TYPE, 0, LW_INDEX_INT64, LW_INDEX_INT64)
#define FREE(member) FIELD(member, FIELD_FREE, INT64_MIN, INT64_MAX, 0)
// NOLINTNEXTLINE(bugprone-macro-parentheses): they would be part of the names
#define AXES(member) FREE(member[0]), FREE(member[1]), FREE(member[2]), FREE(member[3])
#define KNOB(variable, min, usual) FIELD(variable, FIELD_KNOB, min, usual, usual)
#define FIELDS(...) ((const field[]){__VA_ARGS__, {0}})

/* Values for the leading fields, in their order. The other fields are 0 in a plain call, and otherwise drawn. */
typedef const int64_t *shape;

#define UP_TO(high) (-(high)) /* at random, from 1 */
#define ANY (INT64_MIN + 2)   /* an ordinary value, at random */
#define EVERY (INT64_MIN + 1) /* each ordinary value up to MAX_WIDTH, in turn; for a description's shapes */
#define SHAPE_END INT64_MIN
#define SHAPE(...) ((const int64_t[]){__VA_ARGS__, SHAPE_END})
#define SHAPES(...) ((const shape[]){__VA_ARGS__, NULL})

/* ---- Arrays (arrays.c). Each is just as large as the scalars say, and lasts until its call is judged. ---- */

enum {
    OPTIONAL = 1 << 0,    /* some calls leave it out */
    NULLABLE = 1 << 1,    /* it is always given, but NULL need not be refused */
    IN_PLACE = 1 << 2,    /* an output may be an earlier input, if both say so */
    SORTED = 1 << 3,      /* this list happens to be */
    RISING = 1 << 4,      /* this list must never fall */
    PERMUTATION = 1 << 5, /* this list must name each row once */
    /* The macros below set these. */
    WRITTEN = 1 << 6,
    INDEXES = 1 << 7,
    BOUNDED = 1 << 8,
    OPAQUE = 1 << 9,
    SCRATCH = 1 << 10,
    SPANNING = 1 << 11,
};

typedef double element_fn(int64_t row, int64_t col);
typedef int64_t index_fn(int64_t row, int64_t col);

typedef struct array {
    const char *name;
    void *member;   /* the address of its pointer */
    int role;       /* the flags that the macros set */
    lw_dtype dtype; /* for indices, an lw_index_type until the array is added */
    int64_t rows, cols;
    int64_t *stride; /* the member, which is then drawn; NULL: contiguous */
    int flags;
    element_fn *element;  /* NULL: any value of the type */
    index_fn *index;      /* NULL: any from 0 to `high` */
    int64_t high;         /* of a list, whose elements must lie from 0 to this */
    int64_t header_bytes; /* of an opaque input: a change in these must be noticed */
    /* Where it was put. An array that is empty or too large has no rows. */
    char *data;
    int64_t alignment, row_bytes, step_bytes;
} array;

void add_array(array a);
void add_opaque(array a, const void *from);

/* Each sets the pointer `m`. After its type and shape come any of the members from `stride` to `index`. */
#define ARRAY(m, ...) ((array){.name = #m, .member = (void *)&(m), .role = __VA_ARGS__})
#define INPUT(m, dtype, rows, ...) add_array(ARRAY(m, 0, dtype, rows, __VA_ARGS__))
#define OUTPUT(m, dtype, rows, ...) add_array(ARRAY(m, WRITTEN, dtype, rows, __VA_ARGS__))
#define INDICES(m, type, rows, ...) add_array(ARRAY(m, INDEXES, type, rows, __VA_ARGS__))
#define LIST(m, type, count, ...) add_array(ARRAY(m, INDEXES | BOUNDED, type, count, 1, .high = __VA_ARGS__))

/* Where each of `groups` runs begins, from 0, and then `total`. */
#define PTR(m, type, groups, total, more_flags) \
    LIST(m, type, (groups) + ((groups) < INT64_MAX), total, .flags = RISING | SPANNING | (more_flags))

/* A buffer with a private layout. These also set the member after `m`, which is its size. */
#define OPAQUE_INPUT(m, from, ...) add_opaque(ARRAY(m, OPAQUE, REF_UINT8, 1, __VA_ARGS__), from)
#define OPAQUE_OUTPUT(m, bytes) add_opaque(ARRAY(m, OPAQUE | WRITTEN, REF_UINT8, 1, bytes), NULL)

double any_value(int64_t row, int64_t col);

/* These write through an argument's const pointer, which is sound for the arrays above. */
void set_value(const void *data, lw_dtype dtype, int64_t i, double value);
void set_index(const void *data, lw_index_type type, int64_t i, int64_t value);

/* Watched as an array is, for a call that only prepares or inspects another. */
void *new_bytes(int64_t bytes);

/* ---- The call that is being made (call.c) ---- */

bool fuzzing(void);
bool vary(int64_t chances);    /* one time in so many, but never in a plain call */
bool mistake(int64_t chances); /* likewise, but only for the fuzzer: what follows may make the call invalid */

/* a * b for counts, or INT64_MAX if that overflows. */
int64_t times(int64_t a, int64_t b);

/* Whether there is time for so many steps of the reference. If not, the fuzzer runs only the size queries. */
bool afford(int64_t steps);

/* Whether every array so far has its elements. One that is too large is only an address. */
bool arrays_are_real(void);

/* Unless the condition holds, the call must be refused. */
void require(bool condition);

const lw_context *call_context(void);

/* Fails, and prints the call. */
__attribute__((noreturn, format(printf, 1, 2))) void finding(const char *format, ...);
void succeed(lw_status status);

/* ---- Results (expect.c). An output is named by the address of its pointer, and may have been left out. ---- */

void expect(void *output, ref_array want); /* frees `want` */
void expect_count(void *output, int64_t want);
void expect_opaque(void *output, void (*verify)(void)); /* `verify`, if any, judges it after each call */

void assert_matches(const char *name, const ref_array *want, const void *got, int64_t stride);

/* ---- Operators ---- */

typedef lw_status call_fn(const lw_context *context, const void *args);
typedef lw_status query_fn(const lw_context *context, const void *args, int64_t *bytes);

/* What the derived tests run. Any may be NULL. */
typedef struct shape_lists {
    const shape *checked; /* against the reference, in every dtype and layout */
    const shape *small;   /* too small for the pool, with three rows or more: every option and every refusal */
    const shape *wide;    /* with two rows in each strided array: offsets past 2^31 */
    const shape *large;   /* large enough for the pool */
} shape_lists;

typedef struct test_operator {
    const char *name; /* as its messages begin */
    call_fn *call;
    void *args;
    size_t args_bytes;
    query_fn *workspace_size; /* NULL: no workspace */
    size_t workspace_offset;  /* of the member `workspace`, which `workspace_bytes` follows */

    /* The steps of a call, in order. Any function may be NULL. */
    const field *fields;
    void (*relate)(void);             /* sets the scalars that depend on others, and those that are no integers */
    void (*build)(void);              /* adds the arrays; the fuzzer may have made fields extreme by now */
    void (*rules)(void);              /* require()s what the fields and the arrays don't say */
    void (*expect)(const void *args); /* expect()s each output */
    void (*restate)(void);            /* turns the call into another, which must give the same bits */
    const char *(*multiplier)(const lw_context *context); /* its name; each that the CPU has is checked */
    bool nan_sign_varies; /* with the number of threads, where NaNs of both signs meet in a sum */

    const shape_lists *shapes;
} test_operator;

#define CALL(function, arguments) \
    .name = #function, .call = (call_fn *)lw_##function, .args = &(arguments), .args_bytes = sizeof(arguments)
#define CALL_WITH_WORKSPACE(function, arguments)                                             \
    CALL(function, arguments), .workspace_size = (query_fn *)lw_##function##_workspace_size, \
                               .workspace_offset = offsetof(lw_##function##_args, workspace)

#endif
