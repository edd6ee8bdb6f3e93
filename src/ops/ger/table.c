#include "ops/ger/table.h"

#define ROW(isa, elem)            \
    {                             \
        LW_SYMBOL(ger, isa, elem) \
    }

const lw_ger_kernels lw_ger_table[LW_NUM_ISAS][LW_NUM_DTYPES] = LW_TABLE(ROW, LW_ALL_TYPES);
