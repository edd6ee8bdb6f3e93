#include "points.h"
#include "internal.h"

#include <float.h>

static float *sizes, *range;

static void draw_ordinary_axis(int axis, int64_t cells)
{
    const double length = (double)(cells + draw(0, 2)) + (one_in(2) ? 0 : random_real(-0.45, 0.45));
    sizes[axis] = (float)random_real(0.05, 0.4);
    range[axis] = one_in(3) ? 0 : (float)random_real(-3, 1);
    range[3 + axis] = (float)(range[axis] + length * sizes[axis]);
}

static void draw_extreme_axis(int axis)
{
    static const float steps[] = {1, 0.05F, 0.16F, 0.5F, 8, 1e-6F, 1e-20F, 1e20F};
    const float cells = vary(8) ? ldexpf(1, (int)draw(0, 32)) - (float)draw(0, 128) : (float)draw(1, 16) / 2;
    sizes[axis] = DRAW_FROM(steps);
    range[axis] = sizes[axis] * (float)draw(-8, 7);
    range[3 + axis] = range[axis] + cells * sizes[axis];
}

void draw_grid(int64_t cells, float voxel_size[3], float point_range[6])
{
    static const float odd[] = {0, -1, 1e-40F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
    sizes = voxel_size;
    range = point_range;
    for (int axis = 0; axis < 3; axis++) {
        if (fuzzing())
            draw_extreme_axis(axis);
        else
            draw_ordinary_axis(axis, cells ? cells : INT64_C(1) << draw(0, 20));
    }
    if (mistake(8))
        *(draw(0, 2) ? &range[draw(0, 5)] : &sizes[draw(0, 2)]) = DRAW_FROM(odd);
}

/* On a grid that may be vast, a few cells from either end. */
static double near_an_end(int64_t axis)
{
    const double cells = one_in(2) ? (double)random_int(0, 2) : random_real(-0.2, 3);
    const double value = one_in(4) ? range[3 + axis] - cells * sizes[axis] : range[axis] + cells * sizes[axis];
    /* The reference's bound on a mean knows neither overflow nor underflow. */
    return fabs(value) < 1e30 && fabs(value) > 1e-30 ? value : 0;
}

double point_value(int64_t row, int64_t col)
{
    static const double strays[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 5e9, -0.0};
    if (col >= 3 || (fuzzing() && one_in(32)))
        return any_value(row, col);
    if (fuzzing())
        return near_an_end(col);
    if (current.variant.specials && one_in(10))
        return strays[random_int(0, COUNT(strays) - 1)];
    const double cell = random_real(-0.05, 1.05) * (range[3 + col] - range[col]) / sizes[col];
    return range[col] + (one_in(3) ? round(cell) : cell) * sizes[col];
}

/* lw_voxel_grid_shape() is held to the same rules here. */
void grid_rules(void)
{
    int64_t want[3], got[3] = {0}, cells = 1;
    bool valid = true;
    for (int axis = 0; axis < 3; axis++) {
        const float count = roundf((range[3 + axis] - range[axis]) / sizes[axis]);
        valid = valid && sizes[axis] > 0 && count >= 1 && count < 0x1p31F;
        want[2 - axis] = valid ? (int64_t)count : 0;
        cells = times(cells, want[2 - axis]);
    }
    valid = valid && cells < INT64_MAX;
    if (!valid)
        memset(want, 0, sizeof want);
    if ((lw_voxel_grid_shape(sizes, range, got) == LW_OK) != valid || memcmp(got, want, sizeof got) != 0)
        finding("lw_voxel_grid_shape() gives another status or shape");
    require(valid);
}

static void refuse_float(float *place, float value, lw_status status, const char *text)
{
    const float before = *place;
    *place = value;
    refuse(status, text);
    *place = before;
}

void refuse_bad_grids(void)
{
    for (int axis = 0; axis < 3; axis++) {
        refuse_float(&sizes[axis], 0, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(&sizes[axis], -1, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(&sizes[axis], NAN, LW_ERROR_ARGUMENT, "voxel_size");
        refuse_float(&sizes[axis], 1e-20F, LW_ERROR_LIMIT, "voxel_size");
        refuse_float(&range[axis], NAN, LW_ERROR_ARGUMENT, "point_range");
        refuse_float(&range[3 + axis], range[axis], LW_ERROR_ARGUMENT, "point_range");
        refuse_float(&range[3 + axis], range[axis] - 1, LW_ERROR_ARGUMENT, "point_range");
    }
}
