/* The first half of a regular or transposed layer's map: for each tap, the inputs that it reads and the keys of their
 * outputs. Those inputs are a subset of the sorted ones, so they are found by sifting, and the keys ascend too.
 *
 * On each axis an input and a tap both have a place, and the output's position is the input's place less the tap's.
 * What a stride leaves over goes in a place's high bits, so the difference is inside the output grid only if the two
 * line up. Places combine into a key as positions do, modulo 2^64, so the output's key is one subtraction too. */
#include "ops/conv/map_build.h"

/* A tile's places and subsets stay in the first-level cache. */
enum { TILE_ROWS = 512 };

/* A task's scratch. Rows count from the tile's first. */
typedef struct sieve {
    const lw_map_plan *plan;
    int32_t coordinates[TILE_ROWS * (1 + LW_MAX_DIMS)];
    uint64_t places[LW_MAX_DIMS][TILE_ROWS];
    uint16_t subsets[1 + LW_MAX_DIMS][TILE_ROWS]; /* the rows that are left before each axis */
    int32_t first_rank;                           /* of the tile, among the sorted inputs */
    int32_t *starts;                              /* the next tap's entry of tile_starts */
} sieve;

void lw_plan_sift(lw_call *call, lw_map_plan *plan)
{
    lw_plan_map_tiles(call, plan, TILE_ROWS);
    plan->sieves = lw_take_scratch(call, plan->slots, sizeof(sieve));
    plan->sifted = lw_take(call, plan->max_pairs, sizeof(int32_t));
    plan->lists.starts = lw_take(call, plan->map.info.taps + 1, sizeof(int32_t));
    plan->lists.inputs = lw_take(call, plan->max_pairs, sizeof(int32_t));
    plan->lists.keys = lw_take(call, plan->max_pairs, sizeof(int64_t));
}

/* Above any difference of two quotients, with a grid's size to spare. */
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

/* Each tap of this axis keeps the rows that it takes into the grid, and passes them to the next axis. What is left
 * after the last is one tap's list, and the taps come in their order. */
// NOLINTNEXTLINE(misc-no-recursion): once for each axis
LW_NOINLINE void sift(sieve *s, int axis, int64_t count)
{
    const lw_map_plan *plan = s->plan;
    const uint16_t *rows = s->subsets[axis];
    if (axis == plan->args.ndim || axis == LW_MAX_DIMS) { /* the second tells the compiler so */
        int32_t *restrict sifted = plan->sifted + s->starts[0];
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

/* Lists a tile's inputs by tap, in room for its worst case. Their keys are overwritten with those of their places. */
static void sift_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    const int64_t first = tile * TILE_ROWS, count = lw_min(TILE_ROWS, plan.args.num_inputs - first);
    const int64_t columns = 1 + plan.args.ndim;
    uint64_t *keys = (uint64_t *)plan.inputs.keys + first;
    sieve *s = lw_scratch_of(plan.sieves, slot);
    lw_keys_to_sites(plan.extents, plan.args.ndim, plan.inputs.keys + first, count, s->coordinates);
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
    for (int64_t tile = 0, p = plan.lists.starts[tap]; tile < plan.tiles; tile++, starts += plan.map.info.taps + 1) {
        for (int64_t i = starts[0], end = starts[1]; i < end; i++, p++) {
            const int32_t rank = plan.sifted[i];
            plan.lists.keys[p] = (int64_t)((uint64_t)plan.inputs.keys[rank] - place);
            plan.lists.inputs[p] = plan.inputs.order[rank];
        }
    }
}

void lw_sift_inputs(const lw_call *call, const lw_map_plan *plan)
{
    const int64_t taps = plan->map.info.taps;
    lw_run_tiles(call, plan->slots, plan->tiles, sift_tile, plan);

    for (int64_t tap = 0; tap < taps; tap++) {
        int32_t pairs = 0;
        for (int64_t i = tap; i < plan->tiles * (taps + 1); i += taps + 1)
            pairs += plan->tile_starts[i + 1] - plan->tile_starts[i];
        plan->lists.starts[tap] = pairs;
    }
    plan->lists.starts[taps] = lw_sizes_to_starts(plan->lists.starts, taps);
    lw_run_tiles(call, plan->slots, taps, list_tap, plan);
}
