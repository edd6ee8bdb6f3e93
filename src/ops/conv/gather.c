#include "ops/conv/gather.h"

/* An output this large will have left most last-level caches before its reader comes. */
enum { STREAM_BYTES = 32 << 20 };

typedef struct gather_plan {
    lw_gather_fn *kernel;
    lw_gather_job whole;
} gather_plan;

static void gather_range(const void *shared, int64_t first, int64_t count)
{
    const gather_plan *plan = shared;
    lw_gather_job part = plan->whole;
    part.rows += first;
    part.count = count;
    part.to = (char *)part.to + first * part.row_bytes;
    plan->kernel(&part);
}

void lw_run_gather(const lw_call *call, lw_gather_job job)
{
    job.stream = job.count * job.row_bytes >= STREAM_BYTES;
    const gather_plan plan = {LW_PICK(lw_conv_table, call, LW_FLOAT32)->gather, job};
    lw_run_ranges(call, job.count, job.row_bytes, gather_range, &plan);
}
