/* The output is cut into tiles of consecutive ranks whose sums stay in the cache while every tap adds its pairs to
 * them. A row gets its taps in order, whatever tile it is in, so the tiles may follow the number of threads. */
#include "ops/conv/conv_product.h"

enum {
    TILE_BYTES = 256 << 10, /* half of a small second-level cache */
    MAX_TILE_GRANULES = 12,
    TILES_PER_TASK = 6, /* so that none is left waiting long for the last */
};

/* Without repeated coordinates, a submanifold map read backwards is itself with the taps mirrored. */
static bool is_symmetric(const lw_map *map)
{
    return map->info.kind == LW_CONV_SUBMANIFOLD && !map->info.num_duplicates;
}

void lw_plan_product(lw_call *call, lw_product *product)
{
    const lw_conv_map_info *info = &product->map->info;
    const int64_t outputs = product->reversed ? info->num_inputs : info->num_outputs;
    const int64_t columns = product->multiplier->padded(product->epilogue.channels);
    const int64_t granules = lw_ceil_div(outputs, LW_GRANULE_ROWS);
    const int64_t cost = lw_mul(info->num_pairs + outputs, columns * (product->features.channels + 8) / 2);
    product->num_outputs = outputs;
    product->sums_stride = columns;
    product->slots = lw_slots(call, granules, cost);

    /* The room is settled first, so that it never falls as a size or the number of threads grows. */
    const int64_t granule_bytes = LW_GRANULE_ROWS * columns * 4;
    const int64_t room = lw_max(granule_bytes, lw_min(TILE_BYTES, lw_min(granules, MAX_TILE_GRANULES) * granule_bytes));
    const int64_t most = room / lw_max(granule_bytes, 1);
    const int64_t share = product->slots > 1 ? outputs / (product->slots * TILES_PER_TASK * LW_GRANULE_ROWS) : most;
    product->tile_rows = lw_max(1, lw_min(share, most)) * LW_GRANULE_ROWS;
    product->sums = lw_take_scratch(call, product->slots, columns * 4 + room);

    product->reversed_pairs = NULL;
    if (product->reversed && !is_symmetric(product->map)) {
        product->reversed_pairs = lw_take(call, info->num_pairs, sizeof(lw_pair));
        product->reversed_starts = lw_take(call, info->taps * (granules + 1), sizeof(int32_t));
    }
}

/* A counting sort of one tap's pairs by the granule of their input, which becomes their rank. */
static void reverse_tap(const void *shared, int64_t tap, int32_t slot)
{
    (void)slot;
    const lw_product *product = shared;
    const lw_map map = *product->map;
    const int64_t granules = lw_ceil_div(product->num_outputs, LW_GRANULE_ROWS);
    const int32_t begin = map.tap_starts[tap], end = map.tap_starts[tap + 1];
    int32_t *starts = product->reversed_starts + tap * (granules + 1), *cursors = lw_open_cursors(starts, granules);
    for (int32_t p = begin; p < end; p++)
        cursors[(uint32_t)map.pairs[p].input / LW_GRANULE_ROWS]++;
    starts[0] = begin;
    lw_sizes_to_starts(cursors, granules);
    for (int64_t g = 0; g < granules; g++)
        cursors[g] += begin;
    for (int32_t p = begin; p < end; p++) {
        const lw_pair pair = map.pairs[p];
        product->reversed_pairs[cursors[(uint32_t)pair.input / LW_GRANULE_ROWS]++] =
            (lw_pair){lw_map_output_row(&map, pair.rank), pair.input};
    }
}

static void run_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_product *product = shared;
    const lw_map *map = product->map;
    const bool mirrored = product->reversed && !product->reversed_pairs;
    const int64_t first_rank = tile * product->tile_rows,
                  rows = lw_min(product->tile_rows, product->num_outputs - first_rank);
    float *scratch = lw_scratch_of(product->sums, slot);
    memset(scratch, 0, (size_t)((1 + rows) * product->sums_stride) * sizeof *scratch);

    lw_tap_job job = {.features = product->features.data,
                      .features_step_bytes = lw_mul(product->features.stride, lw_dtype_bytes(product->features.dtype)),
                      .depth = lw_depth_words(product->multiplier, product->features.channels),
                      .sums = scratch + product->sums_stride,
                      .sums_stride = product->sums_stride,
                      .first_rank = first_rank};
    const int64_t tap_words = lw_tap_words(product->multiplier, product->features.channels, job.sums_stride);
    const lw_pair *pairs = product->reversed_pairs ? product->reversed_pairs : map->pairs;
    const int32_t *starts = product->reversed_pairs ? product->reversed_starts : map->granule_starts;
    const int64_t granules = lw_ceil_div(product->num_outputs, LW_GRANULE_ROWS);
    const int64_t first = first_rank / LW_GRANULE_ROWS, end = lw_ceil_div(first_rank + rows, LW_GRANULE_ROWS);
    for (int64_t tap = 0; job.depth && tap < map->info.taps; tap++, starts += granules + 1) {
        if (tap + 1 < map->info.taps)
            lw_prefetch(pairs + starts[granules + 1 + first], 0);
        job.pairs = pairs + starts[first];
        job.count = starts[end] - starts[first];
        job.readable = starts[granules] - starts[first];
        job.weights = product->weights + (mirrored ? map->info.taps - 1 - tap : tap) * tap_words;
        if (job.count)
            product->multiplier->convolve(&job);
    }

    lw_epilogue_job epilogue = product->epilogue;
    epilogue.sums = job.sums;
    epilogue.sums_stride = job.sums_stride;
    epilogue.first_rank = first_rank;
    epilogue.count = rows;
    epilogue.row_of_rank = product->reversed_pairs ? NULL : map->row_of_rank;
    product->multiplier->epilogue(&epilogue);
}

void lw_run_product(const lw_call *call, const lw_product *product)
{
    if (!product->num_outputs || !product->epilogue.channels)
        return;
    if (product->reversed_pairs)
        lw_run_tiles(call, product->slots, product->map->info.taps, reverse_tap, product);
    lw_run_tiles(call, product->slots, lw_ceil_div(product->num_outputs, product->tile_rows), run_tile, product);
}
