/* Geometries and kernel maps, for the operators that take one. */
#ifndef LANEWISE_HARNESS_LAYERS_H
#define LANEWISE_HARNESS_LAYERS_H

#include "harness.h"

/* A kernel of 3 on every axis; with stride 2 and padding 1, which a submanifold layer ignores. */
lw_conv_map_args cube(lw_conv_kind kind, int64_t ndim, int64_t side);
lw_conv_map_args random_geometry(lw_conv_kind kind, int64_t ndim);

/* Rows in any order, some repeated. On a long axis they keep to its two ends, where keys wrap if they are going to. */
lw_conv_map_args with_random_rows(variant v, lw_conv_map_args geometry, int64_t rows);
lw_conv_map_args with_rows(lw_conv_map_args geometry, value_list indices);
lw_conv_map_args without_repeats(lw_conv_map_args geometry);

/* Of any kind, with few taps and many neighbours. */
lw_conv_map_args small_layer(int64_t rows);

/* Two inputs and two outputs, as the WIDE layout needs. */
lw_conv_map_args two_row_layer(void);

/* The map built last. It is a copy of the leading bytes of the buffer that it was built in, which is gone. */
extern struct built_layer {
    lw_conv_map_args geometry;
    lw_conv_map_info info;
    const void *map;
} layer;

void build_layer(lw_conv_map_args geometry);

/* A buffer with a checked header, and its size: misaligned, cut short, and with a bit flipped in each of the
 * first `header_bytes`. */
void refuse_damaged(member buffer, member bytes, int64_t header_bytes);

/* Those faults in the map, no map, and row counts that are not its own. */
void refuse_wrong_map(member map, member map_bytes, member num_inputs, member num_outputs);

#endif
