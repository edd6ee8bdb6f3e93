/* The benchmark's inputs. They come from the folder that LANEWISE_DATA names, or are generated when it is unset. */
#ifndef BENCH_DATASETS_H
#define BENCH_DATASETS_H

#include "inputs/graph.h"
#include "inputs/voxels.h"

enum { SPARSE4D_ANCHORS = 900 };

/* Says which kind of input this run uses. */
const char *dataset_origin(void);

scan dense_scan(void);    /* dense-scan.npy */
scan kitti_scan(void);    /* kitti-000008.bin */
scan nuscenes_scan(void); /* nuscenes-lidar-top.pcd.bin */

/* The dense scan on surround_grid, halved `level` times. */
sites level_sites(int level);
int64_t level_channels(int level);

/* What SECOND's last layer leaves of the KITTI scan. */
sites second_output_sites(void);

/* The dense scan in pillars of 0.32 m with no range limit, not yet grouped. */
lw_group_points_args pillar_points(void);

graph large_graph(void);  /* uniform, with the size of ogbn-arxiv */
graph pubmed_graph(void); /* pubmed-edges.npy, by target node */

/* The large graph, with 100,000 of its edges moved to one node. */
graph hub_graph(void);

/* Anchors within 55 m, seen by nuscenes-cameras.json. */
const float *sparse4d_locations(void);

#endif
