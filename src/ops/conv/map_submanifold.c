/* Finds a submanifold layer's pairs by merging the sorted keys with themselves. A tap is a constant offset between
 * keys, so one cursor that only moves forward finds every row's neighbour; and the taps of one line along the last axis
 * are next to each other, so they share that cursor. Unless coordinates repeat, the second half of the taps is the
 * first half mirrored, and needs no search. */
#include "ops/conv/map_build.h"

/* The cursor usually moves less than this from one row to the next, and does so without a branch. */
enum { CURSOR_STEP = 4 };
/* Taps that share a cursor. Longer lines are searched in pieces. */
enum { LINE_TAPS = 3 };

typedef struct search {
    const lw_map_plan *plan;
    int64_t taps; /* those to search, from 0 */
    int64_t pieces_per_line;
} search;

static int64_t key_offset(const lw_map_plan *plan, int64_t tap)
{
    int64_t offset = 0, step = 1;
    for (int64_t axis = plan->args.ndim - 1; axis >= 0; axis--) {
        const int64_t size = plan->args.kernel_size[axis];
        offset += (tap % size - size / 2) * plan->args.dilation[axis] * step;
        step *= plan->extents[axis];
        tap /= size;
    }
    return offset;
}

/* Each tap's pairs go to a region of their own, with both ends as ranks, and their count to tap_starts. Several taps
 * must want consecutive keys, none of which repeats. */
LW_INLINE void search_taps(const lw_map_plan *plan, int64_t first_tap, int taps)
{
    const int64_t *keys = plan->inputs.keys;
    const int64_t rows = plan->args.num_inputs, offset = key_offset(plan, first_tap);
    lw_pair *next[LINE_TAPS];
    for (int t = 0; t < taps; t++)
        next[t] = plan->map.pairs + (first_tap + t) * rows;

    int64_t cursor = 0;
    for (int32_t rank = 0; rank < rows; rank++) {
        const int64_t wanted = keys[rank] + offset;
        do {
            int behind = 0;
            for (int i = 0; i < CURSOR_STEP; i++)
                behind += keys[cursor + i] < wanted;
            cursor += behind;
        } while (keys[cursor] < wanted);

        int64_t found = cursor;
        for (int t = 0; t < taps; t++) {
            const bool hit = keys[found] == wanted + t;
            *next[t] = (lw_pair){(int32_t)found, rank};
            next[t] += hit;
            found += hit;
        }
    }
    for (int t = 0; t < taps; t++)
        plan->map.tap_starts[first_tap + t] = (int32_t)(next[t] - (plan->map.pairs + (first_tap + t) * rows));
}

static void search_piece(const void *shared, int64_t piece, int32_t slot)
{
    (void)slot;
    const search *all = shared;
    const int64_t line_taps = all->plan->args.kernel_size[all->plan->args.ndim - 1];
    const int64_t line = piece / all->pieces_per_line * line_taps,
                  first = line + piece % all->pieces_per_line * LINE_TAPS;
    const int64_t end = lw_min(lw_min(first + LINE_TAPS, line + line_taps), all->taps);
    /* Repeats or a dilation can put any number of keys between two taps, so each then needs a cursor of its own. */
    const bool adjacent =
        !all->plan->map.info.num_duplicates && all->plan->args.dilation[all->plan->args.ndim - 1] == 1;
    if (adjacent && end - first == LINE_TAPS)
        search_taps(all->plan, first, LINE_TAPS);
    else
        for (int64_t tap = first; tap < end; tap++)
            search_taps(all->plan, tap, 1);
}

/* Closes the gaps between the searched taps' regions, and turns all the counts into starts. */
static void pack_taps(lw_map_plan *plan, int64_t searched)
{
    lw_map *map = &plan->map;
    const int64_t taps = map->info.taps, rows = plan->args.num_inputs;
    map->tap_starts[taps / 2] = (int32_t)rows;
    for (int64_t tap = taps / 2 + 1; searched < taps && tap < taps; tap++)
        map->tap_starts[tap] = map->tap_starts[taps - 1 - tap];
    map->info.num_pairs = map->tap_starts[taps] = lw_sizes_to_starts(map->tap_starts, taps);
    for (int64_t tap = 0; tap < searched; tap++)
        memmove(map->pairs + map->tap_starts[tap], map->pairs + tap * rows,
                (size_t)(map->tap_starts[tap + 1] - map->tap_starts[tap]) * sizeof(lw_pair));
}

/* Turns a tap's inputs from ranks into rows, and writes its mirror image if that was not searched. */
static void finish_tap(const void *shared, int64_t tap, int32_t slot)
{
    (void)slot;
    const search *all = shared;
    const lw_map *map = &all->plan->map;
    const int32_t *row_of_rank = all->plan->inputs.order;
    const int64_t taps = map->info.taps, count = map->tap_starts[tap + 1] - map->tap_starts[tap];
    lw_pair *pairs = map->pairs + map->tap_starts[tap], *mirror = map->pairs + map->tap_starts[taps - 1 - tap];
    for (int32_t i = 0; i < count; i++) {
        const lw_pair ranks = tap == taps / 2 ? (lw_pair){i, i} : pairs[i];
        pairs[i] = (lw_pair){row_of_rank[ranks.input], ranks.rank};
        if (all->taps < taps)
            mirror[i] = (lw_pair){row_of_rank[ranks.rank], ranks.input};
    }
}

void lw_build_submanifold_map(const lw_call *call, lw_map_plan *plan)
{
    lw_map *map = &plan->map;
    const lw_sites sites = plan->sites;
    const int64_t taps = map->info.taps, line_taps = plan->args.kernel_size[sites.ndim - 1];
    const search all = {plan, map->info.num_duplicates ? taps : taps / 2, lw_ceil_div(line_taps, LINE_TAPS)};
    const int64_t pieces = lw_ceil_div(all.taps, line_taps) * all.pieces_per_line;
    const int32_t slots = lw_slots(call, taps, sites.count * taps * 16);

    if (sites.count) {
        _Static_assert((int)CURSOR_STEP <= (int)LW_SORT_SPARE_KEYS, "the cursor looks past the last key");
        for (int i = 0; i < CURSOR_STEP; i++)
            plan->inputs.keys[sites.count + i] = INT64_MAX;
        memcpy(map->row_of_rank, plan->inputs.order, (size_t)sites.count * sizeof *map->row_of_rank);
    }
    int32_t *restrict out_indices = map->out_indices;
    for (int64_t row = 0; row < sites.count; row++)
        for (int64_t column = 0; column <= sites.ndim; column++)
            *out_indices++ = (int32_t)lw_site_coordinate(&sites, row, column);

    lw_run_tiles(call, slots, pieces, search_piece, &all);
    pack_taps(plan, all.taps);
    lw_run_tiles(call, slots, lw_max(all.taps, taps / 2 + 1), finish_tap, &all);
    lw_map_lay_out(map, plan->args.map);
}
