/* The checks on a call's buffers. A driver lists its arrays in one table. */
#ifndef LW_CORE_ARRAYS_H
#define LW_CORE_ARRAYS_H

#include "core/workspace.h"

enum {
    LW_IN = 0,
    LW_OUT = 1,
    LW_OPTIONAL = 2, /* may be NULL */
    LW_IN_PLACE = 4, /* an input and an output that both say so may be the same array */
};

typedef struct lw_array {
    const char *name;
    const void *data;
    int64_t rows, cols;
    int64_t stride; /* in elements; 0: cols */
    int32_t element_bytes;
    int32_t role;
} lw_array;

/* The most that one table may list. */
enum { LW_MAX_ARRAYS = 12 };

/* Checks that the workspace holds what the plan took, that each array is present, aligned and addressable, and that
 * nothing that is written overlaps anything else. */
lw_status lw_check_arrays(const lw_call *call, const lw_array *arrays, int count);

/* Turns the stride 0 into what it stands for. */
LW_INLINE void lw_default_stride(int64_t *stride, int64_t cols)
{
    if (!*stride)
        *stride = cols;
}

#endif
