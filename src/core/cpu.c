#include "core/cpu.h"

#if defined(__x86_64__)
#include <cpu_features/cpuinfo_x86.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

lw_cpu lw_detect_cpu(void)
{
    lw_cpu cpu = {0};
#if defined(__x86_64__)
    /* cpu_features reports an extension only if the operating system also saves its registers. */
    const X86Features has = GetX86Info().features;
    cpu.runs[LW_ISA_AVX2] = has.avx2 && has.fma3 && has.f16c;
    cpu.runs[LW_ISA_AVX512] = cpu.runs[LW_ISA_AVX2] && has.avx512f && has.avx512bw && has.avx512dq && has.avx512vl;
    cpu.features[LW_ISA_AVX512] = has.avx512_bf16 ? LW_FEATURE_BF16_DOT : 0;
#elif defined(__aarch64__)
    enum { BF16 = 1 << 14 }; /* HWCAP2_BF16, which older C libraries lack */
    cpu.runs[LW_ISA_NEON] = getauxval(AT_HWCAP) & HWCAP_ASIMD;
    cpu.features[LW_ISA_NEON] = getauxval(AT_HWCAP2) & BF16 ? LW_FEATURE_BF16_DOT : 0;
#endif
    return cpu;
}
