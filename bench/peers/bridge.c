#include "bridge.h"

#include <string.h>

/* The linker's --wrap sends every job's shared_workspace() through here. */
void *real_workspace(int64_t bytes) __asm__("__real_shared_workspace");
void *watched_workspace(int64_t bytes) __asm__("__wrap_shared_workspace");

static int64_t most_workspace_bytes;

void *watched_workspace(int64_t bytes)
{
    if (bytes > most_workspace_bytes)
        most_workspace_bytes = bytes;
    return real_workspace(bytes);
}

const job *bridge_job(const char *name, lw_dtype dtype)
{
    for (const bench_case *source = bench_cases; source->name; source++)
        if (strcmp(source->name, name) == 0) {
            const job made = source->make(source->parameter, dtype);
            return duplicate(&made, sizeof made);
        }
    fail("there is no case named %s", name);
}

int64_t bridge_workspace_bytes(const job *work, const lw_context *context)
{
    most_workspace_bytes = 0;
    work->run(context, work->args);
    return most_workspace_bytes;
}

void bridge_run(const job *work, const lw_context *context, int64_t calls)
{
    while (calls--)
        work->run(context, work->args);
}

void bridge_plain(const job *work, int64_t calls)
{
    while (calls--)
        work->run_plain(work->args);
}

void bridge_sger(const job *work, blas_sger *sger, int64_t calls)
{
    /* BLAS is column-major, so rows and columns change places. */
    const lw_ger_args *args = work->args;
    const int rows = (int)args->cols;
    const int cols = (int)args->rows;
    const int stride = 1;
    const float alpha = (float)args->alpha;
    while (calls--)
        sger(&rows, &cols, &alpha, args->y, &stride, args->x, &stride, args->out, &rows);
}

void bridge_read(const job *work, int64_t calls)
{
    while (calls--)
        limit_read(work);
}

void bridge_copy(void *out, const void *data, int64_t bytes, int64_t calls)
{
    while (calls--)
        limit_copy(out, data, bytes);
}

void bridge_fill(void *out, int64_t bytes, int64_t calls)
{
    while (calls--)
        limit_fill(out, bytes);
}
