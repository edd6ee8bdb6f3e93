/* Writes each output row once and in order, as a copy of a source row or as zeros. It moves bytes, so one kernel serves
 * every storage type. An output that outgrows the cache is streamed past it, which saves reading each line first. */
#include "ops/conv/table.h"
#include "vector/template.h"

enum { LOOKAHEAD_ROWS = 64 };

/* Zeros are copied too, from here: whether a row is present is hard to predict, and this way it takes no branch. */
static const _Alignas(LW_CACHE_LINE) float zeros[LW_REPEAT_LANES];

LW_INLINE void move(char *to, const char *row, uintptr_t present, bool stream, span s)
{
    const uintptr_t source = ((uintptr_t)row + (uintptr_t)s.first * 4) & present;
    const float *from = (const float *)(source | ((uintptr_t)zeros & ~present));
    FOR_EACH_VEC(v, s) {
        const vec value = vec_load(from + (int64_t)v * VEC_LANES, span_left(s, v));
        if (stream && span_left(s, v) >= VEC_LANES)
            vec_stream(to + span_col(s, v) * 4, value);
        else
            vec_store_bytes(to + span_col(s, v) * 4, value, span_left(s, v) * 4);
    }
}

LW_INLINE void gather(const lw_gather_job job, bool stream)
{
    char *to = job.to;
    for (int64_t i = 0; i < job.count; i++, to += job.row_bytes) {
        const int64_t ahead = job.rows[lw_min(i + LOOKAHEAD_ROWS, job.count - 1)];
        lw_prefetch(job.from, (uint64_t)(lw_max(ahead, 0) * job.from_step_bytes));
        const char *row = (const char *)job.from + lw_max(job.rows[i], 0) * job.from_step_bytes;
        const uintptr_t present = -(uintptr_t)(job.rows[i] >= 0);
        FOR_EACH_SPAN(job.row_bytes / 4, move, to, row, present, stream);
        if (job.row_bytes & 2)
            lw_store_word(to + job.row_bytes - 2, lw_load_word(row + job.row_bytes - 2, 2) & present, 2);
    }
}

void KERNEL(gather)(const lw_gather_job *job)
{
    if (job->stream && ((uintptr_t)job->to | (uintptr_t)job->row_bytes) % VEC_BYTES == 0) {
        gather(*job, true);
        vec_stream_fence();
    } else {
        gather(*job, false);
    }
}
