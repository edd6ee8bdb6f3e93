#include "core/call.h"

#include <stdarg.h>
#include <stdio.h>

/* No argument struct will ever be this long; a larger `size` is a forgotten one. */
enum { MAX_STRUCT_BYTES = 4096 };

static _Thread_local char message[320];

const char *lw_last_error(void)
{
    return message;
}

void lw_set_error(const lw_call *call, const char *format, ...)
{
    const int prefix = snprintf(message, sizeof message, "%s: ", call->op);
    va_list values;
    va_start(values, format);
    vsnprintf(message + prefix, sizeof message - (size_t)prefix, format, values);
    va_end(values);
}

lw_status lw_check_struct(const lw_call *call, const char *name, const void *user)
{
    LW_TRY(lw_check_pointer(call, name, user));
    /* A size of 8 is most likely sizeof a pointer. */
    const uint64_t size = *(const uint64_t *)user;
    if (size <= sizeof size || size % sizeof size || size > MAX_STRUCT_BYTES)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s.size is %" PRIu64 ", but must be the struct's sizeof", name, size);
    return LW_OK;
}

lw_status lw_read_other_args(const lw_call *call, const void *user, void *args, size_t size)
{
    LW_TRY(lw_check_struct(call, "args", user));
    const size_t user_size = *(const uint64_t *)user;
    for (size_t i = size; i < user_size; i++)
        if (((const char *)user)[i])
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "args.size is %zu and byte %zu is set, but version %s knows only the first %zu", user_size,
                           i, lw_version(), size);
    if (user_size < size)
        memset(args, 0, size);
    memcpy(args, user, user_size < size ? user_size : size);
    return LW_OK;
}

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
