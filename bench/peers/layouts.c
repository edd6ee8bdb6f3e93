#include "layouts.h"

#include <math.h>

#include "inputs/random.h"
#include "support.h"

const layout layouts[NUM_LAYOUTS] = {
    {"one cell", {1, 1, 1}, 1},
    {"eight cells", {2, 2, 2}, 1},
    {"block", {0, 0, 0}, 1},
    {"line on z", {0, 1, 1}, 1},
    {"line on y", {1, 0, 1}, 1},
    {"line on x", {1, 1, 0}, 1},
    {"lattice of 3", {0, 0, 0}, 3},
    {"lattice of 1000", {0, 0, 0}, 1000},
    {"lattice of 4096", {0, 0, 0}, 4096},
    {"scattered", {1 << 19, 1 << 19, 1 << 19}, 0}, /* a transposed layer's output still has 64-bit keys */
};

sites lay_out_sites(const layout *places, int64_t count)
{
    rng generator = {6};
    const int growing_axes = !places->sides[0] + !places->sides[1] + !places->sides[2];
    int32_t(*rows)[SITE_COLUMNS] = allocate(count, sizeof *rows);
    sites active = {.count = count, .indices = *rows};
    int64_t rows_per_step = 1;
    for (int axis = 2; axis >= 0; axis--) {
        const int64_t side =
            places->sides[axis] ? places->sides[axis] : (int64_t)ceil(pow((double)count, 1.0 / growing_axes));
        for (int64_t i = 0; i < count; i++)
            rows[i][1 + axis] = places->spacing ? (int32_t)(i / rows_per_step % side * places->spacing)
                                                : (int32_t)random_below(&generator, (uint32_t)side);
        active.shape[axis] = places->spacing ? side * places->spacing : side;
        rows_per_step *= side;
    }
    return shuffle_sites(active);
}

scan points_at(sites active, voxel_grid *grid)
{
    float(*points)[3] = allocate(active.count, sizeof *points);
    *grid = (voxel_grid){.voxel_size = {1, 1, 1}, .max_points = surround_grid.max_points};
    for (int axis = 0; axis < 3; axis++) {
        grid->point_range[3 + axis] = (float)active.shape[2 - axis];
        for (int64_t i = 0; i < active.count; i++)
            points[i][axis] = (float)active.indices[i * SITE_COLUMNS + 3 - axis] + 0.5f;
    }
    return (scan){*points, active.count, 3};
}
