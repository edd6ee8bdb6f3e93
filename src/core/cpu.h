/* What the CPU and the operating system support. */
#ifndef LW_CORE_CPU_H
#define LW_CORE_CPU_H

#include "core/variants.h"

typedef struct lw_cpu {
    bool runs[LW_NUM_ISAS];
    lw_features features[LW_NUM_ISAS]; /* at each ISA's vector width */
} lw_cpu;

/* Leaves out LW_ISA_GENERIC, which runs anywhere. */
lw_cpu lw_detect_cpu(void);

#endif
