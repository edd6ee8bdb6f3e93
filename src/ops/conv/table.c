#include "kernels/template.h"

const lw_kernels KERNEL(kernels) = {
    .lanes = VEC_LANES,
    .ger = KERNEL(ger),
#ifndef LW_ELEM_IS_INTEGER
    .to_float = KERNEL(to_float),
    .from_float = KERNEL(from_float),
    .gather = ISA_KERNEL(gather),
    .softmax = KERNEL(softmax),
    .reduce = KERNEL(reduce),
    .aggregate = KERNEL(aggregate),
    .cells = KERNEL(cells),
    .softmax_backward = KERNEL(softmax_backward),
    .spread = KERNEL(spread),
    .collect = KERNEL(collect),
    .sample_gradient = KERNEL(sample_gradient),
    .pixel_gradient = KERNEL(pixel_gradient),
    .multiplier = {KERNEL(pack), ISA_KERNEL(convolve), 1},
    .epilogue = KERNEL(epilogue),
    .outer = ISA_KERNEL(outer),
    .sum_rows = ISA_KERNEL(sum_rows),
#endif
};
