/* loading LIBLANEWISE LIBLANEWISE-OPENMP
 *
 * A host that loads and unloads the libraries again and again, as one that reloads its plugins does. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <lanewise/lanewise.h>
#include <lanewise/openmp.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 200, WARM_ROUNDS = 10, SIDE = 512 };

#define FUNCTION(library, name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static const char *core_path, *openmp_path;

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        fail_msg("%s", dlerror());
    return library;
}

/* A call that is large enough for the pool, and a refusal, which gives the thread a message of its own. */
static void use(void *library, const lw_context *context)
{
    static float ramp[SIDE], out[SIDE][SIDE];
    ramp[SIDE - 1]++;
    lw_ger_args args = {.size = sizeof args, .rows = SIDE, .cols = SIDE, .alpha = 1, .x = ramp, .y = ramp, .out = out};
    assert_int_equal(FUNCTION(library, lw_ger)(context, &args), LW_OK);
    assert_true(out[SIDE - 1][SIDE - 1] == ramp[SIDE - 1] * ramp[SIDE - 1]);
    args.rows = -1;
    assert_int_equal(FUNCTION(library, lw_ger)(context, &args), LW_ERROR_ARGUMENT);
    assert_non_null(strstr(FUNCTION(library, lw_last_error)(), "rows"));
}

static void core_round(void)
{
    void *library = load(core_path);
    use(library, NULL);
    assert_int_equal(dlclose(library), 0);
    assert_null(dlopen(core_path, RTLD_NOW | RTLD_NOLOAD));
}

static void openmp_round(void)
{
    void *library = load(openmp_path);
    lw_context *context = NULL;
    assert_int_equal(FUNCTION(library, lw_openmp_context_create)(LW_ISA_BEST, 2, &context), LW_OK);
    use(library, context);
    FUNCTION(library, lw_context_destroy)(context);
    assert_int_equal(dlclose(library), 0);
}

static int mappings(void)
{
    FILE *file = fopen("/proc/self/maps", "re");
    assert_non_null(file);
    int lines = 0;
    for (int c; (c = getc(file)) != EOF;)
        lines += c == '\n';
    (void)fclose(file);
    return lines;
}

/* Nothing may pile up, and no handler may be left behind for a fork to call. */
static void repeat(void (*round)(void))
{
    for (int i = 0; i < WARM_ROUNDS; i++)
        round();
    const int mapped = mappings();
    const size_t allocated = mallinfo2().uordblks;
    for (int i = 0; i < ROUNDS; i++)
        round();
    /* The smallest leak, of one block a round, would be four times this slack. */
    assert_in_range(mallinfo2().uordblks, 0, allocated + (size_t)ROUNDS * 8);
    assert_in_range(mappings(), 0, mapped);

    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void core_unloads(void **state)
{
    (void)state;
    repeat(core_round);
}

static void pool_survives_unloading(void **state)
{
    (void)state;
    repeat(openmp_round);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        puts("usage: loading LIBLANEWISE LIBLANEWISE-OPENMP");
        return 2;
    }
    core_path = argv[1];
    openmp_path = argv[2];
    const struct CMUnitTest tests[] = {cmocka_unit_test(core_unloads), cmocka_unit_test(pool_survives_unloading)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
