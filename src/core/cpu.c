#include "core/cpu.h"

#if defined(__x86_64__)

#include <cpu_features/cpuinfo_x86.h>

uint32_t lw_cpu_isas(void)
{
    /* cpu_features reports an extension only if the operating system also saves its registers. */
    const X86Features cpu = GetX86Info().features;
    const bool avx2 = cpu.avx2 && cpu.fma3 && cpu.f16c;
    const bool avx512 = avx2 && cpu.avx512f && cpu.avx512bw && cpu.avx512dq && cpu.avx512vl;
    return 1U << LW_ISA_GENERIC | (avx2 ? 1U << LW_ISA_AVX2 : 0) | (avx512 ? 1U << LW_ISA_AVX512 : 0) |
           (avx512 && cpu.avx512_bf16 ? LW_CPU_BF16_DOT : 0);
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

uint32_t lw_cpu_isas(void)
{
    enum { BF16 = 1 << 14 }; /* HWCAP2_BF16, which older C libraries lack */
    const bool neon = getauxval(AT_HWCAP) & HWCAP_ASIMD, dot = neon && getauxval(AT_HWCAP2) & BF16;
    return 1U << LW_ISA_GENERIC | (neon ? 1U << LW_ISA_NEON : 0) | (dot ? LW_CPU_BF16_DOT : 0);
}

#else

uint32_t lw_cpu_isas(void)
{
    return 1U << LW_ISA_GENERIC;
}

#endif
