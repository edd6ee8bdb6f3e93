#include "ops/boxes/table.h"

#define ROW(isa, elem)                                                    \
    {                                                                     \
        LW_SYMBOL(touching, isa, elem), LW_SYMBOL(shared_area, isa, elem) \
    }

const lw_boxes_kernels lw_boxes_table[LW_NUM_ISAS][1] = LW_TABLE(ROW, LW_F32);
