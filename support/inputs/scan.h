/* LiDAR scans, read or generated. */
#ifndef SUPPORT_INPUTS_SCAN_H
#define SUPPORT_INPUTS_SCAN_H

#include <stdint.h>

typedef struct scan {
    const float *points; /* [num_points, columns], starting with x, y, z in metres */
    int64_t num_points;
    int64_t columns;
} scan;

/* A headerless float32 file. With `columns` 0, a .pcd.bin has 5 (nuScenes) and any other file 4 (KITTI). */
scan read_scan(const char *path, int64_t columns);

typedef struct lidar {
    int beams;
    int steps;             /* firings of each beam */
    double sweep_degrees;  /* centred on the x axis */
    double lowest_degrees; /* the first beam's elevation */
    double highest_degrees;
    int columns; /* the first 3 to 5 of x, y, z, intensity and beam */
} lidar;

extern const lidar lidar_32_beams; /* a full turn, like the sensor of nuScenes */

/* What a spinning sensor sees of a square with walls around it and boxes on it. */
scan generate_scan(const lidar *sensor);

#endif
