#include "ops/conv/float_rows.h"

lw_rows lw_plan_float_rows(lw_call *call, lw_rows rows)
{
    if (rows.dtype == LW_FLOAT32)
        return rows;
    return (lw_rows){lw_take(call, rows.count * rows.channels, sizeof(float)), rows.count, rows.channels, rows.channels,
                     LW_FLOAT32};
}

typedef struct conversion {
    float *to;
    lw_rows from;
    lw_to_float_fn *to_float;
} conversion;

static void convert_range(const void *shared, int64_t first, int64_t count)
{
    const conversion *job = shared;
    const lw_rows *from = &job->from;
    const int64_t at_once = from->stride == from->channels ? count : 1;
    for (int64_t i = first; i < first + count; i += at_once)
        job->to_float(job->to + i * from->channels, lw_at(from->data, i * from->stride, from->dtype),
                      at_once * from->channels);
}

void lw_fill_float_rows(const lw_call *call, lw_rows copy, lw_rows rows)
{
    const conversion job = {(float *)copy.data, rows, LW_PICK(lw_conv_table, call, rows.dtype)->to_float};
    if (copy.dtype != rows.dtype)
        lw_run_ranges(call, rows.count, rows.channels * 4, convert_range, &job);
}
