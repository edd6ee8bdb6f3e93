/* Sites on a grid, and kernel maps, for the operators that take them. */
#ifndef LANEWISE_FUZZ_GEOMETRY_H
#define LANEWISE_FUZZ_GEOMETRY_H

#include "operators.h"

/* These three read only the members that describe the input's sites. */
void build_sites(lw_conv_map_args *sites);
bool sites_are_valid(const lw_conv_map_args *sites, int64_t *batches); /* which is 1 + the largest batch index */
bool grid_is_valid(int64_t batch_size, const int64_t *shape, int64_t ndim, int64_t min_size);

/* A kernel's volume, or 0 if it is not a valid one. */
int64_t kernel_taps(const int64_t *kernel_size, int64_t ndim);

/* The arguments of the trial's map, and the steps that make them. */
extern lw_conv_map_args geometry;
extern const field geometry_fields[];
void relate_geometry(void);
void build_geometry(void);
bool geometry_is_valid(void);

/* A finished map, for an operator that reads one. */
extern struct fuzz_layer {
    lw_conv_map_info info;
    const void *map;
} layer;

void draw_layer(void);

/* Unless these are the map's row counts, the call must be refused. */
void require_rows(int64_t num_inputs, int64_t num_outputs, bool inverse);

#endif
