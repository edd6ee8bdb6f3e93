#include "ops/conv/table.h"

#define ROW(isa, elem)                                                                                       \
    {                                                                                                        \
        LW_SYMBOL(im2col, isa, f32), LW_SYMBOL(padded, isa, f32), LW_SYMBOL(outer, isa, f32),                \
            LW_SYMBOL(sum_rows, isa, f32), LW_SYMBOL(to_float, isa, elem), LW_SYMBOL(from_float, isa, elem), \
            LW_SYMBOL(winograd_weights, isa, f32), LW_SYMBOL(winograd_in, isa, f32),                         \
            LW_SYMBOL(winograd_multiply, isa, f32), LW_SYMBOL(winograd_out, isa, f32)                        \
    }

const lw_conv_kernels lw_conv_table[LW_NUM_ISAS][LW_NUM_FLOATS] = LW_TABLE(ROW, LW_FLOATS);
