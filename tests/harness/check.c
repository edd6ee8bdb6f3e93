/* Runs a call on each ISA and judges everything that it wrote. */
#include "internal.h"

#include <stdio.h>

typedef struct expectation {
    const char *name;
    char *got;
    int64_t stride;
    ref_array want;
    void (*verify)(const void *args); /* in place of the values of `want` */
    char *first_result;               /* this ISA's, which every other thread count must repeat */
} expectation;

static expectation expectations[16];
static size_t num_expectations;
static char running[64]; /* the ISA and pool, for messages */

void expect(const char *name, void *got, int64_t stride, ref_array want)
{
    assert_true(num_expectations < COUNT(expectations));
    if (!got || want.cols == 0)
        want.rows = 0;
    expectations[num_expectations++] =
        (expectation){.name = name, .got = got, .stride = stride ? stride : want.cols, .want = want};
}

void expect_values(void *got, lw_dtype dtype, value_list values, double tolerance)
{
    ref_array want = {.rows = values.count, .cols = 1, .dtype = dtype};
    want.value = malloc((size_t)values.count * sizeof(double));
    want.bound = malloc((size_t)values.count * sizeof(double));
    if (!want.value || !want.bound)
        abort();
    for (int64_t i = 0; i < values.count; i++) {
        want.value[i] = values.at[i];
        want.bound[i] = tolerance;
    }
    expect("the known result", got, 0, want);
}

void expect_count(const char *name, int64_t *got, int64_t want)
{
    expect_values(got, REF_INT64, VALUES((double)want), 0);
    expectations[num_expectations - 1].name = name;
}

void expect_opaque(void *got, int64_t bytes, void (*verify)(const void *args))
{
    expect("an opaque output", got, 0, (ref_array){.rows = 1, .cols = bytes, .dtype = REF_UINT8});
    expectations[num_expectations - 1].verify = verify;
}

void reset_case(void)
{
    while (num_expectations > 0) {
        expectation *e = &expectations[--num_expectations];
        ref_free(&e->want);
        free(e->first_result);
    }
    release_buffers();
}

void assert_matches(const char *name, const ref_array *want, const void *got, int64_t stride)
{
    const ref_error error = ref_compare(want, got, stride);
    if (error.share > 1)
        fail_msg("%s: %s[%lld,%lld] is %.9g, not %.9g: %.3g times the bound (shape [%lld,%lld], stride %lld, dtype %d)",
                 running, name, (long long)error.row, (long long)error.col, error.got, error.want, error.share,
                 (long long)want->rows, (long long)want->cols, (long long)stride, want->dtype);
}

void set_workspace(const test_operator *op, void *args, void *workspace, int64_t bytes)
{
    memcpy((char *)args + op->workspace_offset, &workspace, sizeof workspace);
    memcpy((char *)args + op->workspace_offset + sizeof workspace, &bytes, sizeof bytes);
}

static void assert_ok(lw_status status)
{
    if (status != LW_OK)
        fail_msg("%s: refused with status %d: %s", running, status, lw_last_error());
}

static int64_t give_workspace(const test_operator *op, const lw_context *context, void *args)
{
    int64_t bytes = 0;
    if (op->workspace_size) {
        assert_ok(op->workspace_size(context, args, &bytes));
        set_workspace(op, args, bytes ? new_scratch(bytes) : NULL, bytes);
    }
    return bytes;
}

void run(const test_operator *op, void *args)
{
    give_workspace(op, NULL, args);
    assert_ok(op->call(NULL, args));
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
    free(e->first_result);
    e->first_result = malloc((size_t)(e->want.rows * row_bytes(e)) + 1);
    if (!e->first_result)
        abort();
    for (int64_t row = 0; row < e->want.rows; row++)
        memcpy(e->first_result + row * row_bytes(e), row_at(e, row), (size_t)row_bytes(e));
}

static void compare_with_first(const expectation *e)
{
    for (int64_t row = 0; row < e->want.rows; row++)
        if (memcmp(e->first_result + row * row_bytes(e), row_at(e, row), (size_t)row_bytes(e)) != 0)
            fail_msg("%s: row %lld of %s differs from that of one thread", running, (long long)row, e->name);
}

/* Undoing the expected writes readies the arrays for the next call, and leaves any other write to be seen. */
static void judge_and_undo(const void *args, bool first)
{
    expectation *const end = expectations + num_expectations;
    for (expectation *e = expectations; e < end; e++) {
        if (e->verify)
            e->verify(args);
        else if (first)
            compare_with_reference(e);
        else
            compare_with_first(e);
    }
    for (const expectation *e = expectations; e < end; e++)
        for (int64_t row = 0; row < e->want.rows; row++)
            restore_bytes(row_at(e, row), row_bytes(e));
    assert_buffers_unchanged();
}

typedef enum pool_use { MAY_USE_POOL, MUST_USE_POOL, MUST_NOT_USE_POOL } pool_use;

