#include "ops/sampling/table.h"

#define ROW(isa, elem)                                                                                 \
    {                                                                                                  \
        LW_SYMBOL(place, isa, f32), LW_SYMBOL(blend, isa, elem), LW_SYMBOL(spread_samples, isa, elem), \
            LW_SYMBOL(sample_gradients, isa, elem), LW_SYMBOL(pixel_gradient, isa, elem),              \
            LW_SYMBOL(to_float, isa, elem), LW_SYMBOL(from_float, isa, elem)                           \
    }

const lw_sampling_kernels lw_sampling_table[LW_NUM_ISAS][LW_NUM_FLOATS] = LW_TABLE(ROW, LW_FLOATS);
