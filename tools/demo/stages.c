#include "stages.h"

#include <string.h>

#include "inputs/random.h"
#include "inputs/rig.h"
#include "support.h"

enum { POINT_CHANNELS = 64, HEADS = 8, ANCHORS = 300, CONV_CHANNELS = 16 };

static const float *voxel_centre(const scene *input, int64_t voxel)
{
    return input->voxels.means + voxel * input->cloud.columns;
}

static stage embed_heights(const scene *input)
{
    float *heights = allocate(input->voxels.count, sizeof *heights);
    for (int64_t voxel = 0; voxel < input->voxels.count; voxel++)
        heights[voxel] = voxel_centre(input, voxel)[2];
    const job work = ger_job(heights, input->voxels.count, POINT_CHANNELS, false, LW_FLOAT32);
    return (stage){"ger", "each voxel's height added to its features", work, .expected = ref_ger(work.args)};
}

/* Each head prefers the neighbours that lie in a direction of its own. */
static stage attend(const scene *input, const char *name, const char *purpose, bool by_ptr)
{
    const neighbours *pairs = &input->pairs;
    const float *directions = random_values(&(rng){30}, (int64_t)HEADS * 3, LW_FLOAT32);
    const float per_metre = 20;
    float *scores = allocate(pairs->num_pairs * HEADS, sizeof *scores);
    int32_t *voxel_of = allocate(pairs->num_pairs, sizeof *voxel_of);
    for (int64_t pair = 0; pair < pairs->num_pairs; pair++) {
        voxel_of[pair] = (int32_t)(pairs->valid_indices[pair] / pairs->taps);
        const float *from = voxel_centre(input, voxel_of[pair]);
        const float *to = voxel_centre(input, pairs->outidx_offset[pair]);
        for (int head = 0; head < HEADS; head++)
            for (int axis = 0; axis < 3; axis++)
                scores[pair * HEADS + head] += per_metre * directions[head * 3 + axis] * (to[axis] - from[axis]);
    }
    /* The pairs are sorted by their voxel, and so unsorted by their neighbour. */
    const graph edges = {pairs->num_pairs, pairs->num_voxels, by_ptr ? voxel_of : pairs->outidx_offset, NULL};
    const job work = softmax_job(by_ptr ? sort_graph(edges) : edges, scores, HEADS, LW_FLOAT32);
    return (stage){name, purpose, work, .expected = ref_graph_softmax(work.args)};
}

static stage attend_by_ptr(const scene *input)
{
    return attend(input, "graph_softmax by ptr", "attention over each voxel's neighbours", true);
}

static stage attend_by_index(const scene *input)
{
    return attend(input, "graph_softmax by index", "the same edges, grouped by the neighbour", false);
}

/* As in PointPillars: a linear layer on each point, then the maximum over each pillar. */
static stage pool_pillars(const scene *input)
{
    const scan *cloud = &input->cloud;
    voxel_grid pillars = surround_grid;
    pillars.voxel_size[0] = pillars.voxel_size[1] = 0.32f;
    pillars.voxel_size[2] = pillars.point_range[5] - pillars.point_range[2];
    const job cells = dynamic_voxelize_job(*cloud, &pillars);
    cells.run(NULL, cells.args);

    const float *layer = random_values(&(rng){31}, (int64_t)POINT_CHANNELS * 3, LW_FLOAT32);
    float *feats = allocate(cloud->num_points * POINT_CHANNELS, sizeof *feats);
    for (int64_t point = 0; point < cloud->num_points; point++)
        for (int c = 0; c < POINT_CHANNELS; c++)
            for (int axis = 0; axis < 3; axis++)
                feats[point * POINT_CHANNELS + c] += layer[c * 3 + axis] * cloud->points[point * cloud->columns + axis];

    const lw_group_points_args points = group_points_args(cells.output, cloud->num_points, 3);
    stage result = {"dynamic_scatter", "points into pillars: max and its mask",
                    .work = scatter_job(points, feats, POINT_CHANNELS, LW_REDUCE_MAX, true, LW_FLOAT32)};
    const lw_dynamic_scatter_args *args = result.work.args;
    result.mask = args->compare_mask;
    result.expected = ref_dynamic_scatter(args, &result.expected_mask);
    return result;
}

static stage sample_cameras(const scene *input)
{
    float centres[ANCHORS * 3];
    for (int64_t anchor = 0; anchor < ANCHORS; anchor++)
        memcpy(centres + anchor * 3, voxel_centre(input, anchor * input->voxels.count / ANCHORS), 3 * sizeof(float));
    const rig cameras = generate_rig();
    const job work = aggregation_job(sample_locations(&cameras, centres, ANCHORS), ANCHORS, LW_FLOAT32);
    return (stage){"deformable_aggregation", "six generated cameras, sampled around the points", work,
                   .expected = ref_deformable_aggregation(work.args)};
}

static stage spread_gradient(const scene *input)
{
    const job work = im2col_job(input->pairs, CONV_CHANNELS, LW_FLOAT32);
    return (stage){"subm_conv_grad_im2col", "the gradient of a 3x3x3 convolution", work,
                   .expected = ref_subm_conv_grad_im2col(work.args)};
}

static stage convolve(const scene *input)
{
    const job work = conv_job(input->map, CONV_CHANNELS, CONV_CHANNELS, LW_FLOAT32);
    return (stage){"sparse_conv", "a 3x3x3 submanifold layer over a ready map", work,
                   .expected = ref_sparse_conv(&input->map->args, work.args)};
}

/* Around the voxel nearest to the sensor, where a scan is dense. */
static stage encode(const scene *input)
{
    const float *nearest = voxel_centre(input, 0);
    for (int64_t voxel = 1; voxel < input->voxels.count; voxel++) {
        const float *at = voxel_centre(input, voxel);
        if (at[0] * at[0] + at[1] * at[1] < nearest[0] * nearest[0] + nearest[1] * nearest[1])
            nearest = at;
    }
    return cropped_encoder("SECOND encoder", &second_model, input->cloud, nearest);
}

const stage_maker stage_makers[] = {
    embed_heights,   attend_by_ptr, attend_by_index, pool_pillars, sample_cameras,
    spread_gradient, convolve,      encode,          NULL,
};
