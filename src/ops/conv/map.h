/* The layout of a kernel map, for those who build one and those who read one.
 *
 * A map is a list of pairs for each tap. A pair names its output by rank: its place among the outputs in key order.
 * Each list ascends by rank, so a range of ranks is a compact region of space and a contiguous piece of every list, in
 * whatever order the caller's rows come. */
#ifndef LW_OPS_CONV_MAP_H
#define LW_OPS_CONV_MAP_H

#include "core/driver.h"
#include "lanewise/conv_map.h"
#include "ops/conv/table.h"
#include "ops/rows/reduce.h"

/* Each list is indexed at every so many ranks, so that a range of whole granules is found without a search. */
enum { LW_GRANULE_ROWS = 64 };

typedef struct lw_map_header {
    uint64_t magic;
    uint64_t checksum;     /* of `info` */
    lw_conv_map_info info; /* with no pointer in it */
} lw_map_header;

/* Where a map's parts are. */
typedef struct lw_map {
    lw_conv_map_info info;
    int32_t *tap_starts;     /* [taps + 1] into pairs */
    int32_t *granule_starts; /* [taps, granules + 1] into pairs */
    int32_t *out_indices;    /* [num_outputs, 1 + ndim] */
    int32_t *row_of_rank;    /* [num_outputs]; NULL unless submanifold: other kinds' rows are in key order */
    lw_pair *pairs;          /* [num_pairs] */
} lw_map;

/* Places the parts in `buffer` from the counts in map->info, and sets its map_bytes. out_indices does not move when
 * the counts do. Nothing is written to the buffer. */
void lw_map_lay_out(lw_map *map, const void *buffer);

/* Writes the granules' starts and the header of a map whose pairs are finished. */
void lw_map_seal(const lw_call *call, const lw_map *map, void *buffer);

/* Checks a caller's map and finds its parts. */
lw_status lw_map_open(const lw_call *call, const void *buffer, int64_t bytes, lw_map *map);

/* For a size query with no map: one of that many pairs, each with an output of its own. */
lw_status lw_assume_pairs(const lw_call *call, int64_t max_pairs, lw_map *map);

/* Checks the row counts of a layer's arrays against the map. */
lw_status lw_map_check_rows(const lw_call *call, const lw_map *map, int64_t num_inputs, int64_t num_outputs,
                            bool inverse);

LW_INLINE lw_array lw_map_array(const lw_map *map, const void *buffer)
{
    return (lw_array){"map", buffer, 1, map->info.map_bytes, 0, 1, LW_IN};
}

LW_INLINE int32_t lw_map_output_row(const lw_map *map, int32_t rank)
{
    return map->row_of_rank ? map->row_of_rank[rank] : rank;
}

/* Lists each output row's inputs, by tap and then by row. starts is [num_outputs + 1]; inputs and the optional taps are
 * [num_pairs]. */
lw_groups lw_map_group_by_output(const lw_map *map, int32_t *starts, int32_t *inputs, int32_t *taps);

#endif
