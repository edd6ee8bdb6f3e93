#include "core/dispatch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/cpu.h"

static const char *const isa_names[LW_NUM_ISAS] = {
    [LW_ISA_BEST] = "best", [LW_ISA_GENERIC] = "generic", [LW_ISA_NEON] = "neon",
    [LW_ISA_AVX2] = "avx2", [LW_ISA_AVX512] = "avx512",
};

/* By bit. */
static const char *const feature_names[] = {"bf16_dot", "bf16_mmla", "vnni", "sdot", "i8mm"};

#define IS_BUILT(unused, isa, ISA) [ISA] = true
static const lw_cpu built = {{LW_BUILT_ISAS(IS_BUILT, )}, {LW_BUILT_FEATURES}};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static lw_cpu usable;
static char warning[256];

/* Where the first `length` characters of `word` are among the names, or `count`. */
static int find_name(const char *const *names, int count, const char *word, size_t length)
{
    int i = 0;
    while (i < count && (strncmp(names[i], word, length) != 0 || names[i][length]))
        i++;
    return i;
}

static lw_isa best_up_to(lw_isa cap)
{
    lw_isa isa = cap == LW_ISA_BEST ? LW_NUM_ISAS - 1 : cap;
    while (!usable.runs[isa])
        isa--;
    return isa;
}

static void cap_isa(const char *name)
{
    const lw_isa cap = find_name(isa_names, LW_NUM_ISAS, name, strlen(name));
    if (cap < LW_NUM_ISAS && usable.runs[cap])
        for (lw_isa isa = cap + 1; isa < LW_NUM_ISAS; isa++)
            usable.runs[isa] = false;
    else if (cap != LW_ISA_BEST)
        snprintf(warning, sizeof warning, "LANEWISE_ISA is \"%.32s\", which %s; using %s", name,
                 cap < LW_NUM_ISAS ? "this CPU or this build lacks" : "is not generic, neon, avx2 or avx512",
                 isa_names[best_up_to(LW_ISA_BEST)]);
}

static lw_features parse_features(const char *list)
{
    lw_features features = 0;
    for (size_t length; *(list += strspn(list, ", ")); list += length) {
        length = strcspn(list, ", ");
        const int bit = find_name(feature_names, LW_COUNT(feature_names), list, length);
        const size_t used = strlen(warning);
        if (bit < LW_COUNT(feature_names))
            features |= (lw_features)1 << bit;
        else
            snprintf(warning + used, sizeof warning - used, "%sLANEWISE_DISABLE names \"%.*s\", which is no feature",
                     used ? "; " : "", (int)lw_min((int64_t)length, 32), list);
    }
    return features;
}

static void choose(void)
{
    const char *cap = getenv("LANEWISE_ISA"), *disable = getenv("LANEWISE_DISABLE");
    const lw_cpu cpu = lw_detect_cpu();
    for (lw_isa isa = LW_ISA_GENERIC; isa < LW_NUM_ISAS; isa++)
        usable.runs[isa] = isa == LW_ISA_GENERIC || (built.runs[isa] && cpu.runs[isa]);
    if (cap && *cap)
        cap_isa(cap);
    const lw_features disabled = disable ? parse_features(disable) : 0;
    for (lw_isa isa = LW_ISA_GENERIC; isa < LW_NUM_ISAS; isa++)
        usable.features[isa] = built.features[isa] & cpu.features[isa] & ~disabled;
}

/* Runs at load time. Every query calls it too, since in a static link another constructor may come first. */
__attribute__((constructor)) static void choose_once(void)
{
    pthread_once(&once, choose);
}

lw_isa lw_best_isa(lw_isa cap)
{
    choose_once();
    return best_up_to(cap);
}

lw_features lw_isa_features(lw_isa isa)
{
    return usable.features[isa];
}

const char *lw_version(void)
{
    return LW_VERSION;
}

const char *lw_isa_name(lw_isa isa)
{
    return isa >= 0 && isa < LW_NUM_ISAS ? isa_names[isa] : NULL;
}

const char *lw_feature_name(lw_features feature)
{
    for (int bit = 0; bit < LW_COUNT(feature_names); bit++)
        if (feature == (lw_features)1 << bit)
            return feature_names[bit];
    return NULL;
}

int32_t lw_isa_available(lw_isa isa)
{
    return lw_isa_name(isa) && (isa == LW_ISA_BEST || lw_best_isa(isa) == isa);
}

const char *lw_isa_warning(void)
{
    choose_once();
    return *warning ? warning : NULL;
}
