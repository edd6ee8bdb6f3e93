/* Calls that must be refused. */
#include "internal.h"

#include <stdio.h>

void assert_error_names(const char *text)
{
    if (!strstr(lw_last_error(), text))
        fail_msg("\"%s\" does not name \"%s\"", lw_last_error(), text);
}

void assert_explained(lw_status status)
{
    const size_t length = strlen(current.op->name);
    const char *message = lw_last_error();
    if (status < LW_ERROR_ARGUMENT || status > LW_ERROR_CAPACITY || strncmp(message, current.op->name, length) != 0 ||
        strncmp(message + length, ": ", 2) != 0 || !message[length + 2])
        finding("refused with status %d and the message \"%s\"", status, message);
}

void refuse_as_given(const void *args, lw_status status, const char *text)
{
    save_buffers();
    const lw_status got = current.op->call(NULL, args);
    if (got != status)
        finding("a wrong %s has status %d, not %d (%s)", text, got, status,
                got == LW_OK ? "accepted" : lw_last_error());
    assert_explained(got);
    assert_error_names(text);
    assert_buffers_unchanged();
}

void refuse(lw_status status, const char *text)
{
    if (current.op->workspace_size) {
        /* If the query refuses too, the call still gets enough room that the workspace is not the fault it finds. */
        int64_t bytes = 1 << 18;
        (void)current.op->workspace_size(NULL, current.args, &bytes);
        assert_in_range(bytes, 0, 1 << 30);
        add_workspace(bytes);
    }
    refuse_as_given(current.args, status, text);
}

static void refuse_bytes(member m, const void *value, lw_status status)
{
    char before[sizeof(int64_t)];
    current.op = m.op;
    current.args = m.args;
    memcpy(before, m.address, m.bytes);
    memcpy(m.address, value, m.bytes);
    refuse(status, m.name);
    memcpy(m.address, before, m.bytes);
}

void refuse_value(member m, int64_t value, lw_status status)
{
    const int32_t narrow = (int32_t)value;
    refuse_bytes(m, m.bytes == sizeof narrow ? (const void *)&narrow : &value, status);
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
    refuse_bytes(m, &pointer, LW_ERROR_ARGUMENT);
}

void refuse_index(void *indices, int64_t i, int64_t value, const char *place)
{
    const array *a = array_at(indices);
    const int64_t before = ref_load_index(a->data, index_type_of(a), i);
    set_index(a->data, index_type_of(a), i, value);
    refuse(LW_ERROR_INDEX, place);
    set_index(a->data, index_type_of(a), i, before);
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%lld", (long long)value);
    assert_error_names(digits);
}
