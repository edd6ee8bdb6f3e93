#include "core/dispatch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "config.h"
#include "core/cpu.h"

enum { NUM_ISAS = LW_ISA_AVX512 + 1, NUM_DTYPES = LW_INT16 + 1 };

static const char *const isa_names[NUM_ISAS] = {
    [LW_ISA_BEST] = "best", [LW_ISA_GENERIC] = "generic", [LW_ISA_NEON] = "neon",
    [LW_ISA_AVX2] = "avx2", [LW_ISA_AVX512] = "avx512",
};

/* LW_BUILT_ISAS(X) is X(name, NAME) for each ISA that the build compiled. */
#define DECLARE_TABLES(isa, ISA)                                                                     \
    extern const lw_kernels lw_kernels_##isa##_f32, lw_kernels_##isa##_f16, lw_kernels_##isa##_bf16, \
        lw_kernels_##isa##_i32, lw_kernels_##isa##_i16;
#define LIST_TABLES(isa, ISA)                                                                     \
    [LW_ISA_##ISA] = {&lw_kernels_##isa##_f32, &lw_kernels_##isa##_f16, &lw_kernels_##isa##_bf16, \
                      &lw_kernels_##isa##_i32, &lw_kernels_##isa##_i16},
LW_BUILT_ISAS(DECLARE_TABLES)
static const lw_kernels *const tables[NUM_ISAS][NUM_DTYPES] = {LW_BUILT_ISAS(LIST_TABLES)};

/* LW_BUILT_DOTS(X) lists, in the same way, those that were also compiled with a bf16 dot product. */
#define DECLARE_DOT(isa, ISA) extern const lw_multiplier lw_multiplier_##isa##_dot;
#define LIST_DOT(isa, ISA) [LW_ISA_##ISA] = &lw_multiplier_##isa##_dot,
LW_BUILT_DOTS(DECLARE_DOT)
static const lw_multiplier *const dots[NUM_ISAS] = {NULL, LW_BUILT_DOTS(LIST_DOT)};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static uint32_t available; /* bit `isa` */
static bool has_dot;
static char warning[160];

static uint32_t up_to(lw_isa isa)
{
    return isa == LW_ISA_BEST ? ~0U : (2U << isa) - 1;
}

static lw_isa highest(uint32_t isas)
{
    return lw_bit_width(isas | 1U << LW_ISA_GENERIC) - 1;
}

static void choose(void)
{
    const uint32_t found = lw_cpu_isas();
    for (lw_isa isa = LW_ISA_GENERIC; isa < NUM_ISAS; isa++)
        available |= tables[isa][LW_FLOAT32] ? found & 1U << isa : 0;
    has_dot = found & LW_CPU_BF16_DOT;
    const char *wanted = getenv("LANEWISE_ISA");
    if (!wanted || !*wanted)
        return;

    lw_isa isa = LW_ISA_BEST;
    while (isa < NUM_ISAS && strcmp(wanted, isa_names[isa]) != 0)
        isa++;
    if (isa == LW_ISA_BEST || (isa < NUM_ISAS && available >> isa & 1))
        available &= up_to(isa);
    else
        snprintf(warning, sizeof warning, "LANEWISE_ISA is \"%.32s\", which %s; using %s", wanted,
                 isa < NUM_ISAS ? "this CPU or this build lacks" : "is not generic, neon, avx2 or avx512",
                 isa_names[highest(available)]);
}

/* Runs at load time. Every query calls it too, since in a static link another constructor may come first. */
__attribute__((constructor)) static void choose_once(void)
{
    pthread_once(&once, choose);
}

lw_isa lw_best_isa(lw_isa cap)
{
    choose_once();
    return highest(available & up_to(cap));
}

const lw_kernels *lw_kernels_for(lw_isa isa, lw_dtype dtype)
{
    return tables[isa][dtype];
}

const lw_multiplier *lw_multiplier_for(lw_isa isa, lw_dtype dtype, int64_t depth)
{
    return dtype == LW_BFLOAT16 && depth % 2 == 0 && has_dot && dots[isa] ? dots[isa] : &tables[isa][dtype]->multiplier;
}

const char *lw_version(void)
{
    return LW_VERSION;
}

const char *lw_isa_name(lw_isa isa)
{
    return isa >= 0 && isa < NUM_ISAS ? isa_names[isa] : NULL;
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
