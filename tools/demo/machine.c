#include "machine.h"

#include <stdio.h>
#include <string.h>

#include "support.h"

#ifdef __x86_64__
#include <cpuid.h>

/* From CPUID rather than /proc, which under an emulator describes the host. */
static const char *cpu_name(void)
{
    const unsigned first_brand_leaf = 0x80000002;
    unsigned brand[4][4] = {{0}}; /* the last row ends the string */
    for (unsigned i = 0; i < 3; i++)
        if (!__get_cpuid(first_brand_leaf + i, &brand[i][0], &brand[i][1], &brand[i][2], &brand[i][3]))
            return "x86-64";
    const char *name = (const char *)brand;
    return format_text("%s", name + strspn(name, " "));
}
#else
#include <sys/utsname.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

static const char *cpu_name(void)
{
    struct utsname system;
    if (uname(&system) != 0)
        return "unknown";
#if defined(__aarch64__) && defined(__linux__)
    /* ARM cores have no name string, but these two numbers identify one. */
    if (getauxval(AT_HWCAP) & HWCAP_CPUID) {
        unsigned long id = 0;
        __asm__("mrs %0, midr_el1" : "=r"(id));
        return format_text("%s, implementer 0x%02lx, part 0x%03lx", system.machine, id >> 24 & 0xff, id >> 4 & 0xfff);
    }
#endif
    return format_text("%s", system.machine);
}
#endif

void print_machine(void)
{
    printf("lanewise %s\n", lw_version());
    printf("CPU:      %s\n", cpu_name());
    printf("ISA:      %s (available:", lw_isa_name(lw_context_isa(NULL)));
    for (lw_isa isa = LW_ISA_GENERIC; lw_isa_name(isa); isa++)
        if (lw_isa_available(isa))
            printf(" %s", lw_isa_name(isa));
    printf(")\nFeatures:");
    const lw_features features = lw_context_features(NULL);
    for (lw_features feature = 1; lw_feature_name(feature); feature <<= 1)
        if (features & feature)
            printf(" %s", lw_feature_name(feature));
    printf("%s\n", features ? "" : " none");
    if (lw_isa_warning())
        printf("Warning:  %s\n", lw_isa_warning());
}
