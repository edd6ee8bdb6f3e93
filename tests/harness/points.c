#include "points.h"

void random_grid(int64_t cells, float voxel_size[3], float point_range[6])
{
    for (int axis = 0; axis < 3; axis++) {
        const double extent = (double)(cells + random_int(0, 2)) + (one_in(2) ? 0 : random_real(-0.45, 0.45));
        voxel_size[axis] = (float)random_real(0.05, 0.4);
        point_range[axis] = one_in(3) ? 0 : (float)random_real(-3, 1);
        point_range[3 + axis] = (float)(point_range[axis] + extent * voxel_size[axis]);
    }
}

void *new_points(variant v, int64_t count, int64_t channels, int64_t stride, const float voxel_size[3],
                 const float point_range[6])
{
    static const double strays[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 5e9, -0.0};
    void *points = new_input(v, count, channels, stride);
    for (int64_t point = 0; point < count; point++) {
        for (int axis = 0; axis < 3; axis++) {
            const double cells = (point_range[3 + axis] - point_range[axis]) / voxel_size[axis];
            const double cell = random_real(-0.05, 1.05) * cells;
            double value = point_range[axis] + (one_in(3) ? round(cell) : cell) * voxel_size[axis];
            if (v.specials && one_in(10))
                value = strays[random_int(0, COUNT(strays) - 1)];
            set_value(points, v.dtype, point * (stride ? stride : channels) + axis, value);
        }
    }
    return points;
}

static void refuse_float(const test_operator *op, void *args, float *place, float value, lw_status status,
                         const char *text)
{
    const float before = *place;
    *place = value;
    refuse(op, args, status, text);
    *place = before;
}

void refuse_bad_grids(const test_operator *op, void *args, float voxel_size[3], float point_range[6])
{
    for (int axis = 0; axis < 3; axis++) {
        refuse_float(op, args, &voxel_size[axis], 0, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(op, args, &voxel_size[axis], -1, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(op, args, &voxel_size[axis], NAN, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(op, args, &voxel_size[axis], 1e-20F, LW_ERROR_LIMIT, "voxel_size");
        refuse_float(op, args, &point_range[axis], NAN, LW_ERROR_ARGUMENT, "point_range");
        refuse_float(op, args, &point_range[3 + axis], point_range[axis], LW_ERROR_ARGUMENT, "point_range");
        refuse_float(op, args, &point_range[3 + axis], point_range[axis] - 1, LW_ERROR_ARGUMENT, "point_range");
    }
}
