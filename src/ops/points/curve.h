/* Orders points along a Hilbert curve, so that any run of them is a compact region. */
#ifndef LW_OPS_POINTS_CURVE_H
#define LW_OPS_POINTS_CURVE_H

#include "core/sort.h"
#include "ops/points/clouds.h"

typedef struct lw_curve {
    int32_t *rows; /* the result, with each cloud in its own place */
    lw_sort sort;
} lw_curve;

lw_curve lw_take_curve(lw_call *call, int64_t num_rows);

/* Orders one cloud: its finite points, whose number it returns, and then the others. Equal points keep their order.
 * Different clouds may be ordered at once. */
int64_t lw_order_cloud(const lw_curve *curve, const lw_clouds *clouds, int64_t cloud);

#endif
