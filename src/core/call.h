/* One call of an operator: its name for messages, and the checks on its arguments. */
#ifndef LW_CORE_CALL_H
#define LW_CORE_CALL_H

#include <inttypes.h>

#include "core/base.h"

typedef struct lw_call {
    const char *op;
    const lw_context *context;
    void *workspace;
    int64_t workspace_bytes;
    int64_t taken_bytes; /* of the workspace, by the plan so far */
    bool is_query;       /* only a size is asked for; set by the operators whose map may then be NULL */
} lw_call;

#define LW_TRY(expression)                      \
    do {                                        \
        const lw_status status_ = (expression); \
        if (status_ != LW_OK)                   \
            return status_;                     \
    } while (0)

/* Sets the thread's message to "op: ...". */
__attribute__((cold, format(printf, 2, 3))) void lw_set_error(const lw_call *call, const char *format, ...);

#define lw_fail(call, status, ...) (lw_set_error(call, __VA_ARGS__), status)

/* Checks the `size` that opens a caller's struct. */
lw_status lw_check_struct(const lw_call *call, const char *name, const void *user);

/* Copies the caller's struct, which may be older and shorter or newer and longer, into one of ours. */
lw_status lw_read_other_args(const lw_call *call, const void *user, void *args, size_t size);

LW_INLINE lw_status lw_read_args(const lw_call *call, const void *user, void *args, size_t size)
{
    if (!user || *(const uint64_t *)user != size)
        return lw_read_other_args(call, user, args, size);
    memcpy(args, user, size);
    return LW_OK;
}

/* Each check is inline, so that a passing one costs a compare. */
LW_INLINE lw_status lw_check_range(const lw_call *call, const char *name, int64_t value, int64_t min, int64_t max)
{
    if (value < min)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is %" PRId64 ", but must be at least %" PRId64, name, value, min);
    if (value > max)
        return lw_fail(call, LW_ERROR_LIMIT, "%s is %" PRId64 ", but the limit is %" PRId64, name, value, max);
    return LW_OK;
}

#define LW_CHECK_COUNT(call, args, member, max) lw_check_range(call, #member, (args)->member, 0, max)

/* An enumeration that runs from 0 to `last`; `choices` spells it out. */
LW_INLINE lw_status lw_check_choice(const lw_call *call, const char *name, int32_t value, int32_t last,
                                    const char *choices)
{
    if (value < 0 || value > last)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is %d, but must be %s", name, value, choices);
    return LW_OK;
}

LW_INLINE lw_status lw_check_float_dtype(const lw_call *call, lw_dtype dtype)
{
    return lw_check_choice(call, "dtype", dtype, LW_BFLOAT16, "LW_FLOAT32, LW_FLOAT16 or LW_BFLOAT16");
}

LW_INLINE lw_status lw_check_index_type(const lw_call *call, lw_index_type type)
{
    return lw_check_choice(call, "index_type", type, LW_INDEX_INT64, "LW_INDEX_INT32 or LW_INDEX_INT64");
}

LW_INLINE lw_status lw_check_flag(const lw_call *call, const char *name, int32_t value)
{
    return lw_check_choice(call, name, value, 1, "0 or 1");
}

LW_INLINE lw_status lw_check_reserved(const lw_call *call, int32_t reserved)
{
    return lw_check_choice(call, "reserved", reserved, 0, "0");
}

LW_INLINE lw_status lw_check_not_negative(const lw_call *call, const char *name, float value)
{
    return value >= 0 ? LW_OK : lw_fail(call, LW_ERROR_ARGUMENT, "%s is %g, but must be at least 0", name, value);
}

LW_INLINE lw_status lw_check_pointer(const lw_call *call, const char *name, const void *pointer)
{
    return pointer ? LW_OK : lw_fail(call, LW_ERROR_ARGUMENT, "%s is NULL", name);
}

#endif
