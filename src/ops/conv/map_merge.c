/* The second half of a regular or transposed layer's map. The outputs are the distinct keys of the taps' lists, and
 * merging the lists numbers them. A task takes a range of keys, a window at a time, and a bitmap puts a window's keys
 * in order. A tournament of the lists' next keys skips the lists, and the windows, that have none. */
#include "ops/conv/map_build.h"

enum {
    WINDOW_KEYS = 1 << 16, /* many lines of a usual grid, so that a tap has a long run in each window */
    RANGES_PER_TASK = 4,   /* so that none is left waiting long for the last */
};

/* Consecutive pairs of one list. */
typedef struct run {
    int32_t begin, end;
} run;

/* A task's scratch. Its runs follow its heads. */
typedef struct window {
    int64_t first_key, end_key, num_runs;
    run *runs; /* [taps] the pairs that were marked */
    uint64_t marks[WINDOW_KEYS / 64], marked_words[WINDOW_KEYS / 64 / 64];
    uint16_t ranks[WINDOW_KEYS]; /* of the marked keys, from the window's first */
    int64_t heads[];             /* [2 * taps] the tournament, with its root at 1 and its leaves from `taps` */
} window;

void lw_plan_merge(lw_call *call, lw_map_plan *plan)
{
    const int64_t taps = plan->map.info.taps;
    lw_merge *merge = &plan->merge;
    merge->num_ranges = plan->slots > 1 ? plan->slots * RANGES_PER_TASK : 1;
    merge->ranks = plan->sifted;
    merge->out_keys = lw_take(call, plan->max_pairs, sizeof(int64_t));
    merge->range_starts = lw_take(call, merge->num_ranges + 1, sizeof(int32_t));
    merge->pieces = lw_take_scratch(call, merge->num_ranges, taps * (int64_t)sizeof(run));
    merge->windows =
        lw_take_scratch(call, plan->slots, (int64_t)(sizeof(window) + (2 * sizeof(int64_t) + sizeof(run)) * taps));
}

/* Marks the keys that the taps under `node` have in the window, extends their pieces, and returns their next key. */
// NOLINTNEXTLINE(misc-no-recursion): once for each level of the tournament
LW_NOINLINE int64_t mark_keys(const lw_map_plan *plan, window *w, run *pieces, int64_t node)
{
    const int64_t taps = plan->map.info.taps, first_key = w->first_key, end_key = w->end_key, *keys = plan->lists.keys;
    if (w->heads[node] >= end_key)
        return w->heads[node];
    if (node < taps) {
        const int64_t left = mark_keys(plan, w, pieces, 2 * node);
        return w->heads[node] = lw_min(left, mark_keys(plan, w, pieces, 2 * node + 1));
    }
    const int32_t begin = pieces[node - taps].end, last = plan->lists.starts[node - taps + 1];
    int32_t p = begin;
    for (; p < last && keys[p] < end_key; p++) {
        const uint64_t key = (uint64_t)(keys[p] - first_key);
        w->marks[key / 64] |= UINT64_C(1) << key % 64;
        w->marked_words[key / 64 / 64] |= UINT64_C(1) << key / 64 % 64;
    }
    pieces[node - taps].end = p;
    w->runs[w->num_runs++] = (run){begin, p};
    return w->heads[node] = p < last ? keys[p] : INT64_MAX;
}

/* Lists the marked keys in order, clears the marks, and returns how many there were. */
static int32_t rank_keys(window *w, int64_t *restrict out_keys)
{
    int32_t count = 0;
    for (int group = 0; group < LW_COUNT(w->marked_words); w->marked_words[group++] = 0) {
        for (uint64_t words = w->marked_words[group]; words; words &= words - 1) {
            const int word = group * 64 + __builtin_ctzll(words);
            for (uint64_t marks = w->marks[word]; marks; marks &= marks - 1) {
                const int key = word * 64 + __builtin_ctzll(marks);
                w->ranks[key] = (uint16_t)count;
                out_keys[count++] = w->first_key + key;
            }
            w->marks[word] = 0;
        }
    }
    return count;
}

static int64_t longest_list(const int32_t *starts, int64_t taps)
{
    int64_t longest = 0;
    for (int64_t tap = 1; tap < taps; tap++)
        if (starts[tap + 1] - starts[tap] > starts[longest + 1] - starts[longest])
            longest = tap;
    return longest;
}

/* A range's first key. The ranges share the longest list equally. */
static int64_t range_key(const lw_map_plan *plan, int64_t range)
{
    const int32_t *starts = plan->lists.starts + plan->merge.longest_tap;
    if (range == plan->merge.num_ranges)
        return INT64_MAX;
    return range ? plan->lists.keys[starts[0] + (starts[1] - starts[0]) * range / plan->merge.num_ranges] : 0;
}

