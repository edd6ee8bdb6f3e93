#include "call.h"

enum { VOXELS, COORS, COUNTS, ROWS };
enum { VOXEL_SIZE, POINT_RANGE, MAX_POINTS, MAX_VOXELS, MEAN };

/* Past this, the voxels are counted before there is room for them. */
static const double MAX_GUESSED_BYTES = 64 << 20;

static void copy_grid(const kernel *node, float voxel_size[3], float point_range[6])
{
    memcpy(voxel_size, node->attributes[VOXEL_SIZE].reals, sizeof(float[3]));
    memcpy(point_range, node->attributes[POINT_RANGE].reals, sizeof(float[6]));
}

static OrtStatus *compute_dynamic(call *run)
{
    const tensor *points = &run->inputs[0];
    void *coors = NULL;
    TRY(take_output(run, 0, SHAPE(points->shape[0], 3), &coors));
    lw_dynamic_voxelize_args args = {
        .size = sizeof args,
        .num_points = points->shape[0],
        .channels = points->shape[1],
        .points = points->data,
        .coors = coors,
        .dtype = points->dtype,
    };
    copy_grid(run->node, args.voxel_size, args.point_range);
    return checked(lw_dynamic_voxelize(run->context, &args));
}

static OrtStatus *compute_hard(call *run)
{
    const tensor *points = &run->inputs[0];
    const attribute_value *options = run->node->attributes;
    const bool mean = options[MEAN].integer;
    int64_t num_voxels = 0;
    lw_voxelize_args args = {
        .size = sizeof args,
        .num_points = points->shape[0],
        .channels = points->shape[1],
        .max_points = options[MAX_POINTS].integer,
        .max_voxels = options[MAX_VOXELS].integer,
        .points = points->data,
        .num_voxels = &num_voxels,
        .dtype = points->dtype,
    };
    copy_grid(run->node, args.voxel_size, args.point_range);

    int64_t room = args.num_points < args.max_voxels ? args.num_points : args.max_voxels;
    const int64_t bytes = points->element_bytes;
    void *coors = NULL, *counts = NULL;
    TRY(take_scratch(run, room, sizeof(int32_t[3]), &coors));
    TRY(take_scratch(run, room, sizeof(int32_t), &counts));
    args.coors = coors;
    args.counts = counts;
    if (!mean && (double)room * (double)args.max_points * (double)(args.channels * bytes) > MAX_GUESSED_BYTES) {
        TRY_WITH_WORKSPACE(lw_voxelize, run, args);
        room = args.max_voxels = num_voxels;
    }
    TRY(take_scratch(run, room * args.channels, mean ? bytes : args.max_points * bytes,
                     mean ? &args.means : &args.voxels));
    TRY(take_output(run, ROWS, SHAPE(args.num_points), (void **)&args.rows));
    TRY_WITH_WORKSPACE(lw_voxelize, run, args);

    if (mean)
        TRY(copy_output(run, VOXELS, SHAPE(num_voxels, args.channels), args.means, bytes));
    else
        TRY(copy_output(run, VOXELS, SHAPE(num_voxels, args.max_points, args.channels), args.voxels, bytes));
    TRY(copy_output(run, COORS, SHAPE(num_voxels, 3), coors, sizeof(int32_t)));
    return copy_output(run, COUNTS, SHAPE(num_voxels), counts, sizeof(int32_t));
}

const schema dynamic_voxelize_schema = {
    .name = "DynamicVoxelize",
    .inputs = {{"points", ANY_FLOAT, .shape = "NC"}},
    .outputs = {{"coors", .kind = INDICES}},
    .attributes =
        {
            [VOXEL_SIZE] = {"voxel_size", REALS, .length = 3},
            [POINT_RANGE] = {"point_range", REALS, .length = 6},
        },
    .compute = compute_dynamic,
};

const schema voxelize_schema = {
    .name = "Voxelize",
    .inputs = {{"points", ANY_FLOAT, .shape = "NC"}},
    .outputs =
        {
            [VOXELS] = {"voxels", .kind = VALUES},
            [COORS] = {"coors", .kind = INDICES},
            [COUNTS] = {"counts", .kind = INDICES},
            [ROWS] = {"rows", .kind = INDICES, .optional = true},
        },
    .attributes =
        {
            [VOXEL_SIZE] = {"voxel_size", REALS, .length = 3},
            [POINT_RANGE] = {"point_range", REALS, .length = 6},
            [MAX_POINTS] = {"max_points", .kind = INTEGER},
            [MAX_VOXELS] = {"max_voxels", .kind = INTEGER},
            [MEAN] = {"mean", FLAG, .optional = true},
        },
    .compute = compute_hard,
};
