/* The companion pool on macOS, on the system's own threads. */
#include "lanewise/openmp.h"

#include <dispatch/dispatch.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* A forked child that dispatches is ended. */
static bool forked;

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

static void parallel_for(void *pool, lw_task_fn task, void *data, size_t count)
{
    (void)pool;
    if (!forked)
        dispatch_apply_f(count, dispatch_get_global_queue(qos_class_self(), 0), data, task);
    else
        for (size_t i = 0; i < count; i++)
            task(data, i);
}

static int32_t default_threads(void)
{
    const char *text = getenv("OMP_NUM_THREADS");
    const long wanted = text ? strtol(text, NULL, 10) : 0;
    return (int32_t)(wanted >= 1 && wanted <= LW_MAX_THREADS ? wanted : sysconf(_SC_NPROCESSORS_ONLN));
}

lw_status lw_openmp_context_create(lw_isa isa, int32_t threads, lw_context **context)
{
    const lw_context_args args = {.size = sizeof args,
                                  .isa = isa,
                                  .threads = threads ? threads : default_threads(),
                                  .parallel_for = parallel_for};
    return lw_context_create(&args, context);
}
