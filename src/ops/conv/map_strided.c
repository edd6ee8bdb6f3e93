/* Finds a regular or transposed layer's pairs. The inputs that a tap reads are a subset of the sorted ones, and the
 * keys of their outputs ascend too. So the taps' lists are made by sifting, and the outputs are numbered by merging the
 * lists, a range of keys to a task. The merge takes a window of keys at a time, and a bitmap puts those in order. */
#include "ops/conv/map_build.h"

enum {
    TILE_ROWS = 512,       /* a tile's places and subsets stay in the first-level cache */
    WINDOW_KEYS = 1 << 16, /* many lines of a usual grid, so that a tap has a long run in each window */
    RANGES_PER_TASK = 4,   /* so that none is left waiting long for the last */
};

typedef struct window {
    int64_t first_key, end_key, num_runs;
    uint64_t marks[WINDOW_KEYS / 64], marked_words[WINDOW_KEYS / 64 / 64];
    uint16_t ranks[WINDOW_KEYS]; /* of the marked keys, from the window's first */
    int64_t heads[];             /* [2 * taps] a tournament of the taps' next keys, with its root at 1 */
} window;

void lw_plan_strided_map(lw_call *call, lw_map_plan *plan)
{
    const int64_t taps = plan->map.info.taps;
    lw_merge *merge = &plan->merge;
    lw_plan_map_tiles(call, plan, TILE_ROWS);
    merge->num_ranges = plan->slots > 1 ? plan->slots * RANGES_PER_TASK : 1;
    merge->sifted = merge->ranks = lw_take(call, plan->max_pairs, sizeof(int32_t));
    merge->tap_starts = lw_take(call, taps + 1, sizeof(int32_t));
    merge->inputs = lw_take(call, plan->max_pairs, sizeof(int32_t));
    merge->keys = lw_take(call, plan->max_pairs, sizeof(int64_t));
    merge->out_keys = lw_take(call, plan->max_pairs, sizeof(int64_t));
    merge->range_starts = lw_take(call, merge->num_ranges + 1, sizeof(int32_t));
    merge->runs = lw_take_scratch(call, merge->num_ranges, 2 * taps * (int64_t)sizeof(lw_run));
    merge->scratch = lw_take_scratch(call, plan->slots, (int64_t)(sizeof(window) + 2 * sizeof(int64_t) * taps));
}

/* Only a key that opens a new line is divided. */
static void write_coordinates(const int64_t *shape, int64_t ndim, const int64_t *keys, int64_t count,
                              int32_t *restrict to)
{
    const int64_t width = shape[ndim - 1];
    for (int64_t i = 0; i < count;) {
        int32_t line[LW_MAX_DIMS] = {0};
        int64_t rest = keys[i] / width;
        const int64_t line_key = rest * width;
        for (int64_t axis = ndim - 1; axis > 0; rest /= shape[--axis])
            line[axis] = (int32_t)(rest % shape[axis - 1]);
        line[0] = (int32_t)rest;
        for (; i < count && keys[i] - line_key < width; i++, to += 1 + ndim) {
            for (int axis = 0; axis < LW_MAX_DIMS; axis++)
                if (axis < ndim)
                    to[axis] = line[axis];
            to[ndim] = (int32_t)(keys[i] - line_key);
        }
    }
}

/* An output's position is its input's place less its tap's. What a stride leaves over goes in the high bits, so that
 * the difference is inside the output grid only if the two line up. */
enum { REMAINDER_SHIFT = 33 };

LW_INLINE uint64_t input_place(const lw_conv_map_args *args, int axis, int64_t position)
{
    if (args->kind == LW_CONV_TRANSPOSED)
        return (uint64_t)(position * args->stride[axis] - args->padding[axis]);
    const uint32_t padded = (uint32_t)(position + args->padding[axis]), stride = (uint32_t)args->stride[axis];
    return ((uint64_t)(padded % stride) << REMAINDER_SHIFT) + padded / stride;
}

static uint64_t tap_place(const lw_conv_map_args *args, int axis, int64_t tap)
{
    const uint64_t offset = (uint64_t)(tap * args->dilation[axis]), stride = (uint64_t)args->stride[axis];
    return args->kind == LW_CONV_TRANSPOSED ? -offset : (offset % stride << REMAINDER_SHIFT) + offset / stride;
}

typedef struct sieve {
    const lw_map_plan *plan;
    int32_t coordinates[TILE_ROWS * (1 + LW_MAX_DIMS)];
    uint64_t places[LW_MAX_DIMS][TILE_ROWS];
    uint16_t subsets[1 + LW_MAX_DIMS][TILE_ROWS]; /* the rows that are left before each axis */
    int32_t first_rank, *starts;                  /* the next tap's entry of tile_starts */
} sieve;
_Static_assert(sizeof(sieve) <= sizeof(window), "they share a task's scratch");

