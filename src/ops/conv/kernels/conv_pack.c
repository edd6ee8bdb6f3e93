/* One tap's weights into the panels of multiply.h. */
#include "ops/conv/kernels/multiply.h"

LW_INLINE void pack_word(float *word, const elem *column, int64_t k, int64_t stride)
{
#ifdef LW_BF16_DOT
    const elem pair[2] = {column[2 * k * stride], column[(2 * k + 1) * stride]};
    memcpy(word, pair, sizeof *word);
#else
    *word = elem_get(column + k * stride);
#endif
}

void KERNEL(pack)(float *packed, const lw_pack_job *shared)
{
    const lw_pack_job job = *shared;
    const int64_t padded = lw_round_up(job.columns, VEC_LANES);
    for (int64_t first = 0; first < padded; first += PANEL_LANES) {
        const int64_t width = lw_min(PANEL_LANES, padded - first);
        float *panel = packed + first * job.depth;
        if (first + width > job.columns)
            memset(panel, 0, (size_t)(width * job.depth) * sizeof *panel);
        for (int64_t c = 0; c < lw_min(width, job.columns - first); c++)
            for (int64_t k = 0; k < job.depth; k++)
                pack_word(panel + k * width + c, (const elem *)job.weights + (first + c) * job.column_stride, k,
                          job.depth_stride);
    }
}
