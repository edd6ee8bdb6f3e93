/* The bf16 dot product is an extension of its own, so its kernels are compiled apart from the rest. */
#include "kernels/template.h"

const lw_multiplier KERNEL(multiplier) = {KERNEL(pack), KERNEL(convolve), 2};
