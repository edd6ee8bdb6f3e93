/* What a kernel source builds on. Meson compiles each one for every ISA and storage type, with LW_ISA and LW_ELEM
 * naming them and that ISA's folder on the include path. */
#ifndef LW_KERNELS_TEMPLATE_H
#define LW_KERNELS_TEMPLATE_H

#include "kernels/kernels.h"
#include "vec.h"

#define LW_PASTE_(name, isa, elem) lw_##name##_##isa##_##elem
#define LW_PASTE(name, isa, elem) LW_PASTE_(name, isa, elem)

/* A kernel's symbol. One that works on fp32 or on bytes, whatever the storage type, is compiled once for each ISA. */
#define KERNEL(name) LW_PASTE(name, LW_ISA, LW_ELEM)
#define ISA_KERNEL(name) LW_PASTE(name, LW_ISA, f32)

lw_ger_fn KERNEL(ger);
lw_to_float_fn KERNEL(to_float);
lw_from_float_fn KERNEL(from_float);
lw_gather_fn ISA_KERNEL(gather);
lw_edge_fn KERNEL(softmax);
lw_reduce_fn KERNEL(reduce);
lw_aggregate_fn KERNEL(aggregate);
lw_cells_fn KERNEL(cells);
lw_edge_fn KERNEL(softmax_backward);
lw_reduce_fn KERNEL(spread);
lw_reduce_fn KERNEL(collect);
lw_sample_gradient_fn KERNEL(sample_gradient);
lw_pixel_gradient_fn KERNEL(pixel_gradient);
lw_pack_fn KERNEL(pack);
#ifdef LW_BF16_DOT
lw_convolve_fn KERNEL(convolve);
#else
lw_convolve_fn ISA_KERNEL(convolve);
#endif
lw_epilogue_fn KERNEL(epilogue);
lw_outer_fn ISA_KERNEL(outer);
lw_sum_rows_fn ISA_KERNEL(sum_rows);

LW_INLINE vec vec_zero(void)
{
    return vec_int_set(0);
}

/* Any four bytes, in every lane. */
LW_INLINE vec vec_load_broadcast(const void *from)
{
    float value;
    memcpy(&value, from, sizeof value);
    return vec_set(value);
}

/* `lanes` floats, or all if there are more; none if it is below 1. */
LW_INLINE vec vec_load(const float *from, int lanes)
{
    return vec_load_bytes(from, lanes * 4);
}

LW_INLINE void vec_store(float *to, vec value, int lanes)
{
    vec_store_bytes(to, value, lanes * 4);
}

#include "kernels/element.h"
#include "kernels/span.h"

#endif
