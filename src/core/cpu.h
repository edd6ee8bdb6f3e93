/* What the CPU and the operating system support. */
#ifndef LW_CORE_CPU_H
#define LW_CORE_CPU_H

#include "core/base.h"

/* The best ISA of this machine also has a bf16 dot product. */
enum { LW_CPU_BF16_DOT = 1 << 16 };

/* Bit `isa` is set for each ISA that this machine can run, and LW_CPU_BF16_DOT beside them. */
uint32_t lw_cpu_isas(void);

#endif
