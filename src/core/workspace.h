/* The workspace is carved up before it is checked: an operator and its size query run the same plan, and what lw_take()
 * returns is only used once lw_check_arrays() has passed. */
#ifndef LW_CORE_WORKSPACE_H
#define LW_CORE_WORKSPACE_H

#include "core/call.h"

LW_INLINE void lw_set_workspace(lw_call *call, void *workspace, int64_t bytes)
{
    call->workspace = workspace;
    call->workspace_bytes = bytes;
}

/* `count` elements, aligned to a cache line. */
void *lw_take(lw_call *call, int64_t count, int64_t element_bytes);

/* One equal piece of scratch for each task, on cache lines of its own. */
typedef struct lw_scratch {
    char *base;
    int64_t slot_bytes;
} lw_scratch;

lw_scratch lw_take_scratch(lw_call *call, int32_t slots, int64_t slot_bytes);

LW_INLINE void *lw_scratch_of(lw_scratch scratch, int32_t slot)
{
    return scratch.base + slot * scratch.slot_bytes;
}

/* The size of the workspace that the plan took. */
lw_status lw_workspace_size(const lw_call *call, int64_t *bytes);

#endif
