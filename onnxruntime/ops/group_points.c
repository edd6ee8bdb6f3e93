#include "call.h"

enum { PREFIX_SUM, ARGSORT, VOXEL_COORS };

static OrtStatus *compute(call *run)
{
    const tensor *coors = &run->inputs[0];
    const int64_t num_points = coors->shape[0], ndim = coors->shape[1];
    void *prefix_sum = NULL, *argsort = NULL, *voxel_coors = NULL;
    TRY(take_scratch(run, num_points, sizeof(int32_t), &prefix_sum));
    TRY(take_output(run, ARGSORT, SHAPE(num_points), &argsort));
    TRY(take_scratch(run, (int64_t)coors->count, sizeof(int32_t), &voxel_coors));

    int64_t num_voxels = 0;
    lw_group_points_args args = {
        .size = sizeof args,
        .num_points = num_points,
        .ndim = ndim,
        .coors = coors->data,
        .prefix_sum = prefix_sum,
        .argsort = argsort,
        .voxel_coors = voxel_coors,
        .num_voxels = &num_voxels,
        .index_type = coors->index_type,
    };
    TRY_WITH_WORKSPACE(lw_group_points, run, args);
    TRY(copy_output(run, PREFIX_SUM, SHAPE(num_voxels), prefix_sum, sizeof(int32_t)));
    return copy_output(run, VOXEL_COORS, SHAPE(num_voxels, ndim), voxel_coors, sizeof(int32_t));
}

const schema group_points_schema = {
    .name = "GroupPoints",
    .inputs = {{"coors", INDICES, .shape = "ND"}},
    .outputs =
        {
            [PREFIX_SUM] = {"prefix_sum", .kind = INDICES},
            [ARGSORT] = {"argsort", .kind = INDICES},
            [VOXEL_COORS] = {"voxel_coors", .kind = INDICES},
        },
    .compute = compute,
};
