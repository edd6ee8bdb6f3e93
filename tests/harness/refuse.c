/* Calls that must be refused. */
#include "internal.h"

#include <stdio.h>

void assert_error_names(const char *text)
{
    if (!strstr(lw_last_error(), text))
        fail_msg("\"%s\" does not name \"%s\"", lw_last_error(), text);
}

void refuse_as_given(const test_operator *op, const void *args, lw_status status, const char *text)
{
    save_buffers();
    const lw_status got = op->call(NULL, args);
    if (got != status)
        fail_msg("%s with a wrong %s: status %d, not %d (%s)", op->name, text, got, status,
                 got == LW_OK ? "accepted" : lw_last_error());
    const size_t length = strlen(op->name);
    if (strncmp(lw_last_error(), op->name, length) != 0 || strncmp(lw_last_error() + length, ": ", 2) != 0)
        fail_msg("\"%s\" does not begin with \"%s: \"", lw_last_error(), op->name);
    assert_error_names(text);
    assert_buffers_unchanged();
}

void refuse(const test_operator *op, void *args, lw_status status, const char *text)
{
    if (op->workspace_size) {
        /* If the query refuses too, the call still gets enough room that the workspace is not the fault it finds. */
        int64_t bytes = 1 << 18;
        (void)op->workspace_size(NULL, args, &bytes);
        assert_in_range(bytes, 0, 1 << 30);
        set_workspace(op, args, new_scratch(bytes), bytes);
    }
    refuse_as_given(op, args, status, text);
}

static void refuse_bytes(member m, const void *value, lw_status status, const char *text)
{
    char before[sizeof(int64_t)];
    memcpy(before, m.address, m.bytes);
    memcpy(m.address, value, m.bytes);
    refuse(m.op, m.args, status, text);
    memcpy(m.address, before, m.bytes);
}

void refuse_value(member m, int64_t value, lw_status status)
{
    const int32_t narrow = (int32_t)value;
    refuse_bytes(m, m.bytes == sizeof narrow ? (const void *)&narrow : &value, status, m.name);
}

void refuse_count(member m, int64_t limit)
{
    refuse_value(m, -1, LW_ERROR_ARGUMENT);
    refuse_value(m, INT64_MIN, LW_ERROR_ARGUMENT);
    refuse_value(m, limit + 1, LW_ERROR_LIMIT);
    refuse_value(m, INT64_MAX, LW_ERROR_LIMIT);
}

void refuse_enum(member m, int32_t first_invalid)
{
    refuse_value(m, -1, LW_ERROR_ARGUMENT);
    refuse_value(m, first_invalid, LW_ERROR_ARGUMENT);
}

void refuse_pointer(member m, const void *pointer)
{
    refuse_bytes(m, &pointer, LW_ERROR_ARGUMENT, m.name);
}

static char *pointer_in(member m)
{
    char *pointer;
    memcpy(&pointer, m.address, sizeof pointer);
    return pointer;
}

void refuse_array(member m)
{
    refuse_pointer(m, NULL);
    refuse_pointer(m, pointer_in(m) + 1);
}

/* A message about `x_stride` may name the array, `x`. */
static void refuse_stride_value(member m, int64_t stride, lw_status status)
{
    char array[64];
    (void)snprintf(array, sizeof array, "%.*s", (int)(strlen(m.name) - strlen("_stride")), m.name);
    refuse_bytes(m, &stride, status, array);
}

void refuse_stride(member m)
{
    refuse_stride_value(m, INT64_MAX, LW_ERROR_LIMIT);
    refuse_stride_value(m, INT64_MIN, LW_ERROR_LIMIT);
    refuse_stride_value(m, INT64_C(1) << 62, LW_ERROR_LIMIT);
}

void refuse_output_stride(member m, int64_t cols)
{
    refuse_stride(m);
    refuse_stride_value(m, cols - 1, LW_ERROR_ARGUMENT);
    refuse_stride_value(m, 1 - cols, LW_ERROR_ARGUMENT);
}

void refuse_index(member m, lw_index_type type, int64_t i, int64_t value, const char *place)
{
    const int64_t before = ref_load_index(pointer_in(m), type, i);
    set_index(pointer_in(m), type, i, value);
    refuse(m.op, m.args, LW_ERROR_INDEX, place);
    set_index(pointer_in(m), type, i, before);
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%lld", (long long)value);
    assert_error_names(digits);
}
