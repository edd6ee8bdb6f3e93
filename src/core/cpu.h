/* What the CPU and the operating system support. */
#ifndef LW_CORE_CPU_H
#define LW_CORE_CPU_H

#include "core/base.h"

/* Bit `isa` is set for each ISA that this build has and this machine can run. */
uint32_t lw_cpu_isas(void);

#endif
