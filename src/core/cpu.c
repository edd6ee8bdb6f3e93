#include "core/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#ifdef LW_INSTALLED_CPU_FEATURES
#include <cpu_features/cpuinfo_x86.h>
#else
#include <cpuinfo_x86.h>
#endif
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>

static bool has(const char *name)
{
    int value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 && value;
}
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
    cpu.features[LW_ISA_AVX512] = (has.avx512_bf16 ? LW_FEATURE_BF16_DOT : 0) | (has.avx512vnni ? LW_FEATURE_VNNI : 0);
    /* AVX-VNNI, which is newer than cpu_features 0.7, is in leaf 7.1, if leaf 7.0 says that there is one. */
    unsigned eax = 0, unused;
    if (__get_cpuid_count(7, 0, &eax, &unused, &unused, &unused) && eax &&
        __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && eax >> 4 & 1)
        cpu.features[LW_ISA_AVX2] = LW_FEATURE_VNNI;
#elif defined(__aarch64__) && defined(__APPLE__)
    cpu.runs[LW_ISA_NEON] = true;
    cpu.features[LW_ISA_NEON] = (has("hw.optional.arm.FEAT_DotProd") ? LW_FEATURE_SDOT : 0) |
                                (has("hw.optional.arm.FEAT_I8MM") ? LW_FEATURE_I8MM : 0) |
                                (has("hw.optional.arm.FEAT_BF16") ? LW_FEATURE_BF16_DOT | LW_FEATURE_BF16_MMLA : 0);
#elif defined(__aarch64__)
    enum { DOT = 1 << 20, I8MM = 1 << 13, BF16 = 1 << 14 }; /* Linux's bits, which older C libraries lack */
    const unsigned long has = getauxval(AT_HWCAP), more = getauxval(AT_HWCAP2);
    cpu.runs[LW_ISA_NEON] = has & HWCAP_ASIMD;
    cpu.features[LW_ISA_NEON] = (has & DOT ? LW_FEATURE_SDOT : 0) | (more & I8MM ? LW_FEATURE_I8MM : 0) |
                                (more & BF16 ? LW_FEATURE_BF16_DOT | LW_FEATURE_BF16_MMLA : 0);
#endif
    return cpu;
}
