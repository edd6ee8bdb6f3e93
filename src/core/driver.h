/* What every driver includes. A driver reads as check, plan, run:
 *
 *   plan()    reads the arguments, checks sizes and types, and carves up the workspace. The size query stops here.
 *   check     the arrays, then the values in the index arrays.
 *   run       nothing can fail any more, and only now are outputs written. */
#ifndef LW_OPS_OP_H
#define LW_OPS_OP_H

#include "core/arrays.h"
#include "core/indices.h"
#include "core/tiles.h"
#include "lanewise/lanewise.h"

#endif
