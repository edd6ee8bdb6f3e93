/* Two host pools that are as unlike as the interface allows. */
#include "internal.h"

#include <pthread.h>

typedef struct worker {
    pthread_t thread;
    lw_task_fn task;
    void *data;
    size_t index;
} worker;

static void *work(void *argument)
{
    const worker *w = argument;
    w->task(w->data, w->index);
    return NULL;
}

/* Any thread may be the caller, and cmocka's assertions are for the first alone. */
void run_on_small_stacks(lw_task_fn task, void *data, size_t count)
{
    worker workers[MAX_THREADS_AT_ONCE];
    pthread_attr_t small;
    if (count > MAX_THREADS_AT_ONCE || pthread_attr_init(&small) || pthread_attr_setstacksize(&small, STACK_KIB << 10))
        abort();
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.task = task, .data = data, .index = i};
        if (pthread_create(&workers[i].thread, &small, work, &workers[i]))
            abort();
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_attr_destroy(&small);
}

static void parallel_for(void *opaque, lw_task_fn task, void *data, size_t count)
{
    test_pool *pool = opaque;
    pool->calls++;
    if (count > (size_t)pool->threads)
        pool->overrun = true;
    if (pool->concurrent)
        run_on_small_stacks(task, data, count);
    else
        while (count > 0)
            task(data, --count);
}

lw_context *pool_context(lw_isa isa, test_pool *pool)
{
    const lw_context_args args = {.size = sizeof args,
                                  .isa = isa,
                                  .threads = pool->threads,
                                  .parallel_for = parallel_for,
                                  .pool = pool,
                                  .disabled_features = pool->disabled};
    lw_context *context = NULL;
    assert_int_equal(lw_context_create(&args, &context), LW_OK);
    assert_int_equal(lw_context_isa(context), isa);
    return context;
}
