#include "lanewise/openmp.h"

#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* OpenMP's threads do not survive a fork, and a parallel region in the child would wait for them for ever. The flag is
 * written while the child has one thread, so it needs no lock. */
static bool forked;

#ifndef _WIN32
static void note_fork(void)
{
    forked = true;
}

/* Whether this process was forked before the library was loaded. Linux keeps that in the ninth field of its status. */
static bool forked_already(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40, SPACES_BEFORE_FLAGS = 7 };
    char status[256] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return false;
    const char *field = fread(status, 1, sizeof status - 1, file) ? strrchr(status, ')') : NULL;
    fclose(file);
    for (int i = 0; field && i < SPACES_BEFORE_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

/* At load time, not with the first context: the host may have started OpenMP's threads itself. */
__attribute__((constructor)) static void watch_for_fork(void)
{
    forked = forked_already();
    pthread_atfork(NULL, NULL, note_fork);
}
#endif

/* The team always has the context's size, which rides in `pool`: libgomp ends the threads that a smaller team leaves
 * out, and would have to start them again for the next. */
static void parallel_for(void *pool, lw_task_fn task, void *data, size_t count)
{
    if (forked) {
        for (size_t i = 0; i < count; i++)
            task(data, i);
        return;
    }
#pragma omp parallel for num_threads((int)(intptr_t)pool) schedule(static, 1)
    for (size_t i = 0; i < count; i++)
        task(data, i);
}

/* OpenMP's own default dates from its start, and the process may have narrowed its affinity since. */
static int32_t default_threads(void)
{
    const int wanted = omp_get_max_threads(), most = getenv("OMP_NUM_THREADS") ? LW_MAX_THREADS : omp_get_num_procs();
    return wanted < most ? wanted : most;
}

lw_status lw_openmp_context_create(lw_isa isa, int32_t threads, lw_context **context)
{
    if (!threads)
        threads = default_threads();
    const lw_context_args args = {.size = sizeof args,
                                  .isa = isa,
                                  .threads = threads,
                                  .parallel_for = parallel_for,
                                  .pool = (void *)(intptr_t)threads};
    return lw_context_create(&args, context);
}