// NOLINTNEXTLINE(misc-no-recursion): once for each axis
LW_NOINLINE void sift(sieve *s, int axis, int64_t count)
{
    const lw_map_plan *plan = s->plan;
    const uint16_t *rows = s->subsets[axis];
    if (axis == plan->args.ndim || axis == LW_MAX_DIMS) { /* the second tells the compiler so */
        int32_t *restrict sifted = plan->merge.sifted + s->starts[0];
        for (int64_t i = 0; i < count; i++)
            sifted[i] = s->first_rank + rows[i];
        s->starts[1] = s->starts[0] + (int32_t)count;
        s->starts++;
        return;
    }
    for (int64_t tap = 0; tap < plan->args.kernel_size[axis]; tap++) {
        const uint64_t place = tap_place(&plan->args, axis, tap), size = (uint64_t)plan->map.info.out_shape[axis];
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            const uint16_t row = s->subsets[axis + 1][kept] = rows[i];
            kept += s->places[axis][row] - place < size;
        }
        sift(s, axis + 1, kept);
    }
}

/* Lists a tile's inputs by tap, in room for its worst case. Their keys become their places as one number, which wraps
 * as the taps' do. */
static void sift_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    const int64_t first = tile * TILE_ROWS, count = lw_min(TILE_ROWS, plan.args.num_inputs - first);
    const int64_t columns = 1 + plan.args.ndim;
    uint64_t *keys = (uint64_t *)plan.inputs.keys + first;
    sieve *s = lw_scratch_of(plan.merge.scratch, slot);
    write_coordinates(plan.extents, plan.args.ndim, plan.inputs.keys + first, count, s->coordinates);
    for (int64_t i = 0; i < count; i++) {
        keys[i] = (uint64_t)s->coordinates[i * columns];
        s->subsets[0][i] = (uint16_t)i;
    }
    for (int axis = 0; axis < plan.args.ndim; axis++) {
        for (int64_t i = 0; i < count; i++) {
            s->places[axis][i] = input_place(&plan.args, axis, s->coordinates[i * columns + 1 + axis]);
            keys[i] = keys[i] * (uint64_t)plan.map.info.out_shape[axis] + s->places[axis][i];
        }
    }
    s->plan = shared;
    s->first_rank = (int32_t)first;
    s->starts = plan.tile_starts + tile * (plan.map.info.taps + 1);
    s->starts[0] = (int32_t)(plan.max_pairs / plan.args.num_inputs * first);
    sift(s, 0, count);
}

/* Joins the tiles' pieces of one tap's list. */
static void list_tap(const void *shared, int64_t tap, int32_t slot)
{
    (void)slot;
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    uint64_t place = 0, step = 1;
    for (int64_t axis = plan.args.ndim - 1, rest = tap; axis >= 0; rest /= plan.args.kernel_size[axis--]) {
        place += tap_place(&plan.args, (int)axis, rest % plan.args.kernel_size[axis]) * step;
        step *= (uint64_t)plan.map.info.out_shape[axis];
    }
    const int32_t *starts = plan.tile_starts + tap;
    for (int64_t tile = 0, p = plan.merge.tap_starts[tap]; tile < plan.tiles;
         tile++, starts += plan.map.info.taps + 1) {
        for (int64_t i = starts[0], end = starts[1]; i < end; i++, p++) {
            const int32_t rank = plan.merge.sifted[i];
            plan.merge.keys[p] = (int64_t)((uint64_t)plan.inputs.keys[rank] - place);
            plan.merge.inputs[p] = plan.inputs.order[rank];
        }
    }
}

/* Marks the keys that the taps under `node` have in the window, and returns their next. `runs` is each tap's pairs so
 * far, and then those in the window. */
