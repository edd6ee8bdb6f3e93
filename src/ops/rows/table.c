#include "ops/rows/table.h"

#define ROW(isa, elem)                                                                             \
    {                                                                                              \
        LW_SYMBOL(reduce, isa, elem), LW_SYMBOL(spread, isa, elem), LW_SYMBOL(collect, isa, elem), \
            LW_SYMBOL(weigh, isa, elem), LW_SYMBOL(dots, isa, elem)                                \
    }

const lw_rows_kernels lw_rows_table[LW_NUM_ISAS][LW_NUM_FLOATS] = LW_TABLE(ROW, LW_FLOATS);
