#include "groups.h"

#include <pthread.h>
#include <stdio.h>

static void names_and_version(void)
{
    static const char *const names[LAST_ISA + 1] = {"best", "generic", "neon", "avx2", "avx512"};
    for (lw_isa isa = 0; isa < (lw_isa)COUNT(names); isa++)
        assert_string_equal(lw_isa_name(isa), names[isa]);
    assert_null(lw_isa_name(COUNT(names)));
    assert_null(lw_isa_name(-1));
    assert_int_equal(lw_isa_available(LW_ISA_GENERIC), 1);
    assert_int_equal(lw_isa_available(COUNT(names)), 0);
    assert_int_equal(lw_isa_available(-1), 0);
    char version[32];
    (void)snprintf(version, sizeof version, "%d.%d.%d", LW_VERSION_MAJOR, LW_VERSION_MINOR, LW_VERSION_PATCH);
    assert_string_equal(lw_version(), version);
}

static void isa_is_a_cap(void)
{
    lw_isa best = LW_ISA_GENERIC;
    for (lw_isa cap = LW_ISA_GENERIC; lw_isa_name(cap); cap++) {
        const lw_context_args args = {.size = sizeof args, .isa = cap};
        lw_context *context = NULL;
        best = lw_isa_available(cap) ? cap : best;
        assert_int_equal(lw_context_create(&args, &context), LW_OK);
        assert_int_equal(lw_context_isa(context), best);
        assert_int_equal(lw_context_threads(context), 1);
        lw_context_destroy(context);
    }
    assert_int_equal(lw_context_isa(NULL), best);
    assert_int_equal(lw_context_threads(NULL), 1);
    lw_context_destroy(NULL);
}

static lw_context *without(lw_isa isa, lw_features features)
{
    const lw_context_args args = {.size = sizeof args, .isa = isa, .disabled_features = features};
    lw_context *context = NULL;
    assert_int_equal(lw_context_create(&args, &context), LW_OK);
    return context;
}

static lw_features features_left(lw_isa isa, lw_features disabled)
{
    lw_context *context = without(isa, disabled);
    const lw_features features = lw_context_features(context);
    lw_context_destroy(context);
    return features;
}

static void features_have_names_and_can_be_disabled(void)
{
    const lw_features all = lw_context_features(NULL), unknown = (lw_features)1 << 63;
    assert_string_equal(lw_feature_name(LW_FEATURE_BF16_DOT), "bf16_dot");
    assert_true(!lw_feature_name(0) && !lw_feature_name(unknown) && !lw_feature_name(3));
    assert_int_equal(features_left(LW_ISA_BEST, unknown), all);
    assert_int_equal(features_left(LW_ISA_BEST, LW_FEATURE_BF16_DOT), all & ~(lw_features)LW_FEATURE_BF16_DOT);
    assert_int_equal(features_left(LW_ISA_GENERIC, 0), 0);
}

/* The dot product keeps bf16 weights as they are, and the plain multiplier widens them. */
static void features_choose_the_multiplier(void)
{
    const lw_pack_weight_args args = {
        .size = sizeof args, .in_channels = 64, .out_channels = 64, .kernel_size = {3}, .dtype = LW_BFLOAT16};
    lw_context *plain = without(LW_ISA_BEST, LW_FEATURE_BF16_DOT);
    int64_t best_bytes = 0, plain_bytes = 0;
    assert_int_equal(lw_pack_weight_size(NULL, &args, &best_bytes), LW_OK);
    assert_int_equal(lw_pack_weight_size(plain, &args, &plain_bytes), LW_OK);
    assert_int_equal(best_bytes < plain_bytes, lw_context_features(NULL) & LW_FEATURE_BF16_DOT);
    lw_context_destroy(plain);
}

static void unused_pool(void *pool, lw_task_fn task, void *data, size_t count)
{
    (void)pool, (void)task, (void)data, (void)count;
    fail();
}

static lw_status create(const lw_context *unused, const void *args)
{
    (void)unused;
    lw_context *context = NULL;
    const lw_status status = lw_context_create(args, &context);
    assert_true((context != NULL) == (status == LW_OK));
    lw_context_destroy(context);
    return status;
}

static void expect_nothing(const void *args)
{
    (void)args;
}

static const test_operator op = {.name = "context_create", .call = create, .expect = expect_nothing};

static void refusals(void)
{
    lw_context_args args = {.size = sizeof args, .threads = 2, .parallel_for = unused_pool};
    refuse_enum(MEMBER(args, isa), LAST_ISA + 1);
    refuse_value(MEMBER(args, threads), -1, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, threads), LW_MAX_THREADS + 1, LW_ERROR_LIMIT);
    refuse_pointer(MEMBER(args, parallel_for), NULL);
    assert_int_equal(lw_context_create(&args, NULL), LW_ERROR_ARGUMENT);
    check_conventions(&op, &args);
}

static void *refuse_on_a_new_thread(void *started_clean)
{
    *(bool *)started_clean = !strstr(lw_last_error(), "rows");
    const lw_ger_args args = {.size = sizeof args, .cols = -1};
    (void)lw_ger(NULL, &args);
    return NULL;
}

static void last_error_belongs_to_its_thread(void)
{
    lw_ger_args args = {.size = sizeof args, .rows = -1};
    assert_int_equal(lw_ger(NULL, &args), LW_ERROR_ARGUMENT);
    pthread_t thread;
    bool started_clean = false;
    assert_int_equal(pthread_create(&thread, NULL, refuse_on_a_new_thread, &started_clean), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(started_clean);
    args.rows = 0;
    assert_int_equal(lw_ger(NULL, &args), LW_OK);
    assert_error_names("rows");
}

const test_case context_tests[] = {
    TEST(names_and_version),
    TEST(isa_is_a_cap),
    TEST(features_have_names_and_can_be_disabled),
    TEST(features_choose_the_multiplier),
    TEST(refusals),
    TEST(last_error_belongs_to_its_thread),
    {0},
};
