/* What every driver includes. A driver reads as plan, check, run:
 *
 *   plan()    reads the arguments, checks sizes and types, and carves up the workspace. The size query stops here.
 *   check     the arrays, then the values in the index arrays.
 *   run       nothing can fail any more, and only now are outputs written. */
#ifndef LW_CORE_DRIVER_H
#define LW_CORE_DRIVER_H

#include "core/arrays.h"
#include "core/indices.h"
#include "core/tiles.h"
#include "core/variants.h"

/* The row of a family's table that this call runs. */
#define LW_PICK(table, call, dtype) (&(table)[lw_context_isa((call)->context)][dtype])

#endif