// NOLINTNEXTLINE(misc-no-recursion): once for each level of the tournament
LW_NOINLINE int64_t mark_keys(const lw_map_plan *plan, window *w, lw_run *runs, int64_t node)
{
    const int64_t taps = plan->map.info.taps, first_key = w->first_key, end_key = w->end_key, *keys = plan->merge.keys;
    if (w->heads[node] >= end_key)
        return w->heads[node];
    if (node < taps) {
        const int64_t left = mark_keys(plan, w, runs, 2 * node);
        return w->heads[node] = lw_min(left, mark_keys(plan, w, runs, 2 * node + 1));
    }
    const int32_t begin = runs[node - taps].end, last = plan->merge.tap_starts[node - taps + 1];
    int32_t p = begin;
    for (; p < last && keys[p] < end_key; p++) {
        const uint64_t key = (uint64_t)(keys[p] - first_key);
        w->marks[key / 64] |= UINT64_C(1) << key % 64;
        w->marked_words[key / 64 / 64] |= UINT64_C(1) << key / 64 % 64;
    }
    runs[node - taps].end = p;
    runs[taps + w->num_runs++] = (lw_run){begin, p};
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

/* The ranges share the longest list equally. */
static int64_t range_key(const lw_map_plan *plan, int64_t range)
{
    const lw_merge *merge = &plan->merge;
    if (range == merge->num_ranges)
        return INT64_MAX;
    return range ? merge->keys[merge->longest.begin +
                               (merge->longest.end - merge->longest.begin) * range / merge->num_ranges]
                 : 0;
}

/* A range's outputs start at the number of pairs before it, since none has more outputs than pairs. */
static int64_t *range_out_keys(const lw_map_plan *plan, const lw_run *runs)
{
    int64_t *out_keys = plan->merge.out_keys;
    for (int64_t tap = 0; tap < plan->map.info.taps; tap++)
        out_keys += runs[tap].begin - plan->merge.tap_starts[tap];
    return out_keys;
}

static void merge_range(const void *shared, int64_t range, int32_t slot)
{
    const lw_map_plan *plan = shared;
    const lw_merge merge = plan->merge;
    const int64_t taps = plan->map.info.taps, first_key = range_key(plan, range), end_key = range_key(plan, range + 1);
    lw_run *runs = lw_scratch_of(merge.runs, (int32_t)range);
    window *w = memset(lw_scratch_of(merge.scratch, slot), 0, offsetof(window, ranks));
    for (int64_t tap = 0; tap < taps; tap++) {
        const int32_t begin = plan->merge.tap_starts[tap], end = plan->merge.tap_starts[tap + 1];
        const int64_t p =
            begin + lw_lower_bound((lw_indices){merge.keys + begin, LW_INDEX_INT64}, end - begin, first_key);
        runs[tap] = (lw_run){(int32_t)p, (int32_t)p};
        w->heads[taps + tap] = p < end ? merge.keys[p] : INT64_MAX;
    }
    for (int64_t node = taps - 1; node; node--)
        w->heads[node] = lw_min(w->heads[2 * node], w->heads[2 * node + 1]);

    int64_t *out_keys = range_out_keys(plan, runs);
    int32_t outputs = 0;
    while ((w->first_key = w->heads[1]) < end_key) {
        w->end_key = lw_min(lw_add(w->first_key, WINDOW_KEYS), end_key);
        w->num_runs = 0;
        mark_keys(plan, w, runs, 1);
        const int32_t found = rank_keys(w, out_keys + outputs);
        for (const lw_run *run = runs + taps; run < runs + taps + w->num_runs; run++)
            for (int64_t p = run->begin, end = run->end; p < end; p++)
                merge.ranks[p] = outputs + w->ranks[merge.keys[p] - w->first_key];
        outputs += found;
    }
    merge.range_starts[range] = outputs;
}

static void write_range(const void *shared, int64_t range, int32_t slot)
{
    (void)slot;
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    const lw_run *runs = lw_scratch_of(plan.merge.runs, (int32_t)range);
    const int32_t first = plan.merge.range_starts[range];
    write_coordinates(plan.map.info.out_shape, plan.args.ndim, range_out_keys(&plan, runs),
                      plan.merge.range_starts[range + 1] - first, plan.map.out_indices + first * (1 + plan.args.ndim));
    for (int64_t tap = 0; tap < plan.map.info.taps; tap++)
        for (int64_t p = runs[tap].begin, end = runs[tap].end; p < end; p++)
            plan.map.pairs[p] = (lw_pair){plan.merge.inputs[p], first + plan.merge.ranks[p]};
}

lw_status lw_build_strided_map(const lw_call *call, lw_map_plan *plan)
{
    lw_map *map = &plan->map;
    lw_merge *merge = &plan->merge;
    const int64_t taps = map->info.taps;
    lw_run_tiles(call, plan->slots, plan->tiles, sift_tile, plan);

    int32_t pairs = merge->tap_starts[0] = 0;
    merge->longest = (lw_run){0, 0};
    for (int64_t tap = 0; tap < taps; merge->tap_starts[++tap] = pairs) {
        for (int64_t i = tap; i < plan->tiles * (taps + 1); i += taps + 1)
            pairs += plan->tile_starts[i + 1] - plan->tile_starts[i];
        if (pairs - merge->tap_starts[tap] > merge->longest.end - merge->longest.begin)
            merge->longest = (lw_run){merge->tap_starts[tap], pairs};
    }
    lw_run_tiles(call, plan->slots, taps, list_tap, plan);

    const int64_t ranges = pairs ? merge->num_ranges : 0;
    lw_run_tiles(call, plan->slots, ranges, merge_range, plan);
    map->info.num_outputs = merge->range_starts[ranges] = lw_sizes_to_starts(merge->range_starts, ranges);
    map->info.num_pairs = pairs;
    LW_TRY(lw_check_outputs(call, plan));

    lw_map_lay_out(map, plan->args.map);
    memcpy(map->tap_starts, merge->tap_starts, (size_t)(taps + 1) * sizeof *map->tap_starts);
    lw_run_tiles(call, plan->slots, ranges, write_range, plan);
    return LW_OK;
}
