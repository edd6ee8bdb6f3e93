/* A ring of cameras around the LiDAR, and where Sparse4D samples their images. */
#ifndef SUPPORT_INPUTS_RIG_H
#define SUPPORT_INPUTS_RIG_H

#include <stdint.h>

enum { RIG_CAMERAS = 6, POINTS_PER_ANCHOR = 13 };

typedef struct rig {
    /* From (x, y, z, 1) to (u * depth, v * depth, depth) in an image of 1600x900. */
    double projection[RIG_CAMERAS][3][4];
} rig;

/* Five narrow cameras and a wide one at the back, as on the car of nuScenes. */
rig generate_rig(void);

/* A JSON object whose "cameras" each have a 3x3 "cam2img" and a 4x4 "lidar2cam". Needs cJSON. */
rig read_rig(const char *path);

/* [anchors, POINTS_PER_ANCHOR, RIG_CAMERAS, 2]: points in a car-sized box around each of centres [anchors, 3]. */
float *sample_locations(const rig *cameras, const float *centres, int64_t anchors);

#endif
