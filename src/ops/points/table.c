#include "ops/points/table.h"

#define ROW(isa, elem)                                                \
    {                                                                 \
        LW_SYMBOL(nearest, isa, elem), LW_SYMBOL(farthest, isa, elem) \
    }

const lw_points_kernels lw_points_table[LW_NUM_ISAS][1] = LW_TABLE(ROW, LW_F32);
