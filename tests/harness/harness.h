/* What a test needs beside an operator's description: to make a call from it, change it, and have it judged. */
#ifndef LANEWISE_HARNESS_H
#define LANEWISE_HARNESS_H

#include "description.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* ---- Tests. A group is an array of these that ends with {0}. ---- */

typedef struct test_case {
    const char *name;
    void (*run)(void);
    const test_operator *op;
} test_case;

/* DERIVED stands for all the tests that follow from a description, their names after `prefix`, and has it fuzzed. */
// clang-format off
#define TEST(function) {.name = #function, .run = (function)}
#define DERIVED(prefix, description) {.name = (prefix), .op = &(description)}
// clang-format on

/* Ends the running test, which counts as neither passed nor failed. */
void skip_because(const char *reason);

enum { LAST_ISA = LW_ISA_AVX512 };

/* Whether `isa` is available and LANEWISE_TEST_ISA does not name another. */
bool isa_under_test(lw_isa isa);

/* ---- Making a call (call.c), in the description's `args` ---- */

typedef enum stride_layout {
    CONTIGUOUS,
    STRIDED, /* each array at random: contiguous or padded, forwards or backwards */
    WIDE,    /* rows 8 GiB apart, so that offsets pass 2^31 elements */
    FUZZED,  /* also rows that overlap, and strides that overflow */
} stride_layout;

/* What may differ between calls of one shape. PLAIN is fp32, int32, contiguous and finite, with every array, and with
 * NULL for the empty ones. */
typedef struct variant {
    lw_dtype dtype;
    lw_index_type index_type;
    stride_layout layout;
    bool specials; /* values are small integers, so that they tie, and now and then NaN or infinite */
    bool in_place;
    int64_t absent; /* bit i leaves out the i-th optional array */
} variant;

#define PLAIN ((variant){0})

variant random_variant(lw_dtype dtype);
variant any_variant(void); /* of any float type */

/* make() is the other two, between which a test may change the scalars. */
void make(const test_operator *op, variant v, shape sizes);
void draw_call(const test_operator *op, variant v, shape sizes);
void build_call(void);

typedef struct value_list {
    const double *at;
    int64_t count;
} value_list;

#define VALUES(...) ((value_list){(const double[]){__VA_ARGS__}, COUNT(((const double[]){__VA_ARGS__}))})

/* Each sets all elements of an input, which is named by the address of its pointer. */
void give(void *input, value_list values);
void fill(void *input, element_fn *element);

/* One call, which must succeed, to prepare another operator's input. */
void run(void);

/* ---- Judging it (expect.c and check.c) ---- */

/* Results worked out by hand, which hold beside the reference's: an output's first elements, or any others. */
void expect_values(void *output, value_list values, double tolerance);
void expect_values_at(void *got, lw_dtype dtype, value_list values, double tolerance);

/* Calls the operator on each ISA, with a workspace of exactly the size it asks for. The outputs must be as expected and
 * every other byte of every array unchanged. Then all arrays are released. */
void check(void);
void check_shape(const test_operator *op, variant v, shape sizes); /* make(), then check() */

/* Also on 2, 3 and 7 threads: the pool must be used, and the outputs must not differ by a bit. Then `callers` threads,
 * if any, make the call at once on one context. */
void check_threaded(unsigned callers);

/* Also, for a small call: it stays off the pool, many threads may make it at once, its struct may be shorter or longer,
 * and a wrong struct size or a workspace that is short or lies on an output is refused. */
void check_conventions(const test_operator *op, void *args);

/* ---- Finite differences (gradient.c), for PLAIN arrays ---- */

/* `gradient`, which is then freed, is that of the sum of forward() * grad_out by `input`, which forward() reads. */
void assert_gradient(ref_array (*forward)(void), const void *grad_out, const void *input, ref_array gradient);

/* Values in random order, so far apart that no step changes which is the maximum. */
void separate_values(const void *data, int64_t count);

/* ---- Refusals (refuse.c). Each expects a status, a message and untouched arrays, and leaves `args` as it was. ---- */

void assert_error_names(const char *text);
void refuse(lw_status status, const char *text);

typedef struct member {
    const test_operator *op;
    void *args;
    const char *name;
    void *address;
    size_t bytes;
} member;

#define MEMBER_OF(op, args, name) ((member){&(op), &(args), #name, &(args).name, sizeof(__typeof__((args).name))})
#define MEMBER(args, name) MEMBER_OF(op, args, name)

void refuse_value(member m, int64_t value, lw_status status);
void refuse_count(member m, int64_t limit); /* negative, and past the limit */
void refuse_enum(member m, int32_t first_invalid);
void refuse_pointer(member m, const void *pointer);

/* Element i of an index array is `value`. The message must hold that value and `place`, such as "index[17]". */
void refuse_index(void *indices, int64_t i, int64_t value, const char *place);

/* All that the description says of one array (derived_refusals.c). */
void refuse_array(void *any);

#endif
