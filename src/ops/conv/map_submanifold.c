/* Finds a submanifold layer's pairs by merging the sorted keys with themselves. A tap is a constant offset between
 * keys, so one cursor that only moves forward finds every row's neighbour; and the taps of one line along the last axis
 * are next to each other, so they share that cursor. Unless coordinates repeat, the second half of the taps is the
 * first half mirrored, and needs no search. */
#include "ops/conv/map_build.h"

/* The cursor usually moves less than this from one row to the next, and does so without a branch. */
enum { CURSOR_STEP = 4 };
/* Taps that share a cursor. Longer lines are searched in pieces. */
enum { LINE_TAPS = 3 };

/* Enough to repay the search for each cursor's first place. */
enum { TILE_ROWS = 4096 };

typedef struct search {
    const lw_map_plan *plan;
    int64_t taps;   /* those to search, from 0 */
    lw_pair *found; /* [taps, rows] with both ends as ranks, at the end of the map's room for pairs */
} search;

void lw_plan_submanifold_map(lw_call *call, lw_map_plan *plan)
{
    lw_plan_map_tiles(call, plan, TILE_ROWS);
}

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

LW_INLINE lw_pair *found_pairs(const search *all, int64_t tap, int64_t tile)
{
    return all->found + tap * all->plan->args.num_inputs + tile * TILE_ROWS;
}

/* The counts go to tile_starts, by tap and then by tile. Several taps must want consecutive keys, none of which
 * repeats. */
