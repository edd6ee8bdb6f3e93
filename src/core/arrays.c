#include "core/arrays.h"

/* The bytes from an array's lowest row to the end of its highest. All zero for an absent or empty array. */
typedef struct extent {
    uintptr_t begin, end;
    uint64_t row_bytes, step_bytes;
} extent;

LW_INLINE lw_status measure(const lw_call *call, const lw_array *array, extent *result)
{
    *result = (extent){0};
    if (!array->rows || !array->cols || (!array->data && array->role & LW_OPTIONAL))
        return LW_OK;
    LW_TRY(lw_check_pointer(call, array->name, array->data));
    const uintptr_t address = (uintptr_t)array->data;
    if (address & (uintptr_t)(array->element_bytes - 1))
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is not aligned to %d bytes", array->name, array->element_bytes);

    const int64_t stride = array->stride && array->rows > 1 ? array->stride : array->cols;
    const int64_t step = stride < 0 ? lw_mul(stride, -1) : stride;
    if (array->role & LW_OUT && step < array->cols)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s_stride is %" PRId64 ", so rows of %" PRId64 " elements overlap",
                       array->name, stride, array->cols);

    const int64_t row_bytes = lw_mul(array->cols, array->element_bytes);
    const int64_t step_bytes = lw_mul(step, array->element_bytes);
    const int64_t reach = lw_mul(array->rows - 1, step_bytes);
    const int64_t bytes = lw_add(reach, row_bytes);
    const uintptr_t begin = stride < 0 ? address - (uintptr_t)reach : address;
    if (bytes > INT64_MAX / 2 || begin > address || begin + (uintptr_t)bytes < begin)
        return lw_fail(call, LW_ERROR_LIMIT,
                       "%s does not fit in memory: %" PRId64 " rows of %" PRId64 " elements, with %s_stride %" PRId64,
                       array->name, array->rows, array->cols, array->name, stride);
    *result = (extent){begin, begin + (uintptr_t)bytes, (uint64_t)row_bytes, (uint64_t)step_bytes};
    return LW_OK;
}

/* Whether two arrays whose extents meet are different columns of one wider array. */
static bool interleaved(const extent *a, const extent *b)
{
    if (a->begin > b->begin)
        return interleaved(b, a);
    const bool a_is_row = a->end - a->begin == a->row_bytes, b_is_row = b->end - b->begin == b->row_bytes;
    const uint64_t step = a_is_row ? b->step_bytes : a->step_bytes;
    const uint64_t column = (b->begin - a->begin) % step;
    return (b_is_row || b->step_bytes == step) && column >= a->row_bytes && column + b->row_bytes <= step;
}

static bool meet(const extent *a, const extent *b)
{
    return a->begin < b->end && b->begin < a->end;
}

static lw_status check_workspace(const lw_call *call, extent *result)
{
    *result = (extent){0};
    if (!call->taken_bytes)
        return LW_OK;
    int64_t needed;
    LW_TRY(lw_workspace_size(call, &needed));
    if (!call->workspace)
        return lw_fail(call, LW_ERROR_WORKSPACE, "workspace is NULL, but the call needs %" PRId64 " bytes", needed);
    if (call->workspace_bytes < needed)
        return lw_fail(call, LW_ERROR_WORKSPACE, "workspace_bytes is %" PRId64 ", but the call needs %" PRId64,
                       call->workspace_bytes, needed);
    return measure(call, &(lw_array){"workspace", call->workspace, 1, needed, 0, 1, LW_OUT}, result);
}

lw_status lw_check_arrays(const lw_call *call, const lw_array *arrays, int count)
{
    extent extents[LW_MAX_ARRAYS], workspace;
    for (int i = 0; i < count; i++)
        LW_TRY(measure(call, &arrays[i], &extents[i]));
    LW_TRY(check_workspace(call, &workspace));

    for (int i = 0; i < count; i++) {
        const lw_array *a = &arrays[i];
        if (meet(&extents[i], &workspace))
            return lw_fail(call, LW_ERROR_ARGUMENT, "workspace overlaps %s", a->name);
        for (int j = 0; a->role & LW_OUT && j < count; j++) {
            const lw_array *b = &arrays[j];
            if (i == j || !meet(&extents[i], &extents[j]))
                continue;
            const bool same = a->data == b->data && !memcmp(&extents[i], &extents[j], sizeof(extent));
            if (!(same && a->role & b->role & LW_IN_PLACE) && !interleaved(&extents[i], &extents[j]))
                return lw_fail(call, LW_ERROR_ARGUMENT, "%s overlaps %s", a->name, b->name);
        }
    }
    return LW_OK;
}
