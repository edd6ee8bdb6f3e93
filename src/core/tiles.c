#include "core/tiles.h"

#include <fenv.h>
#include <stdatomic.h>

/* Waking a thread costs some microseconds; reading this much takes about twenty. */
enum { MIN_TASK_BYTES = 256 << 10 };

int32_t lw_slots(const lw_call *call, int64_t tiles, int64_t cost_bytes)
{
    return (int32_t)lw_max(1, lw_min(lw_context_threads(call->context), lw_min(tiles, cost_bytes / MIN_TASK_BYTES)));
}

typedef struct tile_queue {
    _Atomic int64_t next;
    int64_t tiles;
    lw_tile_fn *run;
    const void *job;
    fenv_t mode; /* the caller's rounding, and whether it flushes subnormals */
} tile_queue;

/* Scratch belongs to the task, not to the thread, because some hosts' pools give no worker id. */
static void drain(void *data, size_t slot)
{
    tile_queue *queue = data;
    fenv_t own;
    (void)fegetenv(&own);
    (void)fesetenv(&queue->mode);
    for (int64_t tile; (tile = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed)) < queue->tiles;)
        queue->run(queue->job, tile, (int32_t)slot);
    (void)fesetenv(&own);
}

void lw_run_tiles(const lw_call *call, int32_t slots, int64_t tiles, lw_tile_fn *run, const void *job)
{
    if (slots > 1 && tiles > 1) {
        tile_queue queue = {.tiles = tiles, .run = run, .job = job};
        (void)fegetenv(&queue.mode);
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
