/* Many callers on one context. */
#include "internal.h"

#include <pthread.h>

enum { MAX_OUTPUTS = 16 };

typedef struct caller {
    uint64_t args[MAX_ARGS_WORDS];
    extent outputs[MAX_OUTPUTS];
    void *workspace;
    lw_status status;
} caller;

typedef struct crowd {
    const test_operator *op;
    const lw_context *context;
    caller *callers;
    pthread_barrier_t start_line;
} crowd;

/* Copies the array, and points to the copy whichever members pointed into it: an output may also be an input. */
static extent take_copy(caller *c, extent array)
{
    char *copy = malloc((size_t)array.bytes + 1);
    if (!copy)
        abort();
    if (array.bytes)
        memcpy(copy, array.data, (size_t)array.bytes);
    for (uint64_t *word = c->args; word < c->args + MAX_ARGS_WORDS; word++)
        if (*word - (uintptr_t)array.data < (uint64_t)array.bytes)
            *word += (uintptr_t)copy - (uintptr_t)array.data;
    return (extent){copy, array.bytes};
}

static void call_with_the_others(void *shared, size_t index)
{
    crowd *all = shared;
    pthread_barrier_wait(&all->start_line);
    all->callers[index].status = all->op->call(all->context, all->callers[index].args);
}

static void call_at_once(const test_operator *op, const lw_context *context, caller *callers, unsigned count)
{
    crowd all = {.op = op, .context = context, .callers = callers};
    pthread_barrier_init(&all.start_line, NULL, count);
    run_on_small_stacks(call_with_the_others, &all, count);
    pthread_barrier_destroy(&all.start_line);
}

void check_crowd(const test_operator *op, const void *args, lw_isa isa, unsigned count, void *const *outputs,
                 size_t num_outputs)
{
    test_pool pool = {.threads = 2, .concurrent = true};
    lw_context *context = pool_context(isa, &pool);
    int64_t bytes = 0;
    assert_true(!op->workspace_size || op->workspace_size(context, args, &bytes) == LW_OK);
    assert_true(count <= MAX_THREADS_AT_ONCE && num_outputs <= MAX_OUTPUTS);

    caller callers[1 + MAX_THREADS_AT_ONCE] = {0}, *const end = callers + 1 + count, *const lone = callers;
    for (caller *c = callers; c < end; c++) {
        memcpy(c->args, args, *(const uint64_t *)args);
        for (size_t i = 0; i < num_outputs; i++)
            c->outputs[i] = take_copy(c, array_around(outputs[i]));
        if (op->workspace_size)
            set_workspace(op, c->args, c->workspace = malloc((size_t)bytes + 1), bytes);
    }
    call_at_once(op, context, lone, 1);
    call_at_once(op, context, lone + 1, count);
    lw_context_destroy(context);

    bool same = true;
    for (caller *c = end - 1; c >= callers; c--) {
        same &= c->status == LW_OK;
        for (size_t i = 0; i < num_outputs; i++) {
            same &= memcmp(c->outputs[i].data, lone->outputs[i].data, (size_t)c->outputs[i].bytes) == 0;
            free(c->outputs[i].data);
        }
        free(c->workspace);
    }
    if (!same)
        fail_msg("%s on %s: one of %u callers did not get what a lone one did", op->name, lw_isa_name(isa), count);
    assert_buffers_unchanged();
}
