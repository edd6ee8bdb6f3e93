#include "core/context.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/dispatch.h"

/* Waking a thread costs some microseconds; reading this much takes about twenty. */
enum { MIN_TASK_BYTES = 256 << 10 };

struct lw_context {
    lw_isa isa;
    int32_t threads;
    lw_parallel_for_fn parallel_for;
    void *pool;
};

lw_status lw_context_create(const lw_context_args *user, lw_context **context)
{
    lw_call call = {.op = "context_create"};
    lw_context_args args;
    LW_TRY(lw_read_args(&call, user, &args, sizeof args));
    LW_TRY(lw_check_pointer(&call, "context", context));
    LW_TRY(LW_CHECK_COUNT(&call, &args, threads, LW_MAX_THREADS));
    if (!lw_isa_name(args.isa))
        return lw_fail(&call, LW_ERROR_ARGUMENT, "isa is %d, which is no lw_isa", args.isa);
    if (args.threads > 1 && !args.parallel_for)
        return lw_fail(&call, LW_ERROR_ARGUMENT, "parallel_for is NULL, but threads is %d", args.threads);

    lw_context *created = malloc(sizeof *created);
    if (!created)
        return lw_fail(&call, LW_ERROR_MEMORY, "out of memory");
    *created = (lw_context){lw_best_isa(args.isa), args.threads ? args.threads : 1, args.parallel_for, args.pool};
    *context = created;
    return LW_OK;
}

void lw_context_destroy(lw_context *context)
{
    free(context);
}

lw_isa lw_context_isa(const lw_context *context)
{
    return context ? context->isa : lw_best_isa(LW_ISA_BEST);
}

int32_t lw_context_threads(const lw_context *context)
{
    return context ? context->threads : 1;
}

const lw_kernels *lw_call_kernels(const lw_call *call, lw_dtype dtype)
{
    return lw_kernels_for(lw_context_isa(call->context), dtype);
}

int32_t lw_slots(const lw_call *call, int64_t tiles, int64_t cost_bytes)
{
    return (int32_t)lw_max(1, lw_min(lw_context_threads(call->context), lw_min(tiles, cost_bytes / MIN_TASK_BYTES)));
}

typedef struct tile_queue {
    _Atomic int64_t next;
    int64_t tiles;
    lw_tile_fn *run;
    const void *job;
} tile_queue;

/* Scratch belongs to the task, not to the thread, because some hosts' pools give no worker id. */
static void drain(void *data, size_t slot)
{
    tile_queue *queue = data;
    for (int64_t tile; (tile = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) < queue->tiles;)
        queue->run(queue->job, tile, (int32_t)slot);
}

void lw_run_tiles(const lw_call *call, int32_t slots, int64_t tiles, lw_tile_fn *run, const void *job)
{
    if (slots > 1 && tiles > 1) {
        tile_queue queue = {.tiles = tiles, .run = run, .job = job};
        call->context->parallel_for(call->context->pool, drain, &queue, (size_t)lw_min(slots, tiles));
        return;
    }
    for (int64_t tile = 0; tile < tiles; tile++)
        run(job, tile, 0);
}

typedef struct ranges {
    int64_t count, per_range;
    lw_range_fn *run;
    const void *job;
} ranges;

static void run_range(const void *job, int64_t tile, int32_t slot)
{
    (void)slot;
    const ranges *all = job;
    const int64_t first = tile * all->per_range;
    all->run(all->job, first, lw_min(all->per_range, all->count - first));
}

void lw_run_ranges(const lw_call *call, int64_t count, int64_t item_bytes, lw_range_fn *run, const void *job)
{
    if (!count || !item_bytes)
        return;
    const int32_t slots = lw_slots(call, count, lw_mul(count, item_bytes));
    if (slots == 1) {
        run(job, 0, count);
        return;
    }
    const ranges all = {count, lw_ceil_div(MIN_TASK_BYTES, item_bytes), run, job};
    lw_run_tiles(call, slots, lw_ceil_div(count, all.per_range), run_range, &all);
}
