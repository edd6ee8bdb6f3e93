/* One sample of a placed run, as a kernel reads it. */
#ifndef LW_OPS_SAMPLING_KERNELS_CORNERS_H
#define LW_OPS_SAMPLING_KERNELS_CORNERS_H

#include "ops/sampling/table.h"
#include "vector/template.h"

typedef struct corners {
    vec shares[4];
    const elem *rows[4];
    const void *later[4]; /* of the sample so many ahead, or anything past the run's end */
    const float *weights;
} corners;

LW_INLINE corners corners_of(const lw_samples *run, int64_t i, int64_t ahead)
{
    corners c;
    FOR_UNROLLED(k, 4) {
        c.shares[k] = vec_set(run->shares[k][i]);
        c.rows[k] = (const elem *)run->corners[k][i];
        c.later[k] = (const void *)run->corners[k][i + ahead];
    }
    c.weights = (const float *)run->weights[i];
    return c;
}

LW_INLINE void prefetch_later(const corners *c, span s)
{
    FOR_UNROLLED(k, 4)
        span_prefetch(c->later[k], 0, sizeof(elem), s);
}

#endif
