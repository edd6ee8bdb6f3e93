#include "datasets.h"

#include <math.h>
#include <stdlib.h>

#include "inputs/files.h"
#include "inputs/random.h"
#include "inputs/rig.h"
#include "support.h"

/* NULL when the input is to be generated. */
static const char *data_path(const char *name)
{
    const char *folder = getenv("LANEWISE_DATA");
    return folder && *folder ? format_text("%s/%s", folder, name) : NULL;
}

const char *dataset_origin(void)
{
    const char *folder = data_path("");
    return folder ? format_text("real scans, cameras and PubMed from %s", folder)
                  : "generated scans, cameras and graphs (LANEWISE_DATA is unset)";
}

static scan load_dense_scan(void)
{
    const char *path = data_path("dense-scan.npy");
    if (!path)
        return generate_scan(&(lidar){96, 2064, 360, -14, 4, 3});
    const npy_matrix points = read_npy(path, "<f4");
    if (points.cols < 3)
        fail("%s: a point needs x, y and z", path);
    return (scan){points.data, points.rows, points.cols};
}

scan dense_scan(void)
{
    static scan cloud;
    if (!cloud.points)
        cloud = load_dense_scan();
    return cloud;
}

scan kitti_scan(void)
{
    const char *path = data_path("kitti-000008.bin");
    return path ? read_scan(path, 0) : generate_scan(&(lidar){40, 430, 80, -14, 2, 4});
}

scan nuscenes_scan(void)
{
    const char *path = data_path("nuscenes-lidar-top.pcd.bin");
    return path ? read_scan(path, 0) : generate_scan(&lidar_32_beams);
}

sites level_sites(int level)
{
    sites active = find_sites(dense_scan(), &surround_grid);
    for (int i = 0; i < level; i++)
        active = halve_sites(active);
    return active;
}

int64_t level_channels(int level)
{
    return (int64_t)16 << level;
}

sites second_output_sites(void)
{
    const voxel_grid grid = grid_of(&second_model);
    sites active = find_sites(kitti_scan(), &grid);
    require(encoder_input_shape(&second_model, active.shape));
    for (const encoder_layer *layer = second_model.layers; layer->window; layer++)
        if (layer->window->kind != LW_CONV_SUBMANIFOLD)
            active = output_sites(build_map(active, layer->window));
    return active;
}

lw_group_points_args pillar_points(void)
{
    const float pillar_metres = 0.32f;
    const scan cloud = dense_scan();
    int32_t *coors = allocate(cloud.num_points * 2, sizeof *coors);
    for (int axis = 0; axis < 2; axis++) {
        /* Counting from the lowest pillar keeps every point, since a negative coordinate would drop it. */
        float lowest = INFINITY;
        for (int64_t i = 0; i < cloud.num_points; i++)
            lowest = fminf(lowest, floorf(cloud.points[i * cloud.columns + axis] / pillar_metres));
        for (int64_t i = 0; i < cloud.num_points; i++) {
            const float cell = floorf(cloud.points[i * cloud.columns + axis] / pillar_metres) - lowest;
            coors[i * 2 + axis] = cell < 0x1p31f ? (int32_t)cell : -1;
        }
    }
    return group_points_args(coors, cloud.num_points, 2);
}

graph large_graph(void)
{
    return random_graph(1166243, 169343);
}

graph hub_graph(void)
{
    enum { HUB_EDGES = 100000 };
    graph edges = large_graph();
    int32_t *index = duplicate(edges.index, edges.num_edges * (int64_t)sizeof *index);
    for (int64_t i = 0; i < HUB_EDGES; i++)
        index[i * edges.num_edges / HUB_EDGES] = (int32_t)edges.num_nodes;
    edges.num_nodes++;
    edges.index = index;
    return edges;
}

graph pubmed_graph(void)
{
    enum { PUBMED_EDGES = 88648, PUBMED_NODES = 19717 };
    const char *path = data_path("pubmed-edges.npy");
    if (!path)
        return random_graph(PUBMED_EDGES, PUBMED_NODES);
    const npy_matrix edges = read_npy(path, "<i4");
    if (edges.rows != 2)
        fail("%s: the array must be a row of sources and a row of targets", path);
    const int32_t *targets = (const int32_t *)edges.data + edges.cols;
    for (int64_t edge = 0; edge < edges.cols; edge++)
        if (targets[edge] < 0 || targets[edge] >= PUBMED_NODES)
            fail("%s: an edge ends at node %d, but PubMed has %d nodes", path, targets[edge], PUBMED_NODES);
    return (graph){edges.cols, PUBMED_NODES, targets, NULL};
}

const float *sparse4d_locations(void)
{
    const float reach_metres = 55;
    rng generator = {4};
    float centres[SPARSE4D_ANCHORS * 3];
    for (float *centre = centres; centre < centres + COUNT_OF(centres); centre += 3) {
        const float radius = reach_metres * sqrtf(random_uniform(&generator, 0, 1));
        const float angle = random_uniform(&generator, 0, (float)(2 * M_PI));
        centre[0] = radius * cosf(angle);
        centre[1] = radius * sinf(angle);
        centre[2] = random_uniform(&generator, -2, 0);
    }
    const char *path = data_path("nuscenes-cameras.json");
    const rig cameras = path ? read_rig(path) : generate_rig();
    return sample_locations(&cameras, centres, SPARSE4D_ANCHORS);
}
