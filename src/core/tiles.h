/* Cuts work into tiles, and runs them on the context's pool. */
#ifndef LW_CORE_TILES_H
#define LW_CORE_TILES_H

#include "core/context.h"

/* How many tasks to start for `tiles` tiles that together take about as long as reading `cost_bytes`. Each task has
 * one slot of scratch. At least 1. */
int32_t lw_slots(const lw_call *call, int64_t tiles, int64_t cost_bytes);

/* Tiles are handed out as tasks ask for them, so a tile's result may not depend on its slot. */
typedef void lw_tile_fn(const void *job, int64_t tile, int32_t slot);

void lw_run_tiles(const lw_call *call, int32_t slots, int64_t tiles, lw_tile_fn *run, const void *job);

/* For work that needs no scratch: cuts `count` items of `item_bytes` each into ranges and runs them. */
typedef void lw_range_fn(const void *job, int64_t first, int64_t count);

void lw_run_ranges(const lw_call *call, int64_t count, int64_t item_bytes, lw_range_fn *run, const void *job);

#endif
