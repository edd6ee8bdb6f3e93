/* The area that two rotated rectangles share, with no list of vertices and no case for edges that coincide.
 *
 * In the frame of `a`, clamping every point of b's outline into `a` gives an outline of the intersection, with spurs of
 * no area. So the area is the integral of clamp(x) d clamp(y) around `b`. The compiler takes the four edges at once,
 * and since no operation is fused, every ISA gives the same bits. */
#include "ops/boxes/table.h"
#include "vector/template.h"

/* NaN gives `low`. */
LW_INLINE double clamp(double value, double low, double high)
{
    return lw_least(value > low ? value : low, high);
}

LW_INLINE double edge_integral(const lw_box *a, double x, double y, double dx, double dy)
{
    /* The part of the edge within a's rows runs from (x0, y0) to (x1, y1). */
    const double y0 = clamp(y, -a->half_y, a->half_y), y1 = clamp(y + dy, -a->half_y, a->half_y), per_y = 1 / dy;
    const double x0 = x + dx * clamp((y0 - y) * per_y, 0, 1), x1 = x + dx * clamp((y1 - y) * per_y, 0, 1);
    /* It is within a's columns from the share t0 of its length to t1. */
    const double c0 = clamp(x0, -a->half_x, a->half_x), c1 = clamp(x1, -a->half_x, a->half_x), per_x = 1 / (x1 - x0);
    const double t0 = clamp((c0 - x0) * per_x, 0, 1), t1 = clamp((c1 - x0) * per_x, 0, 1);
    return (y1 - y0) * (c1 + (c0 - c1) * (t0 + t1) / 2);
}

double KERNEL(shared_area)(const lw_box *a, const lw_box *b, double enough)
{
    const double dx = b->x - a->x, dy = b->y - a->y;
    const double x = dx * a->cos + dy * a->sin, y = dy * a->cos - dx * a->sin;
    const double c = b->cos * a->cos + b->sin * a->sin, s = b->sin * a->cos - b->cos * a->sin;

    /* Each box's own axes bound the area, and if the boxes lie apart, one of the four shows it. */
    const double a_length = lw_common_length(a->half_x, x, fabs(c) * b->half_x + fabs(s) * b->half_y);
    const double a_width = lw_common_length(a->half_y, y, fabs(s) * b->half_x + fabs(c) * b->half_y);
    const double b_length = lw_common_length(b->half_x, x * c + y * s, fabs(c) * a->half_x + fabs(s) * a->half_y);
    const double b_width = lw_common_length(b->half_y, y * c - x * s, fabs(s) * a->half_x + fabs(c) * a->half_y);
    const double most = lw_least(a_length * a_width, b_length * b_width);
    if (lw_least(lw_least(a_length, a_width), lw_least(b_length, b_width)) <= 0 || most <= enough)
        return 0;

    /* The corners, counter-clockwise, and the step from each to the next. */
    static const double along[] = {1, -1, -1, 1}, across[] = {1, 1, -1, -1};
    static const double step_along[] = {-2, 0, 2, 0}, step_across[] = {0, -2, 0, 2};
    const double ux = c * b->half_x, uy = s * b->half_x, vx = -s * b->half_y, vy = c * b->half_y;
    double parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = edge_integral(a, x + along[i] * ux + across[i] * vx, y + along[i] * uy + across[i] * vy,
                                 step_along[i] * ux + step_across[i] * vx, step_along[i] * uy + step_across[i] * vy);
    return clamp((parts[0] + parts[2]) + (parts[1] + parts[3]), 0, most);
}
