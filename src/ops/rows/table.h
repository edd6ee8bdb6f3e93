/* The kernels of groups of rows, and the jobs that they take. */
#ifndef LW_OPS_ROWS_TABLE_H
#define LW_OPS_ROWS_TABLE_H

#include "core/variants.h"
#include "lanewise/scatter.h"

/* Group g is the rows members[starts[g] .. starts[g + 1]), and the last group ends at num_members. */
typedef struct lw_groups {
    const int32_t *starts, *members;
    int64_t num_groups, num_members;
} lw_groups;

LW_INLINE int64_t lw_group_end(const lw_groups *groups, int64_t g)
{
    return g + 1 < groups->num_groups ? groups->starts[g + 1] : groups->num_members;
}

typedef struct lw_reduce_job {
    lw_groups groups;
    const void *rows;
    void *reduced; /* [num_groups, channels] */
    int64_t rows_stride, reduced_stride, channels;
    uint8_t *mask;            /* [rows, ceil(channels / 8)]; optional */
    const int32_t *mask_rows; /* `collect` only: the row of the mask for each entry of `members` */
    bool mask_by_position;    /* `reduce` only: the mask has a row for each entry of `members`, not for each row */
    lw_reduce reduce;
} lw_reduce_job;

/* `reduce` writes `reduced` from `rows`, and `spread` writes `rows` from `reduced`. `collect` is a masked sum. */
typedef void lw_reduce_fn(const lw_reduce_job *job, int64_t first_group, int64_t count);

lw_reduce_fn LW_VARIANTS(reduce, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(spread, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(collect, LW_FLOATS);

typedef struct lw_rows_kernels {
    lw_reduce_fn *reduce;
    lw_reduce_fn *spread;
    lw_reduce_fn *collect;
} lw_rows_kernels;

extern const lw_rows_kernels lw_rows_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
