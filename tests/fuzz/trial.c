/* The libFuzzer target: one call for each input, and the verdict on it. */
#include "internal.h"

#include "../harness/internal.h"
#include "operators/operators.h"

#include <stdio.h>

/* Large trials are there to reach the pool, and are left undisturbed. They are slow, so the input's hash picks them:
 * those in the corpus then have small mutants. */
enum { TRIALS_PER_LARGE = 512, WORKSPACE_BYTES_PER_STEP = 8 };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct trial trial;
static const disturbance *disturbed;
static test_pool pool;

#define ADDRESS_OF(name) &fuzz_##name,
static const fuzz_operator *const operators[] = {FUZZ_OPERATORS(ADDRESS_OF)};

static struct tally {
    long long accepted, refused, too_large, threaded;
} tallies[COUNT(operators)];

void finding(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)fprintf(stderr, "FINDING in %s: ", trial.op->name);
    (void)vfprintf(stderr, format, values);
    va_end(values);
    (void)fprintf(stderr, "\n  on %s, %d threads; disturbance: %s\n", lw_isa_name(lw_context_isa(trial.context)),
                  lw_context_threads(trial.context), disturbed->name);
    print_fields(trial.op->fields);
    abort();
}

void require(bool condition)
{
    if (!condition)
        trial.verdict = MUST_REFUSE;
}

void require_indices(const void *list, lw_index_type type, int64_t count, int64_t low, int64_t high)
{
    for (int64_t i = 0; i < count; i++)
        require(ref_load_index(list, type, i) >= low && ref_load_index(list, type, i) <= high);
}

void require_offsets(const void *list, lw_index_type type, int64_t count, int64_t high)
{
    require_indices(list, type, count, 0, high);
    for (int64_t i = 1; i < count; i++)
        require(ref_load_index(list, type, i) >= ref_load_index(list, type, i - 1));
}

void succeed(lw_status status)
{
    if (status != LW_OK)
        finding("a valid call was refused: %s", lw_last_error());
}

const lw_context *trial_context(void)
{
    return trial.context;
}

static lw_context *draw_context(void)
{
    static const int32_t threads[] = {1, 2, 3, 7, 64, LW_MAX_THREADS};
    const lw_isa isa = (lw_isa)draw(trial.large ? LW_ISA_GENERIC : LW_ISA_BEST, LW_ISA_AVX512);
    pool = (test_pool){.threads = threads[draw(trial.large, COUNT(threads) - 1)]};
    if (isa == LW_ISA_BEST)
        return NULL;
    return pool_context(lw_isa_available(isa) ? isa : lw_context_isa(NULL), &pool);
}

/* Leaves a message that no operator's could be mistaken for. */
static void spoil_message(void)
{
    (void)lw_voxel_grid_shape(NULL, NULL, NULL);
}

static void assert_explained(lw_status status)
{
    const size_t length = strlen(trial.op->name);
    const char *message = lw_last_error();
    if (status < LW_ERROR_ARGUMENT || status > LW_ERROR_WORKSPACE || strncmp(message, trial.op->name, length) != 0 ||
        message[length] != ':' || strlen(message) <= length + 2)
        finding("refused with status %d and the message \"%s\"", status, message);
}

/* The workspace's size, or -1 if the query is refused. */
static int64_t query_workspace(const void *args)
{
    int64_t bytes = -1;
    spoil_message();
    const lw_status status = trial.op->workspace_size(trial.context, args, &bytes);
    if (status != LW_OK)
        assert_explained(status);
    if (status == LW_OK ? bytes < 0 : bytes != -1)
        finding("the size query has status %d and gives %lld", status, (long long)bytes);
    return bytes;
}

static void give_workspace(void)
{
    const int64_t bytes = query_workspace(trial.op->args);
    if (bytes < 0 && trial.verdict == MUST_ACCEPT && !trial.too_large)
        finding("a valid size query was refused: %s", lw_last_error());
    if (bytes > 0 && afford(bytes / WORKSPACE_BYTES_PER_STEP)) {
        trial.op->workspace[0] = new_opaque(bytes, WRITTEN | SCRATCH);
        memcpy(&trial.op->workspace[1], &bytes, sizeof bytes);
    }
}

static void step(void (*function)(void))
{
    if (function)
        function();
}

static void build_call(void)
{
    const fuzz_operator *op = trial.op;
    memset(op->args, 0, op->args_bytes);
    *(uint64_t *)op->args = op->args_bytes;
    draw_fields(op->fields);
    step(op->relate);
    stretch_fields(op->fields);
    step(disturbed->before_build);
    step(op->build);
    if (arrays_are_real()) {
        step(disturbed->before_rules);
        step(op->rules);
    }
    if (op->workspace_size)
        give_workspace();
}

static void repeat_on_one_thread(const void *args)
{
    lw_context *serial = pool_context(lw_context_isa(trial.context), &(test_pool){.threads = 1});
    succeed(trial.op->call(serial, args));
    lw_context_destroy(serial);
    assert_results_repeat();
}

/* Without one the reference has nothing to say, and might count through 2^62 empty rows. */
static bool has_output(void)
{
    for (const array *a = trial.arrays; a < trial.arrays + trial.num_arrays; a++)
        if (a->rows && (a->flags & (WRITTEN | SCRATCH)) == WRITTEN)
            return true;
    return false;
}

static bool call_and_judge(void)
{
    step(disturbed->before_call);
    void *args = disturbed->pass_args();
    if (trial.op->workspace_size && query_workspace(args) >= 0 && trial.bad_field)
        finding("the size query took an illegal value");

    save_arrays();
    spoil_message();
    pool.calls = 0;
    const lw_status status = trial.op->call(trial.context, args);
    set_results_aside();
    if (trial.verdict == MUST_ACCEPT)
        succeed(status);
    if (status != LW_OK) {
        assert_explained(status);
    } else {
        if (trial.verdict == MUST_REFUSE)
            finding("an invalid call was accepted");
        if (pool.overrun)
            finding("more tasks than threads were started");
        if (pool.calls)
            repeat_on_one_thread(args);
        if (has_output())
            step(trial.op->judge);
    }
    assert_nothing_else_written();
    free(args);
    return status == LW_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    start_input(data, size);
    const int64_t which = draw(0, COUNT(operators) - 1);
    trial = (struct trial){.op = operators[which], .large = one_in(TRIALS_PER_LARGE)};
    if (trial.large)
        drop_input();
    disturbed = draw_disturbance();
    trial.specials = draw(0, 3) == 3;
    lw_context *context = draw_context();
    trial.context = context;

    build_call();
    struct tally *tally = &tallies[which];
    if (trial.too_large) {
        tally->too_large++;
    } else if (call_and_judge()) {
        tally->accepted++;
        tally->threaded += pool.calls > 0;
    } else {
        tally->refused++;
    }
    release_arrays();
    lw_context_destroy(context);
    return 0;
}

static void print_tallies(void)
{
    (void)fprintf(stderr, "%-32s %10s %10s %10s %10s\n", "operator", "accepted", "refused", "too large", "threaded");
    for (size_t i = 0; i < COUNT(operators); i++)
        (void)fprintf(stderr, "%-32s %10lld %10lld %10lld %10lld\n", operators[i]->name, tallies[i].accepted,
                      tallies[i].refused, tallies[i].too_large, tallies[i].threaded);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return atexit(print_tallies);
}