/* A range's outputs start at the number of pairs before it, since none has more outputs than pairs. */
static int64_t *range_out_keys(const lw_map_plan *plan, const run *pieces)
{
    int64_t *out_keys = plan->merge.out_keys;
    for (int64_t tap = 0; tap < plan->map.info.taps; tap++)
        out_keys += pieces[tap].begin - plan->lists.starts[tap];
    return out_keys;
}

/* Starts each list's piece, empty, at `first_key`, and plays the tournament from there. */
static void open_range(const lw_map_plan *plan, int64_t first_key, run *pieces, window *w)
{
    const int64_t taps = plan->map.info.taps, *keys = plan->lists.keys;
    memset(w, 0, offsetof(window, ranks));
    w->runs = (run *)(w->heads + 2 * taps);
    for (int64_t tap = 0; tap < taps; tap++) {
        const int32_t begin = plan->lists.starts[tap], end = plan->lists.starts[tap + 1];
        const int64_t p = begin + lw_lower_bound((lw_indices){keys + begin, LW_INDEX_INT64}, end - begin, first_key);
        pieces[tap] = (run){(int32_t)p, (int32_t)p};
        w->heads[taps + tap] = p < end ? keys[p] : INT64_MAX;
    }
    for (int64_t node = taps - 1; node; node--)
        w->heads[node] = lw_min(w->heads[2 * node], w->heads[2 * node + 1]);
}

/* Lists a range's outputs and ranks its pairs. The count goes to range_starts. */
static void merge_range(const void *shared, int64_t range, int32_t slot)
{
    const lw_map_plan *plan = shared;
    const lw_merge merge = plan->merge;
    const int64_t end_key = range_key(plan, range + 1), *keys = plan->lists.keys;
    run *pieces = lw_scratch_of(merge.pieces, (int32_t)range);
    window *w = lw_scratch_of(merge.windows, slot);
    open_range(plan, range_key(plan, range), pieces, w);

    int64_t *out_keys = range_out_keys(plan, pieces);
    int32_t outputs = 0;
    while ((w->first_key = w->heads[1]) < end_key) {
        w->end_key = lw_min(lw_add(w->first_key, WINDOW_KEYS), end_key);
        w->num_runs = 0;
        mark_keys(plan, w, pieces, 1);
        const int32_t found = rank_keys(w, out_keys + outputs);
        for (const run *r = w->runs; r < w->runs + w->num_runs; r++)
            for (int64_t p = r->begin, end = r->end; p < end; p++)
                merge.ranks[p] = outputs + w->ranks[keys[p] - w->first_key];
        outputs += found;
    }
    merge.range_starts[range] = outputs;
}

static void write_range(const void *shared, int64_t range, int32_t slot)
{
    (void)slot;
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    const run *pieces = lw_scratch_of(plan.merge.pieces, (int32_t)range);
    const int32_t first = plan.merge.range_starts[range];
    lw_keys_to_sites(plan.map.info.out_shape, plan.args.ndim, range_out_keys(&plan, pieces),
                     plan.merge.range_starts[range + 1] - first, plan.map.out_indices + first * (1 + plan.args.ndim));
    for (int64_t tap = 0; tap < plan.map.info.taps; tap++)
        for (int64_t p = pieces[tap].begin, end = pieces[tap].end; p < end; p++)
            plan.map.pairs[p] = (lw_pair){plan.lists.inputs[p], first + plan.merge.ranks[p]};
}

lw_status lw_merge_outputs(const lw_call *call, lw_map_plan *plan)
{
    lw_map *map = &plan->map;
    lw_merge *merge = &plan->merge;
    const int64_t taps = map->info.taps, pairs = plan->lists.starts[taps], ranges = pairs ? merge->num_ranges : 0;
    merge->longest_tap = longest_list(plan->lists.starts, taps);
    lw_run_tiles(call, plan->slots, ranges, merge_range, plan);
    map->info.num_outputs = merge->range_starts[ranges] = lw_sizes_to_starts(merge->range_starts, ranges);
    map->info.num_pairs = pairs;
    LW_TRY(lw_check_outputs(call, plan));

    lw_map_lay_out(map, plan->args.map);
    memcpy(map->tap_starts, plan->lists.starts, (size_t)(taps + 1) * sizeof *map->tap_starts);
    lw_run_tiles(call, plan->slots, ranges, write_range, plan);
    return LW_OK;
}
