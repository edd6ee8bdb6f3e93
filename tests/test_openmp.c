#include "groups.h"

#include <lanewise/openmp.h>

#include <fenv.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 1024, TIMEOUT_SECONDS = 60 };

/* Large enough to go to the pool. It asserts nothing, so that a forked child can call it. */
static bool outer_product_is_right(const lw_context *context)
{
    static float ramp[SIDE], out[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++)
        ramp[i] = (float)i;
    memset(out, 0xff, sizeof out);
    const lw_ger_args args = {
        .size = sizeof args, .rows = SIDE, .cols = SIDE, .alpha = 1, .x = ramp, .y = ramp, .out = out};
    bool right = lw_ger(context, &args) == LW_OK;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            right = right && out[i][j] == (float)(i * j);
    return right;
}

static void sized_from_the_affinity_mask(void)
{
    if (getenv("OMP_NUM_THREADS") || getenv("OMP_PROC_BIND") || getenv("OMP_PLACES"))
        skip_because("the environment sets OpenMP's threads");
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    int first = 0;
    while (!CPU_ISSET(first, &all))
        first++;
    CPU_ZERO(&one);
    CPU_SET(first, &one);
    const cpu_set_t *const masks[] = {&one, &all};
    for (size_t i = 0; i < COUNT(masks); i++) {
        lw_context *context = NULL;
        assert_int_equal(sched_setaffinity(0, sizeof all, masks[i]), 0);
        assert_int_equal(lw_openmp_context_create(LW_ISA_GENERIC, 0, &context), LW_OK);
        assert_int_equal(lw_context_threads(context), CPU_COUNT(masks[i]));
        assert_int_equal(lw_context_isa(context), LW_ISA_GENERIC);
        lw_context_destroy(context);
    }
}

/* How many threads of a team flush subnormals. */
static int flushing_threads(void)
{
    int count = 0;
#pragma omp parallel num_threads(2) reduction(+ : count)
    {
        volatile float tiny = 1e-20F;
        count += tiny * tiny == 0;
    }
    return count;
}

static void flush_subnormals(void)
{
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(1) << 24));
#endif
}

static void tasks_run_in_their_callers_mode(void)
{
    static float tiny[SIDE], out[SIDE * SIDE];
    for (int i = 0; i < SIDE; i++)
        tiny[i] = 1e-20F;
    const lw_ger_args args = {
        .size = sizeof args, .rows = SIDE, .cols = SIDE, .alpha = 1, .x = tiny, .y = tiny, .out = out};
    lw_context *context = NULL;
    assert_int_equal(lw_openmp_context_create(LW_ISA_BEST, 2, &context), LW_OK);
    assert_int_equal(flushing_threads(), 0);

    int64_t subnormals = 0;
    fenv_t usual;
    (void)fegetenv(&usual);
    for (int repeat = 0; repeat < 20; repeat++) {
        flush_subnormals();
        const lw_status status = lw_ger(context, &args);
        (void)fesetenv(&usual);
        assert_int_equal(status, LW_OK);
        for (size_t i = 0; i < COUNT(out); i++)
            subnormals += out[i] != 0;
    }
    assert_int_equal(subnormals, 0);
    assert_int_equal(flushing_threads(), 0);
    lw_context_destroy(context);
}

static void fork_after_threaded_work(void)
{
    lw_context *context = NULL;
    assert_int_equal(lw_openmp_context_create(LW_ISA_BEST, 3, &context), LW_OK);
    assert_true(outer_product_is_right(context));
    const pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_SECONDS);
        lw_context *fresh = NULL;
        const bool right = outer_product_is_right(context) &&
                           lw_openmp_context_create(LW_ISA_BEST, 3, &fresh) == LW_OK && outer_product_is_right(fresh);
        _exit(right ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    assert_true(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    assert_true(outer_product_is_right(context));
    lw_context_destroy(context);
}

static void refusals(void)
{
    lw_context *context = NULL;
    assert_int_equal(lw_openmp_context_create(LW_ISA_BEST, -1, &context), LW_ERROR_ARGUMENT);
    assert_error_names("threads");
    assert_int_equal(lw_openmp_context_create(LW_ISA_BEST, LW_MAX_THREADS + 1, &context), LW_ERROR_LIMIT);
    assert_int_equal(lw_openmp_context_create(-1, 1, &context), LW_ERROR_ARGUMENT);
    assert_error_names("isa");
    assert_int_equal(lw_openmp_context_create(LW_ISA_BEST, 1, NULL), LW_ERROR_ARGUMENT);
    assert_null(context);
}

const test_case openmp_tests[] = {
    TEST(sized_from_the_affinity_mask),
    TEST(tasks_run_in_their_callers_mode),
    TEST(fork_after_threaded_work),
    TEST(refusals),
    {0},
};
