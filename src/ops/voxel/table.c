#include "ops/voxel/table.h"

#define ROW(isa, elem)              \
    {                               \
        LW_SYMBOL(cells, isa, elem) \
    }

const lw_voxel_kernels lw_voxel_table[LW_NUM_ISAS][LW_NUM_FLOATS] = LW_TABLE(ROW, LW_FLOATS);
