#include "core/workspace.h"

static int64_t whole_lines(int64_t bytes)
{
    return bytes > INT64_MAX - LW_CACHE_LINE ? INT64_MAX : (bytes + LW_CACHE_LINE - 1) & -LW_CACHE_LINE;
}

void *lw_take(lw_call *call, int64_t count, int64_t element_bytes)
{
    const uintptr_t aligned = ((uintptr_t)call->workspace + LW_CACHE_LINE - 1) & -(uintptr_t)LW_CACHE_LINE;
    void *piece = (void *)(aligned + (uintptr_t)call->taken_bytes);
    call->taken_bytes = lw_add(call->taken_bytes, whole_lines(lw_mul(count, element_bytes)));
    return piece;
}

lw_scratch lw_take_scratch(lw_call *call, int32_t slots, int64_t slot_bytes)
{
    return (lw_scratch){lw_take(call, slots, whole_lines(slot_bytes)), whole_lines(slot_bytes)};
}

lw_status lw_workspace_size(const lw_call *call, int64_t *bytes)
{
    LW_TRY(lw_check_pointer(call, "bytes", bytes));
    const int64_t needed = call->taken_bytes ? lw_add(call->taken_bytes, LW_CACHE_LINE - 1) : 0;
    if (needed == INT64_MAX)
        return lw_fail(call, LW_ERROR_LIMIT, "the workspace for these sizes overflows 64 bits");
    *bytes = needed;
    return LW_OK;
}
