#include "rig.h"

#include <math.h>

#include "random.h"
#include "support.h"

rig generate_rig(void)
{
    static const double yaw_degrees[RIG_CAMERAS] = {0, -55, 55, 180, 110, -110};
    static const double focal_pixels[RIG_CAMERAS] = {1260, 1260, 1260, 800, 1260, 1260};
    const double centre_u = 800;
    const double centre_v = 480;
    rig result;
    for (int camera = 0; camera < RIG_CAMERAS; camera++) {
        const double c = cos(yaw_degrees[camera] * M_PI / 180);
        const double s = sin(yaw_degrees[camera] * M_PI / 180);
        /* Each camera is 0.3 m below the LiDAR and 0.5 m out from it. */
        const double right[4] = {s, -c, 0, 0};
        const double down[4] = {0, 0, -1, -0.3};
        const double ahead[4] = {c, s, 0, -0.5};
        for (int i = 0; i < 4; i++) {
            result.projection[camera][0][i] = focal_pixels[camera] * right[i] + centre_u * ahead[i];
            result.projection[camera][1][i] = focal_pixels[camera] * down[i] + centre_v * ahead[i];
            result.projection[camera][2][i] = ahead[i];
        }
    }
    return result;
}

/* Sparse4D scales an image by 0.44 and keeps the bottom 704x256. It clamps the depth, which throws a point that is
 * behind the camera far out of view. */
static void project(const double projection[3][4], const double point[4], float location[2])
{
    const double scale = 0.44;
    const double width = 704;
    const double height = 256;
    const double cropped_rows = 900 * scale - height;
    double image[3] = {0};
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 4; i++)
            image[row] += projection[row][i] * point[i];
    const double depth = fmax(image[2], 1e-5);
    location[0] = (float)(image[0] / depth * scale / width);
    location[1] = (float)((image[1] / depth * scale - cropped_rows) / height);
}

float *sample_locations(const rig *cameras, const float *centres, int64_t anchors)
{
    static const float half_car[3] = {2.25f, 0.95f, 0.85f};
    rng generator = {2};
    float *locations = allocate(anchors * POINTS_PER_ANCHOR * RIG_CAMERAS, 2 * sizeof *locations);
    for (int64_t i = 0; i < anchors * POINTS_PER_ANCHOR; i++) {
        const float *centre = centres + i / POINTS_PER_ANCHOR * 3;
        double point[4] = {0, 0, 0, 1};
        for (int axis = 0; axis < 3; axis++)
            point[axis] = centre[axis] + random_uniform(&generator, -half_car[axis], half_car[axis]);
        for (int camera = 0; camera < RIG_CAMERAS; camera++)
            project(cameras->projection[camera], point, locations + (i * RIG_CAMERAS + camera) * 2);
    }
    return locations;
}
