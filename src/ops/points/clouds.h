/* Rows of x, y and z, split into clouds. */
#ifndef LW_OPS_POINTS_CLOUDS_H
#define LW_OPS_POINTS_CLOUDS_H

#include <math.h>

#include "core/driver.h"

typedef struct lw_clouds {
    const float *rows;
    int64_t num_rows, stride;
    lw_indices ptr; /* no data: one cloud */
    int64_t count;
} lw_clouds;

LW_INLINE int64_t lw_cloud_start(const lw_clouds *clouds, int64_t cloud)
{
    return clouds->ptr.data ? lw_index(clouds->ptr, cloud) : cloud * clouds->num_rows;
}

LW_INLINE int64_t lw_cloud_of(const lw_clouds *clouds, int64_t row)
{
    return clouds->ptr.data ? lw_lower_bound(clouds->ptr, clouds->count, row + 1) - 1 : 0;
}

LW_INLINE const float *lw_point(const lw_clouds *clouds, int64_t row)
{
    return clouds->rows + row * clouds->stride;
}

LW_INLINE bool lw_is_finite(const float point[3])
{
    return isfinite(point[0]) && isfinite(point[1]) && isfinite(point[2]);
}

#endif
