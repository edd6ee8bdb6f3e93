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
