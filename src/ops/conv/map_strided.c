/* Finds a regular or transposed layer's pairs. Each input lists the outputs that it reaches; sorting that list by key
 * numbers the outputs, and dealing it out by tap leaves every tap's pairs in ascending order. */
#include "ops/conv/map_build.h"

enum { TILE_ROWS = 1024 };

void lw_plan_strided_map(lw_call *call, lw_map_plan *plan)
{
    const int64_t tiles = lw_ceil_div(plan->args.num_inputs, TILE_ROWS);
    int64_t longest_axis = 0;
    for (int axis = 0; axis < plan->args.ndim; axis++)
        longest_axis = lw_max(longest_axis, plan->args.kernel_size[axis]);
    plan->outputs = lw_take_sort(call, plan->max_pairs);
    plan->reaches = lw_take(call, plan->max_pairs, sizeof *plan->reaches);
    plan->tile_reaches = lw_take(call, tiles, sizeof *plan->tile_reaches);
    plan->slots = lw_slots(call, tiles, plan->max_pairs * 64);
    plan->axis_steps = lw_take_scratch(call, plan->slots, longest_axis * 2 * (int64_t)sizeof(int64_t));
}

/* Lists the (tap, output position) at which `position` is read along one axis, and returns how many there are. */
static int64_t reach_axis(const lw_map_plan *plan, int axis, int64_t position, int64_t *restrict steps)
{
    const lw_conv_map_args *args = &plan->args;
    const int64_t stride = args->stride[axis], dilation = args->dilation[axis], size = plan->map.info.out_shape[axis];
    const int64_t padded = position + args->padding[axis];
    int64_t count = 0;
    for (int64_t tap = 0; tap < args->kernel_size[axis]; tap++) {
        int64_t output = position * stride - args->padding[axis] + tap * dilation;
        bool lines_up = true;
        if (args->kind == LW_CONV_REGULAR) {
            /* Coordinates and padding are below 2^31, so whatever is not negative fits 32 bits. */
            const int64_t scaled = padded - tap * dilation;
            output = (uint32_t)scaled / (uint32_t)stride;
            lines_up = output * stride == scaled;
        }
        steps[2 * count] = tap;
        steps[2 * count + 1] = output;
        count += lines_up & ((uint64_t)output < (uint64_t)size);
    }
    return count;
}

/* Appends the row's reaches at `first` and returns their end. They are the product of its axes' lists, which is built
 * in place, one axis at a time and from the back. */
static int64_t reach_row(const lw_map_plan *plan, int32_t row, int64_t first, int64_t *steps)
{
    int64_t *keys = plan->outputs.keys + first;
    lw_reach *reaches = plan->reaches + first;
    int64_t count = 1;
    keys[0] = lw_site_coordinate(&plan->sites, row, 0);
    reaches[0] = (lw_reach){row, 0};
    for (int axis = 0; axis < plan->args.ndim; axis++) {
        const int64_t num_steps = reach_axis(plan, axis, lw_site_coordinate(&plan->sites, row, 1 + axis), steps);
        for (int64_t i = count - 1; i >= 0; i--) {
            const int64_t key = keys[i] * plan->map.info.out_shape[axis],
                          tap = reaches[i].tap * plan->args.kernel_size[axis];
            for (int64_t s = 0; s < num_steps; s++) {
                keys[i * num_steps + s] = key + steps[2 * s + 1];
                reaches[i * num_steps + s] = (lw_reach){row, (int32_t)(tap + steps[2 * s])};
            }
        }
        count *= num_steps;
    }
    return first + count;
}

/* Where a tile's reaches start while each tile has room for its worst case. */
static int64_t tile_room(const lw_map_plan *plan, int64_t tile)
{
    return tile * TILE_ROWS * (plan->max_pairs / plan->args.num_inputs);
}

static void reach_tile(const void *shared, int64_t tile, int32_t slot)
{
    const lw_map_plan plan = *(const lw_map_plan *)shared;
    int64_t end = tile_room(&plan, tile);
    for (int64_t i = tile * TILE_ROWS; i < lw_min((tile + 1) * TILE_ROWS, plan.args.num_inputs); i++)
        end = reach_row(&plan, plan.inputs.order[i], end, lw_scratch_of(plan.axis_steps, slot));
    plan.tile_reaches[tile] = end - tile_room(&plan, tile);
}

/* Lists every row's reaches, in the order of the inputs' keys, and returns how many there are. */
static int64_t list_reaches(const lw_call *call, const lw_map_plan *plan)
{
    const int64_t tiles = lw_ceil_div(plan->args.num_inputs, TILE_ROWS);
    lw_run_tiles(call, plan->slots, tiles, reach_tile, plan);
    int64_t total = 0;
    for (int64_t tile = 0; tile < tiles; total += plan->tile_reaches[tile++]) {
        const size_t count = (size_t)plan->tile_reaches[tile];
        memmove(plan->outputs.keys + total, plan->outputs.keys + tile_room(plan, tile), count * sizeof(int64_t));
        memmove(plan->reaches + total, plan->reaches + tile_room(plan, tile), count * sizeof(lw_reach));
    }
    return total;
}

static void write_coordinates(const lw_conv_map_info *info, int64_t key, int32_t *coordinates)
{
    for (int64_t axis = info->ndim - 1; axis >= 0; axis--) {
        coordinates[1 + axis] = (int32_t)(key % info->out_shape[axis]);
        key /= info->out_shape[axis];
    }
    coordinates[0] = (int32_t)key;
}

void lw_build_strided_map(const lw_call *call, lw_map_plan *plan)
{
    lw_map *map = &plan->map;
    lw_conv_map_info *info = &map->info;
    const int64_t *keys = plan->outputs.keys;
    const int64_t pairs = list_reaches(call, plan);
    int64_t sites = info->batch_size;
    for (int64_t axis = 0; axis < info->ndim; axis++)
        sites *= info->out_shape[axis];
    lw_sort_keys(&plan->outputs, pairs, sites - 1);

    int32_t *cursors = lw_open_cursors(map->tap_starts, info->taps);
    int64_t outputs = 0;
    for (int64_t p = 0; p < pairs; p++) {
        cursors[plan->reaches[p].tap]++;
        if (!p || keys[p] != keys[p - 1])
            write_coordinates(info, keys[p], map->out_indices + outputs++ * (1 + info->ndim));
    }
    lw_sizes_to_starts(cursors, info->taps);
    info->num_outputs = outputs;
    info->num_pairs = pairs;
    lw_map_lay_out(map, plan->args.map);

    int32_t rank = 0;
    for (int64_t p = 0; p < pairs; p++) {
        const lw_reach reach = plan->reaches[plan->outputs.order[p]];
        rank += p && keys[p] != keys[p - 1];
        map->pairs[cursors[reach.tap]++] = (lw_pair){reach.input, rank};
    }
}
