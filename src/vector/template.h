/* What a kernel source builds on. Meson compiles each one for every ISA and storage type, with LW_ISA and LW_ELEM
 * naming them and that ISA's folder on the include path. */
#ifndef LW_VECTOR_TEMPLATE_H
#define LW_VECTOR_TEMPLATE_H

#include "core/variants.h"
#include "vec.h"

#define KERNEL(name) LW_SYMBOL(name, LW_ISA, LW_ELEM)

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

#include "vector/element.h"
#include "vector/span.h"

#endif
