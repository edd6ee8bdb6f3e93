/* Takes the place of src/core/cpu.c: the emulated AVX-512 runs anywhere, and AVX-VNNI wherever AVX2 does. */
#include "core/cpu.h"

lw_cpu lw_detect_cpu(void)
{
    return (lw_cpu){{[LW_ISA_AVX2] = __builtin_cpu_supports("avx2"), [LW_ISA_AVX512] = true},
                    {[LW_ISA_AVX2] = LW_FEATURE_VNNI, [LW_ISA_AVX512] = LW_FEATURE_BF16_DOT | LW_FEATURE_VNNI}};
}
