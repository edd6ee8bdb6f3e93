/* The choice of ISA and features, made once from the build, the CPU, LANEWISE_ISA and LANEWISE_DISABLE. */
#ifndef LW_CORE_DISPATCH_H
#define LW_CORE_DISPATCH_H

#include "core/base.h"

/* The best available ISA that is not above `cap`. */
lw_isa lw_best_isa(lw_isa cap);

/* `isa` came from lw_best_isa(). */
lw_features lw_isa_features(lw_isa isa);

#endif
