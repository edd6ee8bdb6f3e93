#include "runtime.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

const OrtApi *ort;

OrtStatus *refuse(const char *subject, const char *format, ...)
{
    char message[320];
    const int prefix = snprintf(message, sizeof message, "%s: ", subject);
    va_list values;
    va_start(values, format);
    vsnprintf(message + prefix, sizeof message - (size_t)prefix, format, values);
    va_end(values);
    return ort->CreateStatus(ORT_INVALID_ARGUMENT, message);
}

OrtStatus *checked(lw_status status)
{
    if (status == LW_OK)
        return NULL;
    return ort->CreateStatus(status == LW_ERROR_MEMORY ? ORT_FAIL : ORT_INVALID_ARGUMENT, lw_last_error());
}

typedef struct task_queue {
    lw_task_fn task;
    void *data;
    size_t count;
    atomic_size_t next;
} task_queue;

static void drain(void *shared, size_t worker)
{
    (void)worker;
    task_queue *queue = shared;
    for (size_t i; (i = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) < queue->count;)
        queue->task(queue->data, i);
}

/* The runtime's parallel-for may fail and lanewise's may not, so the caller runs whatever tasks are left. */
static void parallel_for(void *node, lw_task_fn task, void *data, size_t count)
{
    task_queue queue = {.task = task, .data = data, .count = count};
    ort->ReleaseStatus(ort->KernelContext_ParallelFor(node, drain, count, 0, &queue));
    drain(&queue, 0);
}

static int32_t cpus;

static void keep_cpus(void)
{
    const int64_t count = count_cpus();
    cpus = (int32_t)(count < 1 ? 1 : count > LW_MAX_THREADS ? LW_MAX_THREADS : count);
}

/* The runtime does not tell its pool's size, so there is a task for each CPU. In a smaller pool the spare ones find
 * their work done. */
OrtStatus *borrow_pool(OrtKernelContext *node, lw_context **context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, keep_cpus);
    const lw_context_args args = {.size = sizeof args, .threads = cpus, .parallel_for = parallel_for, .pool = node};
    return checked(lw_context_create(&args, context));
}
