/* What a call should write, and the verdict on what it wrote. */
#include "internal.h"

typedef struct expectation {
    const char *name;
    char *got;
    int64_t stride;
    ref_array want;       /* without values for an opaque output */
    void (*verify)(void); /* in their place */
    char *first_result;   /* this ISA's, which every other thread count must repeat */
    struct expectation *next;
} expectation;

static expectation *expectations;

static void add(expectation e)
{
    if (!e.got || !e.want.rows || !e.want.cols) {
        ref_free(&e.want);
        return;
    }
    e.stride = e.stride ? e.stride : e.want.cols;
    e.next = expectations;
    expectations = memcpy(allocate(sizeof e), &e, sizeof e);
}

void forget_expectations(void)
{
    while (expectations) {
        expectation *e = expectations;
        expectations = e->next;
        ref_free(&e->want);
        free(e->first_result);
        free(e);
    }
}

void expect(void *output, ref_array want)
{
    const array *a = array_at(output);
    if (a)
        add((expectation){a->name, pointer_of(a), a->stride ? *a->stride : 0, .want = want});
    else
        ref_free(&want);
}

void expect_opaque(void *output, void (*verify)(void))
{
    const array *a = array_at(output);
    add((expectation){a->name, pointer_of(a), .want = {1, a->row_bytes, .dtype = REF_UINT8}, .verify = verify});
}

static ref_array column_of(lw_dtype dtype, value_list values, double tolerance)
{
    const int64_t bytes = values.count * (int64_t)sizeof(double);
    const ref_array want = {values.count, 1, dtype, allocate(bytes), allocate(bytes)};
    for (int64_t i = 0; i < values.count; i++) {
        want.value[i] = values.at[i];
        want.bound[i] = tolerance;
    }
    return want;
}

void expect_count(void *output, int64_t want)
{
    expect(output, column_of(REF_INT64, VALUES((double)want), 0));
}

void expect_values_at(void *got, lw_dtype dtype, value_list values, double tolerance)
{
    assert_non_null(got);
    add((expectation){"the known result", got, .want = column_of(dtype, values, tolerance)});
}

void expect_values(void *output, value_list values, double tolerance)
{
    const array *a = array_at(output);
    expect_values_at(pointer_of(a), a->dtype, values, tolerance);
}

void assert_matches(const char *name, const ref_array *want, const void *got, int64_t stride)
{
    const ref_error error = ref_compare(want, got, stride);
    if (error.share > 1)
        finding("%s[%lld,%lld] is %.9g, not %.9g: %.3g times the bound", name, (long long)error.row,
                (long long)error.col, error.got, error.want, error.share);
}

static int64_t row_bytes(const expectation *e)
{
    return e->want.cols * ref_dtype_bytes(e->want.dtype);
}

static char *row_at(const expectation *e, int64_t row)
{
    return e->got + row * e->stride * ref_dtype_bytes(e->want.dtype);
}

static void compare_with_reference(expectation *e)
{
    assert_matches(e->name, &e->want, e->got, e->stride);
    if (!e->first_result)
        e->first_result = allocate(e->want.rows * row_bytes(e));
    for (int64_t row = 0; row < e->want.rows; row++)
        memcpy(e->first_result + row * row_bytes(e), row_at(e, row), (size_t)row_bytes(e));
}

static void compare_with_first(const expectation *e, bool any_nan)
{
    const int64_t item = ref_dtype_bytes(e->want.dtype);
    for (int64_t row = 0; row < e->want.rows; row++) {
        const char *first = e->first_result + row * row_bytes(e), *got = row_at(e, row);
        if (memcmp(first, got, (size_t)row_bytes(e)) == 0)
            continue;
        for (int64_t col = 0; col < e->want.cols; col++) {
            const double was = ref_load(first, e->want.dtype, col), is = ref_load(got, e->want.dtype, col);
            if (memcmp(first + col * item, got + col * item, (size_t)item) != 0 &&
                !(any_nan && isnan(was) && isnan(is)))
                finding("%s[%lld,%lld] is %a, but was %a in the first call", e->name, (long long)row, (long long)col,
                        is, was);
        }
    }
}

/* Undoing the expected writes readies the arrays for the next call, and leaves any other write to be seen. */
void judge_and_undo(comparison how)
{
    for (expectation *e = expectations; e; e = e->next) {
        if (!e->want.value)
            step(e->verify);
        else if (how == FIRST_RESULT)
            compare_with_reference(e);
        else
            compare_with_first(e, how == OTHER_THREADS && current.op->nan_sign_varies);
    }
    for (const expectation *e = expectations; e; e = e->next)
        for (int64_t row = 0; row < e->want.rows; row++)
            restore_bytes(row_at(e, row), row_bytes(e));
    assert_buffers_unchanged();
}
