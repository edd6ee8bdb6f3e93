#ifndef LW_CORE_CONTEXT_H
#define LW_CORE_CONTEXT_H

#include "core/call.h"
#include "kernels/kernels.h"

struct lw_context {
    lw_isa isa;
    int32_t threads;
    lw_parallel_for_fn parallel_for;
    void *pool;
};

const lw_kernels *lw_call_kernels(const lw_call *call, lw_dtype dtype);

#endif
