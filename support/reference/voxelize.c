#include "internal.h"

ref_array ref_dynamic_voxelize(const lw_dynamic_voxelize_args *args)
{
    const int64_t stride = ref_or(args->points_stride, args->channels);
    ref_array coors = ref_exact(args->num_points, 3, LW_INT32);
    for (int64_t point = 0; point < args->num_points; point++) {
        double *zyx = coors.value + 3 * point;
        bool kept = true;
        for (int axis = 0; axis < 3; axis++) {
            const float min = args->point_range[axis], size = args->voxel_size[axis];
            const float cell = floorf(((float)ref_load(args->points, args->dtype, point * stride + axis) - min) / size);
            kept = kept && cell >= 0 && cell < roundf((args->point_range[3 + axis] - min) / size);
            zyx[2 - axis] = cell;
        }
        if (!kept)
            zyx[0] = zyx[1] = zyx[2] = -1;
    }
    return coors;
}

/* The points, sorted by cell. */
static ref_site *sorted_cells(const lw_voxelize_args *args)
{
    lw_dynamic_voxelize_args dynamic = {.num_points = args->num_points,
                                        .channels = args->channels,
                                        .points = args->points,
                                        .dtype = args->dtype,
                                        .points_stride = args->points_stride};
    for (int i = 0; i < 6; i++) {
        dynamic.voxel_size[i % 3] = args->voxel_size[i % 3];
        dynamic.point_range[i] = args->point_range[i];
    }
    ref_array coors = ref_dynamic_voxelize(&dynamic);
    ref_site *cells = ref_alloc(args->num_points, sizeof *cells);
    for (int64_t point = 0; point < args->num_points; point++) {
        const double *zyx = coors.value + 3 * point;
        cells[point] = (ref_site){.at = {(int64_t)zyx[0], (int64_t)zyx[1], (int64_t)zyx[2]}, .row = (int32_t)point};
    }
    ref_free(&coors);
    ref_sort_sites(cells, args->num_points);
    return cells;
}

static void append_voxel(const lw_voxelize_args *args, const ref_site *points, int64_t count, ref_voxels *out)
{
    const int64_t voxel = out->num_voxels++, channels = args->channels;
    const int64_t kept = count < args->max_points ? count : args->max_points;
    out->counts.value[voxel] = (double)kept;
    for (int64_t i = 0; i < count; i++)
        out->rows.value[points[i].row] = (double)voxel;
    for (int axis = 0; axis < 3; axis++)
        out->coors.value[3 * voxel + axis] = (double)points->at[axis];
    for (int64_t c = 0; c < channels && kept; c++) {
        ref_sum sum = {0};
        for (int64_t i = 0; i < kept; i++) {
            const double value =
                ref_load(args->points, args->dtype, points[i].row * ref_or(args->points_stride, channels) + c);
            ref_add(&sum, value);
            if (args->voxels)
                out->voxels.value[(voxel * args->max_points + i) * channels + c] = value;
        }
        ref_set(&out->means, voxel * channels + c, sum.value / (double)kept, ref_sum_bound(&sum) / (double)kept);
    }
}

ref_voxels ref_voxelize(const lw_voxelize_args *args)
{
    const int64_t count = args->num_points, room = count < args->max_voxels ? count : args->max_voxels;
    const int64_t slots = args->voxels ? args->max_points : 0;
    ref_voxels out = {.voxels = ref_exact(room * slots, args->channels, args->dtype),
                      .means = ref_inexact(room, args->channels, args->dtype),
                      .coors = ref_exact(room, 3, LW_INT32),
                      .counts = ref_exact(room, 1, LW_INT32),
                      .rows = ref_exact(count, 1, LW_INT32)};
    for (int64_t point = 0; point < count; point++)
        out.rows.value[point] = -1;
    ref_site *cells = sorted_cells(args);
    struct {
        int64_t begin, count;
    } *opened_by = ref_alloc(count, sizeof *opened_by); /* for a voxel's first point, its run in `cells` */
    for (int64_t begin = 0, end; begin < count; begin = end) {
        end = ref_run_end(cells, count, begin);
        opened_by[cells[begin].row].begin = begin;
        opened_by[cells[begin].row].count = cells[begin].at[0] < 0 ? 0 : end - begin;
    }
    for (int64_t point = 0; point < count && out.num_voxels < room; point++)
        if (opened_by[point].count)
            append_voxel(args, cells + opened_by[point].begin, opened_by[point].count, &out);
    out.means.rows = out.coors.rows = out.counts.rows = out.num_voxels;
    out.voxels.rows = out.num_voxels * slots;
    free(opened_by);
    free(cells);
    return out;
}
