/* The libFuzzer target: one call for each input, and the verdict on it. */
#include "fuzz.h"
#include "groups.h"

#include <stdio.h>

/* Large trials are there to reach the pool, and are left undisturbed. They are slow, so the input's hash picks them:
 * those in the corpus then have small mutants. */
enum { TRIALS_PER_LARGE = 512, MAX_OPERATORS = 256 /* one byte picks it */ };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const test_operator *operators[MAX_OPERATORS] = {&context_create, &map_info};
static int num_operators = 2;
static test_pool pool;

static struct tally {
    long long accepted, refused, too_large, threaded;
} tallies[MAX_OPERATORS];

static lw_context *draw_context(void)
{
    static const int32_t threads[] = {1, 2, 3, 7, 64, LW_MAX_THREADS};
    const lw_isa isa = (lw_isa)draw(current.large ? LW_ISA_GENERIC : LW_ISA_BEST, LAST_ISA);
    pool = (test_pool){.threads = threads[draw(current.large, COUNT(threads) - 1)]};
    if (isa == LW_ISA_BEST)
        return NULL;
    return pool_context(lw_isa_available(isa) ? isa : lw_context_isa(NULL), &pool);
}

/* Leaves a message that no operator's could be mistaken for. */
static void spoil_message(void)
{
    (void)lw_voxel_grid_shape(NULL, NULL, NULL);
}

/* The workspace's size, or -1 if the query is refused. */
static int64_t query_workspace(const void *args)
{
    int64_t bytes = -1;
    spoil_message();
    const lw_status status = current.op->workspace_size(current.context, args, &bytes);
    if (status != LW_OK)
        assert_explained(status);
    if (status == LW_OK ? bytes < 0 : bytes != -1)
        finding("the size query has status %d and gives %lld", status, (long long)bytes);
    return bytes;
}

/* One element at most is disturbed, so a list is a permutation if it has a permutation's sum. */
static void require_list(const array *list)
{
    int64_t last = 0;
    uint64_t sum = 0;
    for (int64_t i = 0; i < list->rows; i++) {
        const int64_t value = ref_load_index(list->data, index_type_of(list), i);
        require(value >= (list->flags & RISING ? last : 0) && value <= list->high);
        sum += (uint64_t)(last = value);
    }
    require(!(list->flags & SPANNING) ||
            (ref_load_index(list->data, index_type_of(list), 0) == 0 && last == list->high));
    require(!(list->flags & PERMUTATION) || sum == (uint64_t)(list->rows * (list->rows - 1) / 2));
}

static void make_call(const test_operator *op, const disturbance *disturbed)
{
    variant v = {.layout = FUZZED, .specials = draw(0, 3) == 3};
    v.absent = draw(0, 1) ? draw(0, UINT8_MAX) : 0;
    current.disturbance = disturbed->name;
    draw_call(op, v, NULL);
    stretch_fields(op->fields);
    step(disturbed->before_build);
    build_call();
    if (arrays_are_real()) {
        step(disturbed->before_rules);
        step(op->rules);
        for (array *a = current.arrays; a->name; a++)
            if (a->flags & BOUNDED)
                require_list(a);
    }
    const int64_t bytes = op->workspace_size ? query_workspace(op->args) : 0;
    if (bytes < 0 && current.verdict == MUST_ACCEPT && !current.too_large)
        finding("a valid size query was refused: %s", lw_last_error());
    if (bytes > 0)
        add_workspace(bytes);
}

/* Without one the reference has nothing to say, and might count through 2^62 empty rows. */
static bool has_output(void)
{
    for (array *a = current.arrays; a->name; a++)
        if (a->rows && (a->flags & (WRITTEN | SCRATCH)) == WRITTEN)
            return true;
    return false;
}

/* Only now is the call known to be valid. The reference reads the arrays as they were, since it may be in place. */
static void judge_accepted(const void *args)
{
    if (current.verdict == MUST_REFUSE)
        finding("an invalid call was accepted");
    if (pool.overrun)
        finding("more tasks than threads were started");
    swap_with_saved();
    if (has_output())
        current.op->expect(current.args);
    swap_with_saved();
    judge_and_undo(FIRST_RESULT);
    if (pool.calls) {
        lw_context *serial = pool_context(lw_context_isa(current.context), &(test_pool){.threads = 1});
        succeed(current.op->call(serial, args));
        lw_context_destroy(serial);
        judge_and_undo(OTHER_THREADS);
    }
}

static bool call_and_judge(const disturbance *disturbed)
{
    step(disturbed->before_call);
    void *args = disturbed->pass_args();
    if (current.op->workspace_size && query_workspace(args) >= 0 && current.bad_field)
        finding("the size query took an illegal value");

    save_buffers();
    spoil_message();
    pool.calls = 0;
    const lw_status status = current.op->call(current.context, args);
    if (current.verdict == MUST_ACCEPT)
        succeed(status);
    if (status == LW_OK)
        judge_accepted(args);
    else
        assert_explained(status);
    assert_buffers_unchanged();
    free(args);
    return status == LW_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ hash >> 29) * UINT64_C(0x100000001b3) + data[i] + 1;
    seed_random(hash);
    steer_draws(data, size);

    const int64_t which = draw(0, num_operators - 1);
    current.large = one_in(TRIALS_PER_LARGE);
    if (current.large)
        steer_draws(NULL, 0);
    const disturbance *disturbed = draw_disturbance(operators[which] != &map_info);
    lw_context *context = draw_context();
    current.context = context;

    make_call(operators[which], disturbed);
    struct tally *tally = &tallies[which];
    if (current.too_large) {
        tally->too_large++;
    } else if (call_and_judge(disturbed)) {
        tally->accepted++;
        tally->threaded += pool.calls > 0;
    } else {
        tally->refused++;
    }
    reset_case();
    lw_context_destroy(context);
    return 0;
}

static void print_tallies(void)
{
    (void)fprintf(stderr, "%-32s %10s %10s %10s %10s\n", "operator", "accepted", "refused", "too large", "threaded");
    for (int i = 0; i < num_operators; i++)
        (void)fprintf(stderr, "%-32s %10lld %10lld %10lld %10lld\n", operators[i]->name, tallies[i].accepted,
                      tallies[i].refused, tallies[i].too_large, tallies[i].threaded);
}

#define TESTS_OF(name) name##_tests,

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static const test_case *const groups[] = {OPERATOR_GROUPS(TESTS_OF)};
    for (size_t i = 0; i < COUNT(groups); i++)
        for (const test_case *test = groups[i]; test->name; test++)
            if (test->op)
                operators[num_operators++] = test->op;
    /* Outside a test, a failed assertion would otherwise exit without its message. */
    return setenv("CMOCKA_TEST_ABORT", "1", 1) || atexit(print_tallies);
}
