/* The kernels of rotated boxes. */
#ifndef LW_OPS_BOXES_TABLE_H
#define LW_OPS_BOXES_TABLE_H

#include <math.h>

#include "core/variants.h"
#include "ops/points/nodes.h"

/* A box is worked on in double precision, in which its centre's offset from another's is as good as exact, and no
 * product of its sizes overflows. An empty box is all zeros. */
typedef struct lw_box {
    double x, y, z;
    double half_x, half_y, half_z;
    double cos, sin;
} lw_box;

typedef struct lw_bounds {
    float low[3], high[3];
} lw_bounds;

/* Lists the rows of a tree's items whose bounds touch these, and returns their number. */
typedef int64_t lw_touching_fn(const lw_tree *tree, const lw_bounds *bounds, int32_t *rows);

/* The area that two boxes share, seen from above. If that is at most `enough`, the result may be any value that is. */
typedef double lw_shared_area_fn(const lw_box *a, const lw_box *b, double enough);

lw_touching_fn LW_VARIANTS(touching, LW_F32);
lw_shared_area_fn LW_VARIANTS(shared_area, LW_F32);

typedef struct lw_boxes_kernels {
    lw_touching_fn *touching;
    lw_shared_area_fn *shared_area;
} lw_boxes_kernels;

extern const lw_boxes_kernels lw_boxes_table[LW_NUM_ISAS][1];

LW_INLINE double lw_least(double a, double b)
{
    return a < b ? a : b;
}

/* The overlap of [-half, half] with an interval that reaches so far either side of `centre`; below 0 if they part. */
LW_INLINE double lw_common_length(double half, double centre, double reach)
{
    return lw_least(2 * lw_least(half, reach), half + reach - fabs(centre));
}

LW_INLINE double lw_box_area(const lw_box *box)
{
    return 4 * box->half_x * box->half_y;
}

#endif
