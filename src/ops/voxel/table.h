/* The kernels of voxelization, and the jobs that they take. */
#ifndef LW_OPS_VOXEL_TABLE_H
#define LW_OPS_VOXEL_TABLE_H

#include "core/variants.h"

enum { LW_CELL_RUN = 256 };

/* Each axis as x, y, z. */
typedef struct lw_grid {
    float min[3], voxel_size[3], cells[3];
} lw_grid;

/* The cells of up to LW_CELL_RUN points, axis by axis. A cell outside the grid is -1 on that axis. */
typedef void lw_cells_fn(int32_t cells[3][LW_CELL_RUN], const lw_grid *grid, const void *points, int64_t stride,
                         int64_t count);

lw_cells_fn LW_VARIANTS(cells, LW_FLOATS);

typedef struct lw_voxel_kernels {
    lw_cells_fn *cells;
} lw_voxel_kernels;

extern const lw_voxel_kernels lw_voxel_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
