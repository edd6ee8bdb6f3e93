/* A kernel map as a tensor: its bytes, then a seal.
 *
 * The C API trusts a map's body, but a graph can feed any bytes to a layer. The seal is a hash of the whole map under a
 * key that this process draws, so a map that was altered, made up or stored in a file is refused. */
#ifndef LW_ONNX_MAP_H
#define LW_ONNX_MAP_H

#include "call.h"

/* Once, before any map is made. */
OrtStatus *draw_seal_key(void);

OrtStatus *output_map(call *run, size_t index, const void *map, int64_t map_bytes);

/* Checks the seal, and describes the map, which starts at map->data. */
OrtStatus *open_map(const call *run, const tensor *map, lw_conv_map_info *info);

#endif
