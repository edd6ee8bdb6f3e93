/* The choice of kernels, made once from the CPU and LANEWISE_ISA. */
#ifndef LW_CORE_DISPATCH_H
#define LW_CORE_DISPATCH_H

#include "kernels/kernels.h"

/* The best available ISA that is not above `cap`. */
lw_isa lw_best_isa(lw_isa cap);

/* `isa` must be available and `dtype` valid. */
const lw_kernels *lw_kernels_for(lw_isa isa, lw_dtype dtype);

/* The fastest way to convolve rows of `depth` channels. */
const lw_multiplier *lw_multiplier_for(lw_isa isa, lw_dtype dtype, int64_t depth);

#endif
