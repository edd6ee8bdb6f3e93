/* Many callers on one context. */
#include "internal.h"

#include <pthread.h>

typedef struct caller {
    uint64_t args[MAX_ARGS_WORDS];
    extent outputs[COUNT(current.arrays)];
    void *workspace;
    lw_status status;
} caller;

typedef struct crowd {
    const lw_context *context;
    caller *callers;
    pthread_barrier_t start_line;
} crowd;

/* Copies the buffer, and points to the copy whichever members pointed into it: an output may also be an input. */
static extent take_copy(caller *c, extent buffer)
{
    char *copy = allocate(buffer.bytes);
    if (buffer.bytes)
        memcpy(copy, buffer.data, (size_t)buffer.bytes);
    for (uint64_t *word = c->args; word < c->args + MAX_ARGS_WORDS; word++)
        if (*word - (uintptr_t)buffer.data < (uint64_t)buffer.bytes)
            *word += (uintptr_t)copy - (uintptr_t)buffer.data;
    return (extent){copy, buffer.bytes};
}

static void call_with_the_others(void *shared, size_t index)
{
    crowd *all = shared;
    pthread_barrier_wait(&all->start_line);
    all->callers[index].status = current.op->call(all->context, all->callers[index].args);
}

static void call_at_once(const lw_context *context, caller *callers, unsigned count)
{
    crowd all = {.context = context, .callers = callers};
    pthread_barrier_init(&all.start_line, NULL, count);
    run_on_small_stacks(call_with_the_others, &all, count);
    pthread_barrier_destroy(&all.start_line);
}

void check_crowd(lw_isa isa, unsigned count)
{
    const test_operator *op = current.op;
    test_pool pool = {.threads = 2, .concurrent = true};
    lw_context *context = pool_context(isa, &pool);
    int64_t bytes = 0;
    assert_true(!op->workspace_size || op->workspace_size(context, current.args, &bytes) == LW_OK);
    assert_true(count <= MAX_THREADS_AT_ONCE);

    caller callers[1 + MAX_THREADS_AT_ONCE] = {0}, *const end = callers + 1 + count, *const lone = callers;
    for (caller *c = callers; c < end; c++) {
        memcpy(c->args, current.args, *(const uint64_t *)current.args);
        extent *output = c->outputs;
        for (array *a = current.arrays; a->name; a++)
            if ((a->flags & (WRITTEN | SCRATCH)) == WRITTEN)
                *output++ = take_copy(c, buffer_around(pointer_of(a)));
        if (op->workspace_size)
            set_workspace(c->args, c->workspace = allocate(bytes), bytes);
    }
    call_at_once(context, lone, 1);
    call_at_once(context, lone + 1, count);
    lw_context_destroy(context);

    bool same = true;
    for (caller *c = end - 1; c >= callers; c--) {
        same &= c->status == LW_OK;
        for (size_t i = 0; c->outputs[i].data; i++) {
            same &= memcmp(c->outputs[i].data, lone->outputs[i].data, (size_t)c->outputs[i].bytes) == 0;
            free(c->outputs[i].data);
        }
        free(c->workspace);
    }
    if (!same)
        finding("one of %u callers on %s did not get what a lone one did", count, lw_isa_name(isa));
    assert_buffers_unchanged();
}
