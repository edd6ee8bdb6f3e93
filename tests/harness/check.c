/* Runs a valid call on each ISA and on host pools. */
#include "internal.h"

typedef enum pool_use { MAY_USE_POOL, MUST_USE_POOL, MUST_NOT_USE_POOL } pool_use;

static void call_and_judge(const void *args, comparison how)
{
    succeed(current.op->call(current.context, args));
    judge_and_undo(how);
}

static void check_restated(comparison how)
{
    uint64_t before[MAX_ARGS_WORDS];
    memcpy(before, current.args, current.op->args_bytes);
    current.op->restate();
    give_workspace();
    call_and_judge(current.args, how);
    memcpy(current.args, before, current.op->args_bytes);
}

static void check_pool(lw_isa isa, test_pool pool, pool_use use, bool first)
{
    lw_context *context = pool_context(isa, &pool);
    current.context = context;
    assert_sized_without_map(give_workspace());
    call_and_judge(current.args, first ? FIRST_RESULT : OTHER_THREADS);
    if (use != MAY_USE_POOL && (pool.calls > 0) != (use == MUST_USE_POOL && pool.threads > 1))
        finding("the pool was called %lld times", (long long)pool.calls);
    if (current.op->restate)
        check_restated(first ? SAME_THREADS : OTHER_THREADS);
    assert_false(pool.overrun);
    current.context = NULL;
    lw_context_destroy(context);
}

/* Of two multipliers for one type, that of the higher bit is chosen. */
static void check_other_multipliers(lw_isa isa)
{
    const char *last = NULL;
    lw_features all = 0;
    while (lw_feature_name(all + 1))
        all = 2 * all + 1;
    for (lw_features allowed = all;; allowed >>= 1) {
        test_pool pool = {.threads = 1, .disabled = ~allowed};
        lw_context *context = pool_context(isa, &pool);
        const char *name = current.op->multiplier(context);
        lw_context_destroy(context);
        if (last && strcmp(name, last) != 0)
            check_pool(isa, pool, MAY_USE_POOL, true);
        last = name;
        if (!allowed)
            return;
    }
}

static void check_pools(const test_pool *pools, size_t count, pool_use use, unsigned callers)
{
    current.op->expect(current.args);
    save_buffers();
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        if (!isa_under_test(isa))
            continue;
        for (size_t i = 0; i < count; i++)
            check_pool(isa, pools[i], use, i == 0);
        if (callers)
            check_crowd(isa, callers);
        if (current.op->multiplier)
            check_other_multipliers(isa);
    }
}

void check(void)
{
    check_pools(&(test_pool){.threads = one_in(2) ? 1 : 3}, 1, MAY_USE_POOL, 0);
    reset_case();
}

void check_shape(const test_operator *op, variant v, shape sizes)
{
    make(op, v, sizes);
    check();
}

static void assert_workspace_grows_with_threads(void)
{
    int64_t bytes = 0;
    for (test_pool pool = {.threads = 1}; current.op->workspace_size && pool.threads <= 64; pool.threads++) {
        const int64_t before = bytes;
        lw_context *context = pool_context(lw_context_isa(NULL), &pool);
        succeed(current.op->workspace_size(context, current.args, &bytes));
        lw_context_destroy(context);
        assert_in_range(bytes, before, INT64_MAX);
    }
}

void check_threaded(unsigned callers)
{
    static const test_pool pools[] = {
        {.threads = 1}, {.threads = 2, .concurrent = true}, {.threads = 3}, {.threads = 7, .concurrent = true}};
    check_pools(pools, COUNT(pools), MUST_USE_POOL, callers);
    assert_workspace_grows_with_threads();
    reset_case();
}

/* The struct as a caller built against an older or newer header passes it, with 0xff where it ends. */
static void check_struct_sizes(const void *args)
{
    uint64_t words[MAX_ARGS_WORDS] = {0};
    const uint64_t size = *(const uint64_t *)args;
    assert_true(size + 16 <= sizeof words);
    memcpy(words, args, size);

    words[0] = size + 16;
    call_and_judge(words, FIRST_RESULT);
    words[size / 8 + 1] = 1;
    refuse_as_given(words, LW_ERROR_ARGUMENT, "size");
    words[0] = 0;
    refuse_as_given(words, LW_ERROR_ARGUMENT, "size");

    size_t used = size / 8;
    while (words[used - 1] == 0)
        used--;
    words[0] = used * 8;
    memset(words + used, 0xff, sizeof words - used * 8);
    call_and_judge(words, FIRST_RESULT);
}

static void refuse_workspace(void *workspace, int64_t bytes, lw_status status, const char *text)
{
    set_workspace(current.args, workspace, bytes);
    refuse_as_given(current.args, status, text);
}

void check_conventions(const test_operator *op, void *args)
{
    current.op = op;
    current.args = args;
    check_pools(&(test_pool){.threads = 64}, 1, MUST_NOT_USE_POOL, MAX_THREADS_AT_ONCE);

    const int64_t bytes = give_workspace();
    check_struct_sizes(args);
    refuse_as_given(NULL, LW_ERROR_ARGUMENT, "args");
    if (op->workspace_size) {
        int64_t untouched = -1;
        assert_int_equal(op->workspace_size(NULL, NULL, &untouched), LW_ERROR_ARGUMENT);
        assert_int_equal(untouched, -1);
        assert_int_equal(op->workspace_size(NULL, args, NULL), LW_ERROR_ARGUMENT);
    }
    if (bytes > 0) {
        refuse_workspace(new_scratch(bytes - 1), bytes - 1, LW_ERROR_WORKSPACE, "workspace");
        refuse_workspace(new_scratch(0), -1, LW_ERROR_WORKSPACE, "workspace");
        refuse_workspace(NULL, bytes, LW_ERROR_WORKSPACE, "workspace");
        for (array *a = current.arrays; a->name; a++)
            if (a->flags & WRITTEN && is_passed(a))
                refuse_workspace(a->data, bytes, LW_ERROR_ARGUMENT, "workspace overlaps");
    }
    reset_case();
}
