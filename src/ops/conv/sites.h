/* Rows of (batch, z, y, x) coordinates: their checks, and their order by 64-bit key. */
#ifndef LW_OPS_CONV_SITES_H
#define LW_OPS_CONV_SITES_H

#include "core/driver.h"
#include "core/sort.h"

typedef struct lw_sites {
    lw_indices indices;
    int64_t count, ndim, stride;
    int64_t batch_size; /* LW_ANY_BATCH until lw_sort_sites() has found it */
    const int64_t *shape;
} lw_sites;

enum { LW_ANY_BATCH = -1 };

LW_INLINE int64_t lw_site_coordinate(const lw_sites *sites, int64_t row, int64_t column)
{
    return lw_index(sites->indices, row * sites->stride + column);
}

LW_INLINE lw_array lw_sites_array(const lw_sites *sites)
{
    return (lw_array){"indices",     sites->indices.data,
                      sites->count,  1 + sites->ndim,
                      sites->stride, lw_index_bytes(sites->indices.type),
                      LW_IN};
}

/* The sites in a batch of grids; refused if keys could not tell them apart. */
lw_status lw_grid_sites(const lw_call *call, int64_t batch_size, const int64_t *extents, int64_t ndim, int64_t *sites);

/* Checks the coordinates, and sorts the rows by their position in a batch of grids with these extents, which are at
 * least the shape. */
lw_status lw_sort_sites(const lw_call *call, lw_sites *given, const int64_t *extents, const lw_sort *sort);

/* The way back: ascending keys of a batch of grids as rows of coordinates, [count, 1 + ndim]. */
void lw_keys_to_sites(const int64_t *shape, int64_t ndim, const int64_t *keys, int64_t count, int32_t *restrict to);

#endif
