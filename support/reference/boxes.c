/* Overlaps by Sutherland and Hodgman's clipping, every box against every other. */
#include "internal.h"

typedef struct box {
    double x, y, z, dx, dy, dz, heading;
    bool empty;
} box;

static box load_box(const float *boxes, int64_t row, int64_t columns, int64_t stride)
{
    const float *v = boxes + row * ref_or(stride, columns);
    box b = columns == 7 ? (box){v[0], v[1], v[2], v[3], v[4], v[5], v[6], false}
                         : (box){v[0], v[1], 0, v[2], v[3], INFINITY, v[4], false};
    b.empty = !(b.dx > 0 && b.dy > 0 && b.dz > 0);
    for (int64_t i = 0; i < columns; i++)
        b.empty |= !isfinite(v[i]);
    return b;
}

static void rotate(double point[2], double angle)
{
    const double x = point[0];
    point[0] = x * cos(angle) - point[1] * sin(angle);
    point[1] = x * sin(angle) + point[1] * cos(angle);
}

enum { MAX_VERTICES = 64 };

/* Keeps the part where sign * point[axis] <= limit. */
static int clip(double polygon[MAX_VERTICES][2], int count, int axis, double sign, double limit)
{
    double from[MAX_VERTICES][2];
    memcpy(from, polygon, sizeof from);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        const double *p = from[i], *q = from[(i + 1) % count];
        const double p_past = sign * p[axis] - limit, q_past = sign * q[axis] - limit;
        if (p_past <= 0)
            memcpy(polygon[kept++], p, sizeof from[0]);
        if ((p_past <= 0) != (q_past <= 0)) {
            polygon[kept][axis] = sign * limit;
            polygon[kept++][!axis] = p[!axis] + (q[!axis] - p[!axis]) * p_past / (p_past - q_past);
        }
    }
    return kept;
}

static double shared_area(box a, box b)
{
    double centre[2] = {b.x - a.x, b.y - a.y}, polygon[MAX_VERTICES][2] = {{0}}, area = 0;
    if (a.empty || b.empty || hypot(centre[0], centre[1]) > a.dx + a.dy + b.dx + b.dy)
        return 0;
    rotate(centre, -a.heading);
    int count = 4;
    for (int i = 0; i < count; i++) {
        double corner[2] = {(i == 0 || i == 3 ? b.dx : -b.dx) / 2, (i < 2 ? b.dy : -b.dy) / 2};
        rotate(corner, b.heading - a.heading);
        polygon[i][0] = centre[0] + corner[0];
        polygon[i][1] = centre[1] + corner[1];
    }
    for (int side = 0; side < 4; side++)
        count = clip(polygon, count, side / 2, side % 2 ? 1 : -1, (side / 2 ? a.dy : a.dx) / 2);
    for (int i = 0; i < count; i++)
        area += (polygon[i][0] + polygon[(i + 1) % count][0]) * (polygon[(i + 1) % count][1] - polygon[i][1]) / 2;
    return area;
}

static double overlap(box a, box b, lw_measure measure)
{
    const double area = shared_area(a, b), gap = b.z - a.z;
    if (area <= 0 || measure == LW_MEASURE_AREA)
        return fmax(area, 0);
    if (measure == LW_MEASURE_IOU_BEV)
        return area / (a.dx * a.dy + b.dx * b.dy - area);
    const double volume = area * fmax(0, fmin(a.dz / 2, gap + b.dz / 2) - fmax(-a.dz / 2, gap - b.dz / 2));
    return volume / (a.dx * a.dy * a.dz + b.dx * b.dy * b.dz - volume);
}

ref_array ref_box_overlap(const lw_box_overlap_args *args)
{
    ref_array out = ref_inexact(args->num_a, args->aligned ? 1 : args->num_b, LW_FLOAT32);
    for (int64_t i = 0; i < out.rows * out.cols; i++) {
        const box a = load_box(args->a, i / out.cols, args->columns, args->a_stride);
        const box b = load_box(args->b, args->aligned ? i : i % out.cols, args->columns, args->b_stride);
        const double value = overlap(a, b, args->measure);
        ref_set(&out, i, value, value > 0 ? 1e-6 * value + 1e-12 : 0);
    }
    return out;
}

ref_array ref_box_nms(const lw_box_nms_args *args)
{
    ref_array keep = ref_exact(args->num_boxes, 1, LW_INT32);
    bool *taken = ref_alloc(args->num_boxes, sizeof *taken);
    keep.rows = 0;
    for (int64_t left = args->num_boxes; left && keep.rows < ref_or(args->max_keep, INT64_MAX); left--) {
        int64_t best = -1;
        for (int64_t i = 0; i < args->num_boxes; i++)
            if (!taken[i] && (best < 0 || args->scores[i] > args->scores[best] ||
                              (isnan(args->scores[best]) && !isnan(args->scores[i]))))
                best = i;
        bool kept = taken[best] = true;
        for (int64_t i = 0; i < keep.rows && kept; i++) {
            const int64_t row = (int64_t)keep.value[i];
            if (args->labels && ref_load_index(args->labels, args->index_type, row) !=
                                    ref_load_index(args->labels, args->index_type, best))
                continue;
            kept = (float)overlap(load_box(args->boxes, row, args->columns, args->boxes_stride),
                                  load_box(args->boxes, best, args->columns, args->boxes_stride),
                                  LW_MEASURE_IOU_BEV) <= args->threshold;
        }
        if (kept)
            keep.value[keep.rows++] = (double)best;
    }
    free(taken);
    return keep;
}

ref_array ref_points_in_boxes(const lw_points_in_boxes_args *args, ref_array *mask)
{
    ref_array first = ref_exact(args->num_points, 1, LW_INT32);
    *mask = ref_exact(args->num_points, args->num_boxes, REF_UINT8);
    for (int64_t i = 0; i < args->num_points; i++) {
        const float *point = args->points + i * ref_or(args->points_stride, 3);
        first.value[i] = -1;
        for (int64_t j = args->num_boxes - 1; j >= 0; j--) {
            const box b = load_box(args->boxes, j, args->columns, args->boxes_stride);
            double local[2] = {point[0] - b.x, point[1] - b.y};
            rotate(local, -b.heading);
            if (!b.empty && isfinite(point[2]) && fabs(local[0]) < b.dx / 2 && fabs(local[1]) < b.dy / 2 &&
                fabs(point[2] - b.z) <= b.dz / 2) {
                first.value[i] = (double)j;
                mask->value[i * args->num_boxes + j] = 1;
            }
        }
    }
    return first;
}
