#include "ops/conv/multipliers.h"

#include "lanewise/conv.h"
#include "ops/conv/int8.h"

#define KERNELS(isa, packs, multiplies, finishes)                                                   \
    LW_SYMBOL(pack, isa, packs), LW_SYMBOL(convolve, isa, multiplies), LW_SYMBOL(padded, isa, f32), \
        LW_SYMBOL(epilogue, isa, finishes)
#define FLOAT(isa, ISA, elem, DTYPE)                                                                     \
    {                                                                                                    \
        "fp32", ISA, 0, DTYPE, LW_FLOAT32, 1, LW_LAYOUT_PANELS,                                          \
            (DTYPE) == LW_FLOAT32 ? NULL : LW_SYMBOL(to_float, isa, elem), KERNELS(isa, elem, f32, elem) \
    }
#define BF16(isa, ISA, name, features, multiple, layout)                                                       \
    {                                                                                                          \
#name, ISA, features, LW_BFLOAT16, LW_BFLOAT16, multiple, layout, NULL, KERNELS(isa, name, name, bf16) \
    }
#define INT8(isa, ISA, name, variant, features, part, multiple, layout)                       \
    {                                                                                         \
        name, ISA, features, LW_INT8, part, multiple, layout, LW_SYMBOL(stage, isa, variant), \
            KERNELS(isa, variant, variant, i8)                                                \
    }

/* Fastest first. Those that need no feature take any layer. */
static const lw_multiplier multipliers[] = {
#ifdef LW_BUILT_AVX512_VNNI
    INT8(avx512, LW_ISA_AVX512, "vnni", vnni, LW_FEATURE_VNNI, LW_INT8, 4, LW_LAYOUT_OFFSET),
#endif
#ifdef LW_BUILT_AVX512_BF16_DOT
    BF16(avx512, LW_ISA_AVX512, bf16_dot, LW_FEATURE_BF16_DOT, 2, LW_LAYOUT_PANELS),
#endif
#ifdef LW_BUILT_AVX512
    INT8(avx512, LW_ISA_AVX512, "int16", i8, 0, LW_INT16, 2, LW_LAYOUT_PANELS),
#endif
#ifdef LW_BUILT_AVX2_VNNI
    INT8(avx2, LW_ISA_AVX2, "vnni", vnni, LW_FEATURE_VNNI, LW_INT8, 4, LW_LAYOUT_OFFSET),
#endif
#ifdef LW_BUILT_AVX2
    INT8(avx2, LW_ISA_AVX2, "int16", i8, 0, LW_INT16, 2, LW_LAYOUT_PANELS),
#endif
#ifdef LW_BUILT_NEON_I8MM
    INT8(neon, LW_ISA_NEON, "i8mm", i8mm, LW_FEATURE_I8MM, LW_INT8, 8, LW_LAYOUT_PAIRED),
#endif
#ifdef LW_BUILT_NEON_SDOT
    INT8(neon, LW_ISA_NEON, "sdot", sdot, LW_FEATURE_SDOT, LW_INT8, 4, LW_LAYOUT_PANELS),
#endif
#ifdef LW_BUILT_NEON_BF16_MMLA
    BF16(neon, LW_ISA_NEON, bf16_mmla, LW_FEATURE_BF16_MMLA | LW_FEATURE_BF16_DOT, 4, LW_LAYOUT_PAIRED),
#endif
#ifdef LW_BUILT_NEON_BF16_DOT
    BF16(neon, LW_ISA_NEON, bf16_dot, LW_FEATURE_BF16_DOT, 2, LW_LAYOUT_PANELS),
#endif
#ifdef LW_BUILT_NEON
    INT8(neon, LW_ISA_NEON, "fp32", i8, 0, LW_FLOAT32, 1, LW_LAYOUT_PANELS),
#endif
    INT8(generic, LW_ISA_GENERIC, "fp32", i8, 0, LW_FLOAT32, 1, LW_LAYOUT_PANELS),
    LW_BUILT_ISAS(LW_FLOATS, FLOAT),
};

const lw_multiplier *lw_pick_multiplier(const lw_call *call, lw_dtype dtype, int64_t depth)
{
    const lw_isa isa = lw_context_isa(call->context);
    const lw_features missing = ~lw_context_features(call->context);
    const lw_multiplier *m = multipliers;
    while (m->isa != isa || m->dtype != dtype || m->features & missing || (!m->stage && depth % m->depth_multiple))
        m++;
    return m;
}

const char *lw_conv_multiplier(const lw_context *context, lw_dtype dtype, int64_t in_channels)
{
    const lw_call call = {.op = "conv_multiplier", .context = context};
    return lw_check_conv_dtype(&call, dtype) == LW_OK ? lw_pick_multiplier(&call, dtype, in_channels)->name : NULL;
}
