/* Takes the place of src/core/cpu.c: the emulated AVX-512 runs anywhere. */
#include "core/cpu.h"

uint32_t lw_cpu_isas(void)
{
    return 1U << LW_ISA_GENERIC | 1U << LW_ISA_AVX512 | LW_CPU_BF16_DOT;
}
