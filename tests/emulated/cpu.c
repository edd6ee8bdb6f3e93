/* Takes the place of src/core/cpu.c: the emulated AVX-512 runs anywhere. */
#include "core/cpu.h"

lw_cpu lw_detect_cpu(void)
{
    return (lw_cpu){.runs[LW_ISA_AVX512] = true, .features[LW_ISA_AVX512] = LW_FEATURE_BF16_DOT};
}
