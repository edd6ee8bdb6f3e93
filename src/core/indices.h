/* Reading and checking the index arrays that callers bring, which are int32 or int64. */
#ifndef LW_CORE_INDICES_H
#define LW_CORE_INDICES_H

#include "core/workspace.h"

typedef struct lw_indices {
    const void *data;
    lw_index_type type;
} lw_indices;

LW_INLINE int32_t lw_index_bytes(lw_index_type type)
{
    return type == LW_INDEX_INT64 ? 8 : 4;
}

LW_INLINE int64_t lw_index(lw_indices indices, int64_t i)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): lw_check_arrays() lets only an empty array be NULL
    return indices.type == LW_INDEX_INT64 ? ((const int64_t *)indices.data)[i] : ((const int32_t *)indices.data)[i];
}

/* The first position below `count` whose value is at least `value`, or `count`. The array ascends. */
int64_t lw_lower_bound(lw_indices indices, int64_t count, int64_t value);

typedef struct lw_index_summary {
    int64_t max; /* -1 for an empty array */
    bool ascending;
} lw_index_summary;

/* Every element is from 0 to `max`. A refusal of a larger one reads "name[i] is v, but `bound_name` is `bound`". */
typedef struct lw_index_rule {
    const char *name;
    int64_t max;
    const char *bound_name;
    int64_t bound;
} lw_index_rule;

/* The rule that elements are below `bound`. */
LW_INLINE lw_index_rule lw_below(const char *name, const char *bound_name, int64_t bound)
{
    return (lw_index_rule){name, bound - 1, bound_name, bound};
}

/* `summary` may be NULL. */
lw_status lw_check_indices(const lw_call *call, lw_index_rule rule, lw_indices indices, int64_t count,
                           lw_index_summary *summary);

/* Offsets into `total` items: none is negative, above `total` or below the one before it. */
lw_status lw_check_offsets(const lw_call *call, const char *name, lw_indices offsets, int64_t count,
                           const char *total_name, int64_t total);

/* The [groups + 1] offsets that split all `total` items: as above, from 0 to `total`. */
lw_status lw_check_ptr(const lw_call *call, const char *name, lw_indices ptr, int64_t groups, const char *total_name,
                       int64_t total);

/* Room for lw_narrow(); none if the type is int32 already. */
int32_t *lw_take_narrow(lw_call *call, lw_index_type type, int64_t count);

/* Checked indices as int32: themselves, or a copy in `room`. */
const int32_t *lw_narrow(lw_indices indices, int64_t count, int32_t *room);

/* Begins a counting sort into `groups` groups, with `starts` [groups + 1]. Count each group in the cursors that this
 * returns, call lw_sizes_to_starts() on them, then place each item at its group's cursor++. They sit one entry on, so
 * they end as the starts. */
LW_INLINE int32_t *lw_open_cursors(int32_t *starts, int64_t groups)
{
    memset(starts, 0, (size_t)(groups + 1) * sizeof *starts);
    return starts + 1;
}

/* Turns `count` sizes into where each starts, and returns their total. */
int32_t lw_sizes_to_starts(int32_t *sizes, int64_t count);

#endif
