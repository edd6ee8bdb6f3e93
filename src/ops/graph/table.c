#include "ops/graph/table.h"

#define ROW(isa, elem)                                                        \
    {                                                                         \
        LW_SYMBOL(softmax, isa, elem), LW_SYMBOL(softmax_backward, isa, elem) \
    }

const lw_graph_kernels lw_graph_table[LW_NUM_ISAS][LW_NUM_FLOATS] = LW_TABLE(ROW, LW_FLOATS);
