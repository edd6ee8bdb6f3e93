#include "ops/conv/rows.h"

lw_rows lw_plan_float_rows(lw_call *call, lw_rows rows)
{
    if (rows.dtype == LW_FLOAT32)
        return rows;
    return (lw_rows){lw_take(call, rows.count * rows.channels, sizeof(float)), rows.count, rows.channels, rows.channels,
                     LW_FLOAT32};
}

lw_rows lw_plan_staged_rows(lw_call *call, const lw_multiplier *multiplier, lw_rows rows)
{
    if (!multiplier->stage) {
        /* With one channel fewer, bf16 may need a copy. Taking that room always keeps the size from falling. */
        lw_plan_float_rows(call, rows);
        return rows;
    }
    const int64_t stride = lw_round_up(rows.channels, multiplier->depth_multiple);
    return (lw_rows){lw_take(call, rows.count * stride, lw_dtype_bytes(multiplier->part)), rows.count, rows.channels,
                     stride, multiplier->part};
}

typedef struct staging {
    lw_rows to, from;
    lw_to_float_fn *stage;
} staging;

static void stage_range(const void *shared, int64_t first, int64_t count)
{
    const staging *job = shared;
    const lw_rows *to = &job->to, *from = &job->from;
    const int64_t at_once = from->stride == from->channels && to->stride == from->channels ? count : 1;
    if (to->stride != from->channels)
        memset(lw_at(to->data, first * to->stride, to->dtype), 0,
               (size_t)(count * to->stride * lw_dtype_bytes(to->dtype)));
    for (int64_t i = first; i < first + count; i += at_once)
        job->stage(lw_at(to->data, i * to->stride, to->dtype), lw_at(from->data, i * from->stride, from->dtype),
                   at_once * from->channels);
}

void lw_stage_rows(const lw_call *call, lw_to_float_fn *stage, lw_rows copy, lw_rows rows)
{
    if (stage)
        lw_run_ranges(call, rows.count, copy.stride * lw_dtype_bytes(copy.dtype), stage_range,
                      &(staging){copy, rows, stage});
}

void lw_fill_float_rows(const lw_call *call, lw_rows copy, lw_rows rows)
{
    lw_stage_rows(call, rows.dtype == LW_FLOAT32 ? NULL : LW_PICK(lw_conv_table, call, rows.dtype)->to_float, copy,
                  rows);
}
