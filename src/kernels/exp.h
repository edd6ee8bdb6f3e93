/* exp(x) for x <= 0, to 5e-7 relative. It is exactly 1 at 0 and exactly 0 from about -87.7 down, and it keeps NaN. */
#ifndef LW_KERNELS_EXP_H
#define LW_KERNELS_EXP_H

#include "kernels/template.h"

/* x = n ln 2 + r with |r| <= ln 2 / 2, so exp(x) = 2^n exp(r). */
LW_INLINE vec vec_exp_nonpositive(vec x)
{
    /* At the clamp n is -127, for which the float built below is 0. */
    x = vec_max_fast(vec_set(-88.0F), x);

    /* Adding 1.5 * 2^23 rounds n into the low bits. With the bias added too, a shift makes them an exponent. */
    const vec shifter = vec_set(0x1.8p23F + 127);
    const vec biased = vec_fma(x, vec_set(0x1.715476p0F), shifter);
    const vec power = vec_int_shift_left(biased, 23);
    const vec n = vec_sub(biased, shifter);
#if VEC_HAS_FMA
    const vec r = vec_fma(n, vec_set(-0x1.62e430p-1F), x);
#else
    /* The first part of ln 2 is short enough for its product with n to be exact. */
    const vec r = vec_fma(n, vec_set(-0x1.7f7d1cp-20F), vec_fma(n, vec_set(-0x1.62e400p-1F), x));
#endif

    /* The minimax polynomial of degree 5 with p(0) = 1. */
    vec p = vec_fma(vec_set(0x1.0fa836p-7F), r, vec_set(0x1.573a54p-5F));
    p = vec_fma(p, r, vec_set(0x1.555a6ap-3F));
    p = vec_fma(p, r, vec_set(0x1.fffdc6p-2F));
    p = vec_fma(p, r, vec_set(0x1.fffff6p-1F));
    return vec_mul(vec_fma(p, r, vec_set(1)), power);
}

#endif
