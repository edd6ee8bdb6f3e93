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
    int32_t *args; /* [num_groups, channels] the member with the maximum or minimum, or num_members; optional */
    lw_reduce reduce;
    /* `weigh` only: a sum in which each member has a weight for each head. */
    const void *weights;        /* [num_members, heads] */
    const int32_t *weight_rows; /* for each entry of `members`; NULL: its position */
    const int32_t *head_of;     /* [channels + LW_REPEAT_LANES] each channel's head, and then the last again */
    int64_t heads;
} lw_reduce_job;

/* `reduce`, `weigh` and `collect`, a masked sum, write `reduced` from `rows`. `spread` goes the other way. */
typedef void lw_reduce_fn(const lw_reduce_job *job, int64_t first_group, int64_t count);

/* dots[e, h] is the dot product of head h in the rows left[left_rows[e]] and right[right_rows[e]]. */
typedef struct lw_dots_job {
    const void *left, *right;
    const int32_t *left_rows, *right_rows;
    void *dots;
    int64_t left_stride, right_stride, heads, head_channels;
} lw_dots_job;

/* It takes an lw_dots_job, and is an lw_range_fn. */
typedef void lw_dots_fn(const void *job, int64_t first_edge, int64_t count);

lw_dots_fn LW_VARIANTS(dots, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(reduce, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(weigh, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(spread, LW_FLOATS);
lw_reduce_fn LW_VARIANTS(collect, LW_FLOATS);

typedef struct lw_rows_kernels {
    lw_reduce_fn *reduce;
    lw_reduce_fn *spread;
    lw_reduce_fn *collect;
    lw_reduce_fn *weigh;
    lw_dots_fn *dots;
} lw_rows_kernels;

extern const lw_rows_kernels lw_rows_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
