#include "ops/rows/reduce.h"

lw_groups lw_group_rows(const int32_t *group_of, int64_t count, int64_t groups, int32_t *starts, int32_t *members)
{
    int32_t *cursors = lw_open_cursors(starts, groups);
    for (int64_t row = 0; row < count; row++)
        cursors[group_of[row]]++;
    lw_sizes_to_starts(cursors, groups);
    for (int32_t row = 0; row < count; row++)
        members[cursors[group_of[row]]++] = row;
    return (lw_groups){starts, members, groups, count};
}

typedef struct reduce_plan {
    lw_reduce_fn *kernel;
    const lw_reduce_job *job;
} reduce_plan;

/* Work is counted in rows, members and results alike, so that crowded and empty groups both split evenly. This is the
 * first group that has `rows` of them before it. */
static int64_t group_after(const lw_groups *groups, int64_t rows)
{
    int64_t first = 0;
    for (int64_t count = groups->num_groups; count > 0; count /= 2) {
        const int64_t middle = first + count / 2;
        if (groups->starts[middle] + middle < rows)
            first += count - count / 2;
    }
    return first;
}

static void reduce_range(const void *shared, int64_t first_row, int64_t rows)
{
    const reduce_plan *plan = shared;
    const int64_t first = group_after(&plan->job->groups, first_row);
    plan->kernel(plan->job, first, group_after(&plan->job->groups, first_row + rows) - first);
}

void lw_run_reduce(const lw_call *call, lw_reduce_fn *kernel, const lw_reduce_job *job)
{
    const reduce_plan plan = {kernel, job};
    const int64_t row_bytes = lw_round_up(job->channels * 4, LW_CACHE_LINE);
    lw_run_ranges(call, job->groups.num_members + job->groups.num_groups, row_bytes, reduce_range, &plan);
}
