/* One tap's weights into the panels of multiply.h, and int8 features into words. */
#include "ops/conv/kernels/word.h"

/* So many channels of a column lie together. */
enum { RUN = (TILE_PAIRED ? 8 : 4) / sizeof(part) };

LW_INLINE part to_part(const elem *from)
{
#if defined(TILE_PART) || defined(LW_ELEM_I8)
    return (part)*from;
#else
    return elem_get(from);
#endif
}

void KERNEL(pack)(float *packed, const lw_pack_job *shared)
{
    const lw_pack_job job = *shared;
    const int64_t padded = lw_round_up(job.columns, VEC_LANES), runs = lw_ceil_div(job.depth, RUN);
    part *panel = (part *)packed;
    if (padded > job.columns || job.depth % RUN)
        memset(packed, 0, (size_t)(runs * RUN * padded) * sizeof(part) + (size_t)(TILE_OFFSET ? padded * 4 : 0));
    for (int64_t first = 0; first < padded; first += PANEL_LANES, panel += runs * RUN * PANEL_LANES) {
        const int64_t width = lw_min(PANEL_LANES, padded - first);
        for (int64_t c = 0; c < lw_min(width, job.columns - first); c++) {
            const elem *column = (const elem *)job.weights + (first + c) * job.column_stride;
            for (uint64_t k = 0; k < (uint64_t)job.depth; k++)
                panel[(k / RUN * width + c) * RUN + k % RUN] = to_part(column + (int64_t)k * job.depth_stride);
#if TILE_OFFSET
            int32_t start = 0;
            for (int64_t k = 0; k < job.depth; k++)
                start -= 128 * column[k * job.depth_stride];
            memcpy(packed + runs * padded + first + c, &start, sizeof start);
#endif
        }
    }
}

#ifdef LW_ELEM_I8
LW_INLINE void stage_run(part *restrict to, const int8_t *restrict from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = (part)(TILE_OFFSET ? from[i] ^ INT8_MIN : from[i]);
}

/* Runs of a constant length are what the compiler vectorises. */
void KERNEL(stage)(float *to, const void *from, int64_t count)
{
    int64_t i = 0;
    for (; i + LW_CACHE_LINE <= count; i += LW_CACHE_LINE)
        stage_run((part *)to + i, (const int8_t *)from + i, LW_CACHE_LINE);
    stage_run((part *)to + i, (const int8_t *)from + i, count - i);
}
#endif
