/* A KITTI scan: float32 rows of x, y, z and intensity, with no header. */
#ifndef ENCODER_POINTS_H
#define ENCODER_POINTS_H

#include <stdint.h>

/* Returns NULL, or why the file can't be read. The caller frees `*points` either way. */
const char *read_points(const char *path, float **points, int64_t *num_points);

#endif
