/* What the tests share. An operator's file describes it in a `test_operator` named `op`, builds arguments from the
 * arrays below, and hands them to check(). */
#ifndef LANEWISE_HARNESS_H
#define LANEWISE_HARNESS_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "reference/reference.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

/* ---- Tests (../main.c) ---- */

typedef struct test_case {
    const char *name;
    void (*run)(void);
} test_case;

/* A group is an array of these that ends with {0}. */
// clang-format off
#define TEST(function) {#function, function}
// clang-format on

/* Ends the running test, which counts as neither passed nor failed. */
void skip_because(const char *reason);

/* Whether `isa` is available and LANEWISE_TEST_ISA does not name another. */
bool isa_under_test(lw_isa isa);

/* ---- Random inputs (inputs.c). Each test starts from the seed, so it fails alone as it did among the others. ---- */

/* Widths run from 0 to this: two repeats of 64 lanes, one block and one lane. */
enum { MAX_WIDTH = 137 };

void seed_random(uint64_t seed);
int64_t random_int(int64_t low, int64_t high); /* both included */
double random_real(double low, double high);
bool one_in(int64_t chances);
void shuffle(void *array, lw_index_type type, int64_t count);

typedef enum stride_layout {
    CONTIGUOUS,
    STRIDED, /* each array at random: contiguous or padded, forwards or backwards */
    WIDE,    /* rows 8 GiB apart, so that offsets pass 2^31 elements; for arrays of two rows */
} stride_layout;

/* What may differ between calls of one shape. PLAIN is fp32, int32, contiguous and finite. */
typedef struct variant {
    lw_dtype dtype;
    lw_index_type index_type;
    stride_layout layout;
    bool specials; /* some values are NaN, infinite, zero or tied */
} variant;

#define PLAIN ((variant){0})

variant random_variant(lw_dtype dtype);
variant any_variant(void); /* of any float type */
int64_t pick_stride(variant v, int64_t cols);

/* Arrays lie between guard pages and last until the next check. Each pointer addresses logical element 0, and a stride
 * of 0 means contiguous. An empty array may be NULL. */
void *new_input(variant v, int64_t rows, int64_t cols, int64_t stride);
void *new_indices(variant v, int64_t rows, int64_t cols, int64_t stride, int64_t low, int64_t high);
void *new_offsets(variant v, int64_t count, int64_t low, int64_t high); /* never falling */
void *new_output(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride);

typedef struct value_list {
    const double *at;
    int64_t count;
} value_list;

#define VALUES(...) ((value_list){(const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__}))})

void *array_of(lw_dtype dtype, value_list values);

/* These write through an argument's const pointer, which is sound for the arrays above. */
void set_value(const void *array, lw_dtype dtype, int64_t i, double value);
void set_index(const void *array, lw_index_type type, int64_t i, int64_t value);

/* ---- Checks (check.c) ---- */

typedef struct test_operator {
    const char *name; /* as its messages begin */
    lw_status (*call)(const lw_context *context, const void *args);
    void (*expect)(const void *args); /* calls expect() for each output */
    /* The rest is 0 for an operator without a workspace. */
    lw_status (*workspace_size)(const lw_context *context, const void *args, int64_t *bytes);
    size_t workspace_offset; /* of the member `workspace`, which `workspace_bytes` follows */
} test_operator;

/* The next check compares `got` with `want`, which it then frees. A NULL `got` is an output that was not asked for. */
void expect(const char *name, void *got, int64_t stride, ref_array want);

/* Values worked out by hand, which hold beside the reference's. */
void expect_values(void *got, lw_dtype dtype, value_list values, double tolerance);
void expect_count(const char *name, int64_t *got, int64_t want);

/* For an output with a private layout: `verify` judges it after each call. */
void expect_opaque(void *got, int64_t bytes, void (*verify)(const void *args));

void assert_matches(const char *name, const ref_array *want, const void *got, int64_t stride);

/* Calls the operator on each ISA, with a workspace of exactly the size it asks for. The outputs must be as expected and
 * every other byte of every array unchanged. Then all arrays are released. */
void check(const test_operator *op, void *args);

/* Also on 2, 3 and 7 threads: the pool must be used, and the outputs must not differ by a bit. */
void check_on_pools(const test_operator *op, void *args);

/* Also from several threads at once, with small stacks, on one context. So `call` may not use the harness. */
void check_threaded(const test_operator *op, void *args);

/* Also, for a small call: it stays off the pool, many threads may make it at once, its struct may be shorter or longer,
 * and a wrong struct size or a workspace that is short or lies on an output is refused. */
void check_conventions(const test_operator *op, void *args);

/* One call, which must succeed, to prepare another operator's input. */
void run(const test_operator *op, void *args);

/* ---- Finite differences (gradient.c), for PLAIN arrays ---- */

typedef struct differentiable {
    ref_array (*forward)(const void *args);
    const void *args, *grad_out;
} differentiable;

/* `gradient`, which is then freed, is that of the sum of forward(args) * grad_out by `input`, an array of args. */
void assert_gradient(differentiable f, const char *name, const void *input, ref_array gradient);

/* Values in random order, so far apart that no step changes which is the maximum. */
void separate_values(const void *array, int64_t count);

/* ---- Refusals (refuse.c). Each expects a status, a message and untouched arrays, and leaves `args` as it was. ---- */

void assert_error_names(const char *text);
void refuse(const test_operator *op, void *args, lw_status status, const char *text);

typedef struct member {
    const test_operator *op;
    void *args;
    const char *name;
    void *address;
    size_t bytes;
} member;

#define MEMBER_OF(op, args, name) ((member){&(op), &(args), #name, &(args).name, sizeof(__typeof__((args).name))})
#define MEMBER(args, name) MEMBER_OF(op, args, name)
#define BACKWARD(args, name) MEMBER_OF(backward_op, args, name)

void refuse_value(member m, int64_t value, lw_status status);
void refuse_count(member m, int64_t limit); /* negative, and past the limit */
void refuse_enum(member m, int32_t first_invalid);
void refuse_pointer(member m, const void *pointer);
void refuse_array(member m);                       /* NULL, and off its element's alignment */
void refuse_stride(member m);                      /* offsets that overflow; the array needs two rows */
void refuse_output_stride(member m, int64_t cols); /* also rows that overlap */

/* Element i of an index array is `value`. The message must hold that value and `place`, such as "index[17]". */
void refuse_index(member m, lw_index_type type, int64_t i, int64_t value, const char *place);

#endif
