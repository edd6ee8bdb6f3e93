/* Rotated boxes: their overlap, non-maximum suppression, and the points inside them.
 *
 * A box has 7 columns, (x, y, z, dx, dy, dz, heading) with z at its centre, or 5, (x, y, dx, dy, heading). The heading
 * is counter-clockwise, in radians. A box with a size that is not above 0, or a value that is not finite, is empty: it
 * overlaps nothing and holds no point. Every ISA gives the same bits. */
#ifndef LANEWISE_BOXES_H
#define LANEWISE_BOXES_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t lw_measure;
enum {
    LW_MEASURE_IOU_BEV = 0, /* intersection over union, seen from above */
    LW_MEASURE_IOU_3D = 1,  /* of the volumes; needs 7 columns */
    LW_MEASURE_AREA = 2,    /* of the intersection, seen from above */
};

/* An IoU is within 1e-5 of exact clipping, and from 0 to 1. Boxes that lie apart give exactly 0. */
typedef struct lw_box_overlap_args {
    uint64_t size;           /* sizeof(lw_box_overlap_args) */
    int64_t num_a;           /* at most LW_MAX_ROWS */
    int64_t num_b;           /* at most LW_MAX_ROWS; num_a if aligned */
    int64_t columns;         /* 5 or 7 */
    const float *a;          /* [num_a, columns] */
    const float *b;          /* [num_b, columns] */
    float *out;              /* [num_a, num_b], or [num_a] if aligned */
    void *workspace;         /* see lw_box_overlap_workspace_size() */
    int64_t workspace_bytes; /* its size */
    int64_t a_stride;        /* 0: columns */
    int64_t b_stride;        /* 0: columns */
    lw_measure measure;      /* 0: LW_MEASURE_IOU_BEV */
    int32_t aligned;         /* 1: each row of `a` with that row of `b` alone */
} lw_box_overlap_args;

LW_API lw_status lw_box_overlap(const lw_context *context, const lw_box_overlap_args *args);
LW_API lw_status lw_box_overlap_workspace_size(const lw_context *context, const lw_box_overlap_args *args,
                                               int64_t *bytes);

/* Greedy by falling score; ties go to the lower row, and NaN comes last. A box is dropped when its LW_MEASURE_IOU_BEV
 * with a kept box of its label is above the threshold. */
typedef struct lw_box_nms_args {
    uint64_t size;       /* sizeof(lw_box_nms_args) */
    int64_t num_boxes;   /* at most LW_MAX_ROWS */
    int64_t columns;     /* 5 or 7 */
    int64_t max_keep;    /* at most LW_MAX_ROWS; 0: all */
    const float *boxes;  /* [num_boxes, columns] */
    const float *scores; /* [num_boxes] */
    const void *labels;  /* [num_boxes], any integers; NULL: one label */
    int32_t *keep; /* [num_boxes], or [max_keep] if that is fewer: the kept rows, best first. The rest is not written */
    int64_t *num_kept;        /* [1] */
    void *workspace;          /* see lw_box_nms_workspace_size() */
    int64_t workspace_bytes;  /* its size */
    int64_t boxes_stride;     /* 0: columns */
    float threshold;          /* at least 0 */
    lw_index_type index_type; /* of labels; 0: int32 */
} lw_box_nms_args;

LW_API lw_status lw_box_nms(const lw_context *context, const lw_box_nms_args *args);
LW_API lw_status lw_box_nms_workspace_size(const lw_context *context, const lw_box_nms_args *args, int64_t *bytes);

/* A point is inside when it is finite, strictly within the four sides, and not beyond the top or the bottom. A box of 5
 * columns has neither. */
typedef struct lw_points_in_boxes_args {
    uint64_t size;           /* sizeof(lw_points_in_boxes_args) */
    int64_t num_points;      /* at most LW_MAX_ROWS */
    int64_t num_boxes;       /* at most LW_MAX_ROWS */
    int64_t columns;         /* 5 or 7 */
    const float *points;     /* [num_points, 3]: x, y, z. Wider rows take a stride */
    const float *boxes;      /* [num_boxes, columns] */
    int32_t *indices;        /* [num_points]: each point's first box, or -1; NULL: not wanted */
    uint8_t *mask;           /* [num_points, num_boxes]: 1 inside, or 0; NULL: not wanted */
    void *workspace;         /* see lw_points_in_boxes_workspace_size() */
    int64_t workspace_bytes; /* its size */
    int64_t points_stride;   /* 0: 3 */
    int64_t boxes_stride;    /* 0: columns */
} lw_points_in_boxes_args;

LW_API lw_status lw_points_in_boxes(const lw_context *context, const lw_points_in_boxes_args *args);
LW_API lw_status lw_points_in_boxes_workspace_size(const lw_context *context, const lw_points_in_boxes_args *args,
                                                   int64_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
