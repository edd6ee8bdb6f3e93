/* Reading a kernel map. */
#include "ops/conv/map.h"

/* "lwmap" and the layout's version. */
static const uint64_t MAGIC = 0x01000070616D776C;

static void *place(const void *buffer, int64_t *offset, int64_t count, int64_t element_bytes)
{
    void *part = (void *)((uintptr_t)buffer + (uintptr_t)*offset);
    *offset += lw_round_up(count * element_bytes, sizeof(int64_t));
    return part;
}

void lw_map_lay_out(lw_map *map, const void *buffer)
{
    lw_conv_map_info *info = &map->info;
    int64_t offset = sizeof(lw_map_header);
    map->tap_starts = place(buffer, &offset, info->taps + 1, sizeof(int32_t));
    map->out_indices = place(buffer, &offset, info->num_outputs * (1 + info->ndim), sizeof(int32_t));
    map->row_of_rank =
        info->kind == LW_CONV_SUBMANIFOLD ? place(buffer, &offset, info->num_outputs, sizeof(int32_t)) : NULL;
    map->granule_starts =
        place(buffer, &offset, info->taps * (lw_ceil_div(info->num_outputs, LW_GRANULE_ROWS) + 1), sizeof(int32_t));
    map->pairs = place(buffer, &offset, info->num_pairs, sizeof(lw_pair));
    info->map_bytes = offset;
}

/* Walking a list backwards leaves each granule with its first pair. An empty one starts where the next does. */
static void index_taps(const void *shared, int64_t first, int64_t count)
{
    const lw_map map = *(const lw_map *)shared;
    const int64_t granules = lw_ceil_div(map.info.num_outputs, LW_GRANULE_ROWS);
    for (int64_t tap = first; tap < first + count; tap++) {
        const int32_t begin = map.tap_starts[tap], end = map.tap_starts[tap + 1];
        int32_t *starts = map.granule_starts + tap * (granules + 1);
        for (int64_t g = 0; g <= granules; g++)
            starts[g] = end;
        for (int32_t p = end - 1; p >= begin; p--)
            starts[(uint32_t)map.pairs[p].rank / LW_GRANULE_ROWS] = p;
        for (int64_t g = granules - 1; g >= 0; g--)
            starts[g] = (int32_t)lw_min(starts[g], starts[g + 1]);
    }
}

void lw_map_seal(const lw_call *call, const lw_map *map, void *buffer)
{
    lw_run_ranges(call, map->info.taps, (map->info.num_pairs / map->info.taps + 1) * (int64_t)sizeof(lw_pair),
                  index_taps, map);
    *(lw_map_header *)buffer = (lw_map_header){MAGIC, lw_checksum(&map->info, sizeof map->info), map->info};
}

lw_status lw_map_open(const lw_call *call, const void *buffer, int64_t bytes, lw_map *map)
{
    const lw_map_header *header = buffer;
    LW_TRY(lw_check_pointer(call, "map", buffer));
    if ((uintptr_t)buffer % _Alignof(lw_map_header))
        return lw_fail(call, LW_ERROR_ARGUMENT, "map is not aligned to 8 bytes");
    if (bytes < (int64_t)sizeof *header)
        return lw_fail(call, LW_ERROR_ARGUMENT, "map_bytes is %" PRId64 ", which is too small for any map", bytes);
    if (header->magic != MAGIC || header->checksum != lw_checksum(&header->info, sizeof header->info))
        return lw_fail(call, LW_ERROR_ARGUMENT, "map was not built by lw_conv_map() of this version, or is damaged");
    if (bytes < header->info.map_bytes)
        return lw_fail(call, LW_ERROR_ARGUMENT, "map_bytes is %" PRId64 ", but the map takes %" PRId64, bytes,
                       header->info.map_bytes);
    map->info = header->info;
    lw_map_lay_out(map, buffer);
    return LW_OK;
}

lw_status lw_assume_pairs(const lw_call *call, int64_t max_pairs, lw_map *map)
{
    if (max_pairs < 1)
        return lw_fail(call, LW_ERROR_ARGUMENT, "map is NULL, so max_pairs must be at least 1, but is %" PRId64,
                       max_pairs);
    const int64_t pairs = lw_min(max_pairs, LW_MAX_ROWS);
    map->info = (lw_conv_map_info){.num_outputs = pairs, .num_pairs = pairs};
    return LW_OK;
}

lw_status lw_map_check_rows(const lw_call *call, const lw_map *map, int64_t num_inputs, int64_t num_outputs,
                            bool inverse)
{
    const int64_t inputs = inverse ? map->info.num_outputs : map->info.num_inputs;
    const int64_t outputs = inverse ? map->info.num_inputs : map->info.num_outputs;
    if (num_inputs != inputs)
        return lw_fail(call, LW_ERROR_ARGUMENT,
                       "num_inputs, the rows of features, is %" PRId64 ", but the map has %" PRId64, num_inputs,
                       inputs);
    if (num_outputs != outputs)
        return lw_fail(call, LW_ERROR_ARGUMENT, "num_outputs is %" PRId64 ", but the map has %" PRId64, num_outputs,
                       outputs);
    return LW_OK;
}

/* Moves each pair's cursor on, and places the pair if there are `inputs`. Every tap visits the same cursors and lists,
 * so all taps go through a few granules before the next few begin. */
LW_INLINE void deal_pairs(const lw_map map, int32_t *cursors, int32_t *inputs, int32_t *taps)
{
    enum { GRANULES_AT_ONCE = 8 };
    const int64_t granules = lw_ceil_div(map.info.num_outputs, LW_GRANULE_ROWS);
    for (int64_t first = 0; first < granules; first += GRANULES_AT_ONCE) {
        const int64_t last = lw_min(first + GRANULES_AT_ONCE, granules);
        for (int32_t tap = 0; tap < map.info.taps; tap++) {
            const int32_t *starts = map.granule_starts + tap * (granules + 1);
            for (int64_t p = starts[first], end = starts[last]; p < end; p++) {
                const int32_t position = cursors[lw_map_output_row(&map, map.pairs[p].rank)]++;
                if (inputs)
                    inputs[position] = map.pairs[p].input;
                if (taps)
                    taps[position] = tap;
            }
        }
    }
}

lw_groups lw_map_group_by_output(const lw_map *map, int32_t *starts, int32_t *inputs, int32_t *taps)
{
    int32_t *cursors = lw_open_cursors(starts, map->info.num_outputs);
    deal_pairs(*map, cursors, NULL, NULL);
    lw_sizes_to_starts(cursors, map->info.num_outputs);
    deal_pairs(*map, cursors, inputs, taps);
    return (lw_groups){starts, inputs, map->info.num_outputs, map->info.num_pairs};
}

lw_status lw_conv_map_get_info(const void *buffer, int64_t map_bytes, lw_conv_map_info *info)
{
    const lw_call call = {.op = "conv_map_get_info"};
    lw_map map;
    LW_TRY(lw_check_struct(&call, "info", info));
    LW_TRY(lw_map_open(&call, buffer, map_bytes, &map));
    map.info.size = info->size;
    map.info.out_indices = map.out_indices;
    memset(info, 0, map.info.size);
    memcpy(info, &map.info, map.info.size < sizeof *info ? map.info.size : sizeof *info);
    return LW_OK;
}
