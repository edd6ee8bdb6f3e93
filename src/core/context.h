/* What lw_context_create() settled. */
#ifndef LW_CORE_CONTEXT_H
#define LW_CORE_CONTEXT_H

#include "core/call.h"

struct lw_context {
    lw_isa isa;
    int32_t threads;
    lw_features features;
    lw_parallel_for_fn parallel_for;
    void *pool;
};

#endif