static void call_with_pool(const test_operator *op, void *args, lw_isa isa, test_pool pool, pool_use use)
{
    (void)snprintf(running, sizeof running, "%s on %s, %d threads%s", op->name, lw_isa_name(isa), pool.threads,
                   pool.concurrent ? "" : " in turn");
    lw_context *context = pool_context(isa, &pool);
    give_workspace(op, context, args);
    const lw_status status = op->call(context, args);
    lw_context_destroy(context);
    assert_ok(status);
    assert_false(pool.overrun);
    if (use != MAY_USE_POOL && (pool.calls > 0) != (use == MUST_USE_POOL && pool.threads > 1))
        fail_msg("%s: the pool was called %lld times", running, (long long)pool.calls);
}

static void check_pools(const test_operator *op, void *args, const test_pool *pools, size_t count, pool_use use)
{
    op->expect(args);
    save_buffers();
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        for (size_t i = 0; i < count && isa_under_test(isa); i++) {
            call_with_pool(op, args, isa, pools[i], use);
            judge_and_undo(args, i == 0);
        }
    }
}

static void assert_workspace_grows_with_threads(const test_operator *op, const void *args)
{
    int64_t bytes = 0;
    for (test_pool pool = {.threads = 1}; op->workspace_size && pool.threads <= 64; pool.threads++) {
        const int64_t before = bytes;
        lw_context *context = pool_context(lw_context_isa(NULL), &pool);
        assert_ok(op->workspace_size(context, args, &bytes));
        lw_context_destroy(context);
        assert_in_range(bytes, before, INT64_MAX);
    }
}

static void check_crowds(const test_operator *op, const void *args, unsigned callers)
{
    void *outputs[COUNT(expectations)];
    for (size_t i = 0; i < num_expectations; i++)
        outputs[i] = expectations[i].got;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++)
        if (isa_under_test(isa))
            check_crowd(op, args, isa, callers, outputs, num_expectations);
}

void check(const test_operator *op, void *args)
{
    const test_pool pool = {.threads = one_in(2) ? 1 : 3};
    check_pools(op, args, &pool, 1, MAY_USE_POOL);
    reset_case();
}

static const test_pool all_pools[] = {
    {.threads = 1}, {.threads = 2, .concurrent = true}, {.threads = 3}, {.threads = 7, .concurrent = true}};

void check_on_pools(const test_operator *op, void *args)
{
    check_pools(op, args, all_pools, COUNT(all_pools), MUST_USE_POOL);
    reset_case();
}

void check_threaded(const test_operator *op, void *args)
{
    /* These calls are large, so one small crowd for each operator will do. */
    static const test_operator *crowded;
    check_pools(op, args, all_pools, COUNT(all_pools), MUST_USE_POOL);
    assert_workspace_grows_with_threads(op, args);
    if (crowded != op)
        check_crowds(op, args, 3);
    crowded = op;
    reset_case();
}

/* The struct as a caller built against an older or newer header passes it, with 0xff where it ends. */
static void check_struct_sizes(const test_operator *op, const void *args)
{
    uint64_t words[MAX_ARGS_WORDS] = {0};
    const uint64_t size = *(const uint64_t *)args;
    assert_true(size + 16 <= sizeof words);
    memcpy(words, args, size);

    words[0] = size + 16;
    assert_ok(op->call(NULL, words));
    judge_and_undo(args, true);
    words[size / 8 + 1] = 1;
    refuse_as_given(op, words, LW_ERROR_ARGUMENT, "size");
    words[0] = 0;
    refuse_as_given(op, words, LW_ERROR_ARGUMENT, "size");

    size_t used = size / 8;
    while (words[used - 1] == 0)
        used--;
    words[0] = used * 8;
    memset(words + used, 0xff, sizeof words - used * 8);
    assert_ok(op->call(NULL, words));
    judge_and_undo(args, true);
}

void check_conventions(const test_operator *op, void *args)
{
    const test_pool pool = {.threads = 64};
    check_pools(op, args, &pool, 1, MUST_NOT_USE_POOL);
    check_crowds(op, args, MAX_THREADS_AT_ONCE);

    const int64_t bytes = give_workspace(op, NULL, args);
    check_struct_sizes(op, args);
    refuse_as_given(op, NULL, LW_ERROR_ARGUMENT, "args");
    if (op->workspace_size) {
        int64_t untouched = -1;
        assert_int_equal(op->workspace_size(NULL, NULL, &untouched), LW_ERROR_ARGUMENT);
        assert_int_equal(untouched, -1);
        assert_int_equal(op->workspace_size(NULL, args, NULL), LW_ERROR_ARGUMENT);
    }
    if (bytes > 0) {
        set_workspace(op, args, new_scratch(bytes - 1), bytes - 1);
        refuse_as_given(op, args, LW_ERROR_WORKSPACE, "workspace");
        set_workspace(op, args, new_scratch(0), -1);
        refuse_as_given(op, args, LW_ERROR_WORKSPACE, "workspace");
        set_workspace(op, args, NULL, bytes);
        refuse_as_given(op, args, LW_ERROR_WORKSPACE, "workspace");
        set_workspace(op, args, expectations[0].got, bytes);
        refuse_as_given(op, args, LW_ERROR_ARGUMENT, "workspace overlaps");
    }
    reset_case();
}
