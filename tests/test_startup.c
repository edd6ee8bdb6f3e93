/* What happens once in a process. Each test starts this program again and reads the answer from its exit status. */
#include "groups.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* Bit `isa` of a probe's exit status says that the ISA is available. */
enum { PROBE_WARNED = 1, PROBE_HAS_FEATURES = 64, PROBE_RIGHT = 128, PROBE_NOT_STARTED = 126 };

enum { FIRST_CALLERS = 8, TIMEOUT_SECONDS = 60 };

static pthread_barrier_t start_line;

static void *make_first_call(void *right)
{
    const float x[] = {2}, y[] = {3, 5};
    float out[2] = {0};
    const lw_ger_args args = {.size = sizeof args, .rows = 1, .cols = 2, .alpha = 1, .x = x, .y = y, .out = out};
    pthread_barrier_wait(&start_line);
    *(bool *)right = lw_ger(NULL, &args) == LW_OK && out[0] == 6 && out[1] == 10;
    return NULL;
}

int probe_startup(void)
{
    pthread_t threads[FIRST_CALLERS];
    bool right[FIRST_CALLERS];
    alarm(TIMEOUT_SECONDS);
    pthread_barrier_init(&start_line, NULL, FIRST_CALLERS);
    for (int i = 0; i < FIRST_CALLERS; i++)
        if (pthread_create(&threads[i], NULL, make_first_call, &right[i]) != 0)
            abort();
    int report = PROBE_RIGHT;
    for (int i = 0; i < FIRST_CALLERS; i++)
        if (pthread_join(threads[i], NULL) != 0 || !right[i])
            report = 0;
    report |= lw_isa_warning() ? PROBE_WARNED : 0;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++)
        report |= lw_isa_available(isa) << isa;
    const int available = report & ~PROBE_RIGHT;
    report |= lw_context_features(NULL) ? PROBE_HAS_FEATURES : 0;
    return available >> lw_context_isa(NULL) == 1 ? report : 0;
}

/* Under an emulator a program cannot start itself, so it goes through the wrapper that Meson names. */
static void exec_probe(const char *program, const char *isa, const char *disable)
{
    setenv("LANEWISE_ISA", isa, 1);
    setenv("LANEWISE_DISABLE", disable, 1);
    if (getenv("MESON_EXE_WRAPPER"))
        execl("/bin/sh", "sh", "-c", "eval exec \"$MESON_EXE_WRAPPER\" '\"$0\"' " PROBE_FLAG, program, (char *)NULL);
    else
        execl(program, program, PROBE_FLAG, (char *)NULL);
    _exit(PROBE_NOT_STARTED);
}

/* The report of a process started with these as LANEWISE_ISA and LANEWISE_DISABLE. */
static int probe(const char *isa, const char *disable)
{
    char program[4096] = {0};
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    const pid_t child = fork();
    if (child == 0)
        exec_probe(program, isa, disable);
    int status = 0;
    assert_true(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == PROBE_NOT_STARTED && !getenv("MESON_EXE_WRAPPER"))
        skip_because("this program cannot start itself; set MESON_EXE_WRAPPER to the emulator's command");
    assert_true(WEXITSTATUS(status) & PROBE_RIGHT);
    return WEXITSTATUS(status) & ~PROBE_RIGHT;
}

static void eight_first_calls_at_once(void)
{
    assert_int_equal(probe("", "") & (PROBE_WARNED | 1 << LW_ISA_GENERIC), 1 << LW_ISA_GENERIC);
}

static void environment_caps_the_isa(void)
{
    const int all = probe("", "") & ~PROBE_HAS_FEATURES;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++)
        assert_int_equal(probe(lw_isa_name(isa), "") & ~PROBE_HAS_FEATURES,
                         all & 1 << isa ? all & ((2 << isa) - 1) : all | PROBE_WARNED);
}

#define OTHERS "bf16_mmla,vnni,sdot,i8mm"

static void environment_disables_features(void)
{
    const int plain = probe("", "") & ~PROBE_HAS_FEATURES;
    assert_int_equal(probe("", "bf16_dot," OTHERS), plain);
    assert_int_equal(probe("", ",bf16_dot, bf16_dot," OTHERS ","), plain);
    assert_int_equal(probe("", "other,bf16_dot," OTHERS), plain | PROBE_WARNED);
}

static void unknown_names_are_reported(void)
{
    char long_name[2000] = {0};
    memset(long_name, 'x', sizeof long_name - 1);
    const char *const names[] = {"avx", "bf16", "%s%n", long_name, "a,b,c,d,e,f,g,h,i,j"};
    const int warned = probe("", "") | PROBE_WARNED;
    for (size_t i = 0; i < COUNT(names); i++) {
        assert_int_equal(probe(names[i], ""), warned);
        assert_int_equal(probe("", names[i]), warned);
    }
}

const test_case startup_tests[] = {
    TEST(eight_first_calls_at_once),
    TEST(environment_caps_the_isa),
    TEST(environment_disables_features),
    TEST(unknown_names_are_reported),
    {0},
};
