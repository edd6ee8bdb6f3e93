/* lanewise-tests [[-]GROUP[/TEST]]...
 *
 * Names may have the shell's wildcards. One with a minus leaves tests out.
 * LANEWISE_SEED      repeats a run; without it each run draws a seed of its own
 * LANEWISE_TEST_ISA  tests that ISA alone, and fails if it is not available */
#include "groups.h"
#include "harness/internal.h"

#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

#define GROUP(name) {#name, name##_tests},

static const struct {
    const char *name;
    const test_case *tests;
} groups[] = {GROUP(reference) GROUP(context) GROUP(startup) OPERATOR_GROUPS(GROUP) GROUP(openmp)};

enum { MAX_GROUP_TESTS = 64 };

/* A test of a group's own, or one that is derived from its description. */
typedef struct unit {
    char name[96];
    const test_case *test;
    const derived_test *derived;
} unit;

static unsigned long long seed;
static int passed;

static void run_unit(void **state)
{
    const unit *u = *state;
    reset_case();
    seed_random(seed);
    if (u->derived)
        run_derived(u->derived, u->test->op);
    else
        u->test->run();
    passed++;
}

/* `patterns` ends with NULL, and the last that matches decides. */
static bool is_chosen(char **patterns, const char *group, const char *test)
{
    char path[128];
    (void)snprintf(path, sizeof path, "%s/%s", group, test);
    bool chosen = !*patterns || **patterns == '-';
    for (; *patterns; patterns++) {
        const bool leaves_out = **patterns == '-';
        if (fnmatch(*patterns + leaves_out, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            chosen = !leaves_out;
    }
    return chosen;
}

static bool choose(unit *u, char **patterns, const char *group, const test_case *test, const derived_test *derived)
{
    *u = (unit){.test = test, .derived = derived};
    (void)snprintf(u->name, sizeof u->name, "%s%s", test->name, derived ? derived->name : "");
    return is_chosen(patterns, group, u->name);
}

/* Returns how many of the group's tests the patterns choose. */
static int choose_units(unit units[MAX_GROUP_TESTS], size_t group, char **patterns)
{
    int count = 0;
    for (const test_case *test = groups[group].tests; test && test->name; test++) {
        if (count + DERIVED_TESTS > MAX_GROUP_TESTS)
            abort();
        if (!test->op)
            count += choose(&units[count], patterns, groups[group].name, test, NULL);
        for (int i = 0; i < DERIVED_TESTS && test->op; i++)
            if (shapes_for(&derived_tests[i], test->op))
                count += choose(&units[count], patterns, groups[group].name, test, &derived_tests[i]);
    }
    return count;
}

/* Returns how many tests it ran. */
static int run_group(size_t group, char **patterns)
{
    unit units[MAX_GROUP_TESTS];
    struct CMUnitTest tests[MAX_GROUP_TESTS];
    const int count = choose_units(units, group, patterns);
    for (int i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){.name = units[i].name, .test_func = run_unit, .initial_state = &units[i]};
    if (count) {
        printf("\n%s\n", groups[group].name);
        _cmocka_run_group_tests(groups[group].name, tests, (size_t)count, NULL, NULL);
    }
    return count;
}

static bool names_a_test(char *pattern)
{
    unit units[MAX_GROUP_TESTS];
    for (size_t i = 0; i < COUNT(groups); i++)
        if (choose_units(units, i, (char *[]){pattern + (*pattern == '-'), NULL}))
            return true;
    printf("no test matches %s; the groups are:", pattern);
    for (size_t i = 0; i < COUNT(groups); i++)
        if (groups[i].tests)
            printf(" %s", groups[i].name);
    printf("\n");
    return false;
}

static bool choose_seed(void)
{
    const char *text = getenv("LANEWISE_SEED");
    char *end = NULL;
    seed = text && *text ? strtoull(text, &end, 10) : (unsigned long long)time(NULL);
    if (end && *end) {
        printf("LANEWISE_SEED is %s, not a number\n", text);
        return false;
    }
    return true;
}

static bool choose_isas(void)
{
    bool any = false;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        if (isa_under_test(isa)) {
            printf("testing %s\n", lw_isa_name(isa));
            any = true;
        }
    }
    if (!any)
        printf("LANEWISE_TEST_ISA is %s, which is not available\n", only_isa() ? only_isa() : "not set");
    return any;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], PROBE_FLAG) == 0)
        return probe_startup();
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    for (int arg = 1; arg < argc; arg++)
        if (!names_a_test(argv[arg]))
            return 2;
    if (!choose_seed() || !choose_isas())
        return 2;
    printf("LANEWISE_SEED=%llu\n", seed);

    int total = 0;
    for (size_t i = 0; i < COUNT(groups); i++)
        total += run_group(i, argv + 1);
    reset_case();

    const int failed = total - passed - skipped_tests;
    if (failed)
        printf("\nrepeat this run with LANEWISE_SEED=%llu", seed);
    if (skipped_tests)
        printf("\n%d skipped", skipped_tests);
    printf("\n%d passed, %d failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
