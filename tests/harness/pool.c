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

static void run_concurrently(lw_task_fn task, void *data, size_t count)
{
    static worker workers[LW_MAX_THREADS];
    assert_true(count <= COUNT(workers));
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.task = task, .data = data, .index = i};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
}

static void parallel_for(void *opaque, lw_task_fn task, void *data, size_t count)
{
    test_pool *pool = opaque;
    pool->calls++;
    if (count > pool->most_tasks)
        pool->most_tasks = count;
    if (pool->concurrent)
        run_concurrently(task, data, count);
    else
        while (count > 0)
            task(data, --count);
}

lw_context *pool_context(lw_isa isa, test_pool *pool)
{
    const lw_context_args args = {
        .size = sizeof args, .isa = isa, .threads = pool->threads, .parallel_for = parallel_for, .pool = pool};
    lw_context *context = NULL;
    assert_int_equal(lw_context_create(&args, &context), LW_OK);
    assert_int_equal(lw_context_isa(context), isa);
    return context;
}
