#include "ops/conv/multipliers.h"

#define BF16_DOT(isa, ISA)                                                                                       \
    {                                                                                                            \
        ISA, LW_FEATURE_BF16_DOT, LW_BFLOAT16, LW_BFLOAT16, 2, LW_LAYOUT_PANELS, LW_SYMBOL(pack, isa, bf16_dot), \
            LW_SYMBOL(convolve, isa, bf16_dot)                                                                   \
    }
#define PLAIN(isa, ISA, elem, DTYPE)                                                                              \
    {                                                                                                             \
        ISA, 0, DTYPE, LW_FLOAT32, 1, LW_LAYOUT_PANELS, LW_SYMBOL(pack, isa, elem), LW_SYMBOL(convolve, isa, f32) \
    }

/* Fastest first. The plain ones, which come last, take any layer. */
static const lw_multiplier multipliers[] = {
#ifdef LW_BUILT_AVX512_BF16_DOT
    BF16_DOT(avx512, LW_ISA_AVX512),
#endif
#ifdef LW_BUILT_NEON_BF16_DOT
    BF16_DOT(neon, LW_ISA_NEON),
#endif
    LW_BUILT_ISAS(LW_FLOATS, PLAIN),
};

const lw_multiplier *lw_pick_multiplier(const lw_call *call, lw_dtype dtype, int64_t depth)
{
    const lw_isa isa = lw_context_isa(call->context);
    const lw_features missing = ~lw_context_features(call->context);
    const lw_multiplier *m = multipliers;
    while (m->isa != isa || m->dtype != dtype || m->features & missing || depth % m->depth_multiple)
        m++;
    return m;
}
