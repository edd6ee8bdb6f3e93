/* lanewise-tests [GROUP[/TEST]]...
 *
 * Names may have the shell's wildcards.
 * LANEWISE_SEED      repeats a run; without it each run draws a seed of its own
 * LANEWISE_TEST_ISA  tests that ISA alone, and fails if it is not available */
#include "groups.h"
#include "harness/internal.h"

#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

static const struct {
    const char *name;
    const test_case *tests;
} groups[] = {
    {"reference", reference_tests}, {"context", context_tests},
    {"startup", startup_tests},     {"ger", ger_tests},
    {"softmax", softmax_tests},     {"group_points", group_points_tests},
    {"scatter", scatter_tests},     {"aggregation", aggregation_tests},
    {"im2col", im2col_tests},       {"dynamic_voxelize", dynamic_voxelize_tests},
    {"voxelize", voxelize_tests},   {"conv_map", conv_map_tests},
    {"conv", conv_tests},           {"conv_backward", conv_backward_tests},
    {"pool", pool_tests},           {"dense", dense_tests},
    {"openmp", openmp_tests},
};

static unsigned long long seed;
static const char *only_isa;
static int passed, skipped;

bool isa_under_test(lw_isa isa)
{
    return lw_isa_available(isa) && (!only_isa || strcmp(only_isa, lw_isa_name(isa)) == 0);
}

void skip_because(const char *reason)
{
    print_message("skipped: %s\n", reason);
    skipped++;
    skip();
}

static void run_case(void **state)
{
    const test_case *test = *state;
    reset_case();
    seed_random(seed);
    test->run();
    passed++;
}

static bool matches(const char *pattern, const char *group, const char *test)
{
    char path[128];
    (void)snprintf(path, sizeof path, "%s/%s", group, test);
    return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* `patterns` ends with NULL, and an empty list chooses everything. */
static bool is_chosen(char **patterns, const char *group, const char *test)
{
    bool chosen = !*patterns;
    for (; *patterns && !chosen; patterns++)
        chosen = matches(*patterns, group, test);
    return chosen;
}

/* Returns how many tests it ran. */
static int run_group(const char *name, const test_case *test, char **patterns)
{
    struct CMUnitTest units[64];
    int count = 0;
    for (; test && test->name; test++) {
        if (count == COUNT(units))
            abort();
        if (is_chosen(patterns, name, test->name))
            units[count++] =
                (struct CMUnitTest){.name = test->name, .test_func = run_case, .initial_state = (void *)test};
    }
    if (count) {
        printf("\n%s\n", name);
        _cmocka_run_group_tests(name, units, (size_t)count, NULL, NULL);
    }
    return count;
}

static bool names_a_test(const char *pattern)
{
    for (size_t i = 0; i < COUNT(groups); i++)
        for (const test_case *test = groups[i].tests; test && test->name; test++)
            if (matches(pattern, groups[i].name, test->name))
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
    const char *name = getenv("LANEWISE_TEST_ISA");
    only_isa = name && *name ? name : NULL;
    bool any = false;
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++) {
        if (isa_under_test(isa)) {
            printf("testing %s\n", lw_isa_name(isa));
            any = true;
        }
    }
    if (!any)
        printf("LANEWISE_TEST_ISA is %s, which is not available\n", only_isa ? only_isa : "not set");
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
        total += run_group(groups[i].name, groups[i].tests, argv + 1);
    reset_case();

    const int failed = total - passed - skipped;
    if (failed)
        printf("\nrepeat this run with LANEWISE_SEED=%llu", seed);
    if (skipped)
        printf("\n%d skipped", skipped);
    printf("\n%d passed, %d failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