LW_INLINE void search_taps(const search *all, int64_t tile, int64_t first_tap, int taps)
{
    const lw_map_plan *plan = all->plan;
    const int64_t *keys = plan->inputs.keys;
    const int64_t rows = plan->args.num_inputs, offset = key_offset(plan, first_tap);
    const int64_t first = tile * TILE_ROWS, end = lw_min(first + TILE_ROWS, rows);
    lw_pair *next[LINE_TAPS];
    for (int t = 0; t < taps; t++)
        next[t] = found_pairs(all, first_tap + t, tile);

    int64_t cursor = lw_lower_bound((lw_indices){keys, LW_INDEX_INT64}, rows, keys[first] + offset);
    for (int32_t rank = (int32_t)first; rank < end; rank++) {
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
        plan->tile_starts[(first_tap + t) * plan->tiles + tile] =
            (int32_t)(next[t] - found_pairs(all, first_tap + t, tile));
}

/* Also copies the tile's share of the rows. */
static void search_tile(const void *shared, int64_t tile, int32_t slot)
{
    (void)slot;
    const search *all = shared;
    const lw_map_plan *plan = all->plan;
    const lw_sites sites = plan->sites;
    const int64_t line_taps = plan->args.kernel_size[sites.ndim - 1];
    /* Repeats or a dilation can put any number of keys between two taps, so each then needs a cursor of its own. */
    const bool adjacent = !plan->map.info.num_duplicates && plan->args.dilation[sites.ndim - 1] == 1;
    for (int64_t tap = 0; tap < all->taps;) {
        const bool shares = adjacent && lw_min(line_taps - tap % line_taps, all->taps - tap) >= LINE_TAPS;
        if (shares)
            search_taps(all, tile, tap, LINE_TAPS);
        else
            search_taps(all, tile, tap, 1);
        tap += shares ? LINE_TAPS : 1;
    }

    const int64_t first = tile * TILE_ROWS, count = lw_min(TILE_ROWS, sites.count - first);
    memcpy(plan->map.row_of_rank + first, plan->inputs.order + first, (size_t)count * sizeof(int32_t));
    int32_t *restrict out_indices = plan->map.out_indices + first * (1 + sites.ndim);
    if (sites.indices.type == LW_INDEX_INT32 && sites.stride == 1 + sites.ndim)
        memcpy(out_indices, lw_at(sites.indices.data, first * sites.stride, LW_INT32),
               (size_t)(count * sites.stride) * sizeof(int32_t));
    else
        for (int64_t row = first; row < first + count; row++)
            for (int64_t column = 0; column <= sites.ndim; column++)
                *out_indices++ = (int32_t)lw_site_coordinate(&sites, row, column);
    plan->tile_starts[plan->map.info.taps / 2 * plan->tiles + tile] = (int32_t)count;
}

/* Turns the counts into starts. Each row is its own centre, and a mirrored tap is as long as its image. */
static void place_taps(lw_map_plan *plan, int64_t searched)
{
    const int64_t taps = plan->map.info.taps, listed = lw_max(searched, taps / 2 + 1), pieces = listed * plan->tiles;
    int32_t *starts = plan->map.tap_starts;
    plan->tile_starts[pieces] = lw_sizes_to_starts(plan->tile_starts, pieces);
    for (int64_t tap = 0; tap <= listed; tap++)
        starts[tap] = plan->tile_starts[tap * plan->tiles];
    for (int64_t tap = listed; tap < taps; tap++)
        starts[tap + 1] = starts[tap] + (starts[taps - tap] - starts[taps - 1 - tap]);
    plan->map.info.num_pairs = starts[taps];
}

static void pack_tap(const void *shared, int64_t tap, int32_t slot)
{
    (void)slot;
    const search *all = shared;
    const int32_t *starts = all->plan->tile_starts + tap * all->plan->tiles;
    for (int64_t tile = 0; tile < all->plan->tiles; tile++)
        memmove(all->plan->map.pairs + starts[tile], found_pairs(all, tap, tile),
                (size_t)(starts[tile + 1] - starts[tile]) * sizeof(lw_pair));
}

/* Turns a tile's inputs from ranks into rows, and writes their mirror images if those were not searched. */
static void finish_tile(const void *shared, int64_t tile, int32_t slot)
{
    (void)slot;
    const search all = *(const search *)shared;
    const lw_map map = all.plan->map;
    const int64_t taps = map.info.taps;
    for (int64_t tap = 0; tap < lw_max(all.taps, taps / 2 + 1); tap++) {
        const int32_t *starts = all.plan->tile_starts + tap * all.plan->tiles + tile, first = map.tap_starts[tap];
        lw_pair *pairs = map.pairs + first, *mirror = map.pairs + map.tap_starts[taps - 1 - tap];
        for (int32_t i = starts[0] - first, end = starts[1] - first; i < end; i++) {
            const lw_pair ranks = tap == taps / 2 ? (lw_pair){i, i} : pairs[i];
            pairs[i] = (lw_pair){map.row_of_rank[ranks.input], ranks.rank};
            if (all.taps < taps)
                mirror[i] = (lw_pair){map.row_of_rank[ranks.rank], ranks.input};
        }
    }
}

void lw_build_submanifold_map(const lw_call *call, lw_map_plan *plan)
{
    lw_map *map = &plan->map;
    const int64_t rows = plan->args.num_inputs, taps = map->info.taps;
    const int64_t searched = map->info.num_duplicates ? taps : taps / 2;
    const search all = {plan, searched, map->pairs + (taps - searched) * rows};
    if (!rows) {
        memset(map->tap_starts, 0, (size_t)(taps + 1) * sizeof *map->tap_starts);
        return;
    }

    _Static_assert((int)CURSOR_STEP <= (int)LW_SORT_SPARE_KEYS, "the cursor looks past the last key");
    for (int i = 0; i < CURSOR_STEP; i++)
        plan->inputs.keys[rows + i] = INT64_MAX;
    lw_run_tiles(call, plan->slots, plan->tiles, search_tile, &all);
    place_taps(plan, searched);
    /* Half the taps move to the other half of the room. All of them move over each other, and so must go in order. */
    lw_run_tiles(call, searched < taps ? plan->slots : 1, searched, pack_tap, &all);
    lw_run_tiles(call, plan->slots, plan->tiles, finish_tile, &all);
    lw_map_lay_out(map, plan->args.map);
}
