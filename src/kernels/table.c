#include "kernels/template.h"

const lw_kernels KERNEL(kernels) = {
    .ger = KERNEL(ger),
#ifndef LW_ELEM_IS_INTEGER
    .to_float = KERNEL(to_float),
    .from_float = KERNEL(from_float),
    .gather = ISA_KERNEL(gather),
    .softmax = KERNEL(softmax),
    .reduce = KERNEL(reduce),
    .aggregate = KERNEL(aggregate),
    .cells = KERNEL(cells),
#endif
};
