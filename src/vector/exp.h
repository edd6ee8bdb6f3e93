/* exp(x) for x up to 88, to 5e-7 relative. It is exactly 1 at 0, exactly 0 from about -87.7 down, and NaN for NaN and
 * +inf. */
#ifndef LW_VECTOR_EXP_H
#define LW_VECTOR_EXP_H

#include "vector/template.h"

/* One exp is a chain of a dozen dependent operations, too long for a core to overlap many by itself. Several are
 * interleaved here. */
enum { EXP_VECS = 4 };

/* x = n ln 2 + r with |r| <= ln 2 / 2, so exp(x) = 2^n exp(r). */
LW_INLINE void exp_into(float results[EXP_VECS * VEC_LANES], const vec x[EXP_VECS])
{
    /* The minimax polynomial of degree 5 that is 1 at 0, highest power first. */
    static const float coefficients[] = {0x1.0fa836p-7F, 0x1.573a54p-5F, 0x1.555a6ap-3F,
                                         0x1.fffdc6p-2F, 0x1.fffff6p-1F, 1};
    /* Adding 1.5 * 2^23 rounds n into the low bits. With the bias added too, a shift makes them an exponent. */
    const vec shifter = vec_set(0x1.8p23F + 127);
    vec r[EXP_VECS], power[EXP_VECS], p[EXP_VECS];

    /* At the clamp n is -127, and `power` is then 0. */
    FOR_UNROLLED(i, EXP_VECS)
        r[i] = vec_max_fast(vec_set(-88.0F), x[i]);
    FOR_UNROLLED(i, EXP_VECS)
        power[i] = vec_fma(r[i], vec_set(0x1.715476p0F), shifter);
    FOR_UNROLLED(i, EXP_VECS) {
        const vec n = vec_sub(power[i], shifter);
#if VEC_HAS_FMA
        r[i] = vec_fma(n, vec_set(-0x1.62e430p-1F), r[i]);
#else
        /* The first part of ln 2 is short enough for its product with n to be exact. */
        r[i] = vec_fma(n, vec_set(-0x1.7f7d1cp-20F), vec_fma(n, vec_set(-0x1.62e400p-1F), r[i]));
#endif
        power[i] = vec_int_shift_left(power[i], 23);
        p[i] = vec_set(coefficients[0]);
    }
    FOR_UNROLLED(k, LW_COUNT(coefficients) - 1)
        FOR_UNROLLED(i, EXP_VECS)
            p[i] = vec_fma(p[i], r[i], vec_set(coefficients[k + 1]));
    FOR_UNROLLED(i, EXP_VECS)
        vec_store(results + i * VEC_LANES, vec_mul(p[i], power[i]), VEC_LANES);
}

#endif
