/* Casts rays into a small scene. Points on surfaces have the neighbours of a real scan; uniform random points would
 * have almost none. */
#include "scan.h"

#include <math.h>
#include <string.h>

#include "random.h"
#include "support.h"

const lidar lidar_32_beams = {32, 1084, 360, -30, 10, 5};

enum { NUM_CARS = 60 };
static const double ground_z = -1.8;
static const double range_noise = 0.02;

typedef struct box {
    double low[3], high[3];
} box;

/* The distances at which a ray from the origin enters and leaves a box. It misses if they are out of order. */
typedef struct crossing {
    double enter, leave;
} crossing;

static crossing cross(const box *solid, const double direction[3])
{
    crossing result = {0, INFINITY};
    for (int axis = 0; axis < 3; axis++) {
        const double a = solid->low[axis] / direction[axis];
        const double b = solid->high[axis] / direction[axis];
        result.enter = fmax(result.enter, fmin(a, b));
        result.leave = fmin(result.leave, fmax(a, b));
    }
    return result;
}

static double nearest_hit(const box cars[NUM_CARS], const double direction[3])
{
    /* The ground and the walls are the inside of one box. */
    const box square = {{-48, -30, ground_z}, {65, 36, 100}};
    double distance = cross(&square, direction).leave;
    for (int i = 0; i < NUM_CARS; i++) {
        const crossing car = cross(&cars[i], direction);
        if (car.enter < car.leave)
            distance = fmin(distance, car.enter);
    }
    return distance;
}

static box park_car(rng *generator)
{
    const double x = random_uniform(generator, -45, 60);
    const double side = random_below(generator, 2) ? 1 : -1;
    const double y = side * random_uniform(generator, 4, 28);
    const double height = random_uniform(generator, 1.4f, 3);
    return (box){{x - 2.2, y - 0.9, ground_z}, {x + 2.2, y + 0.9, ground_z + height}};
}

scan generate_scan(const lidar *sensor)
{
    const double radians = M_PI / 180;
    const double beam_degrees = (sensor->highest_degrees - sensor->lowest_degrees) / (sensor->beams - 1);
    rng generator = {1};
    box cars[NUM_CARS];
    for (int i = 0; i < NUM_CARS; i++)
        cars[i] = park_car(&generator);

    const int64_t num_points = (int64_t)sensor->steps * sensor->beams;
    float *points = allocate(num_points * sensor->columns, sizeof *points);
    for (int64_t i = 0; i < num_points; i++) {
        const int step = (int)(i / sensor->beams);
        const int beam = (int)(i % sensor->beams);
        const double azimuth = ((step + 0.5) / sensor->steps - 0.5) * sensor->sweep_degrees * radians;
        const double elevation = (sensor->lowest_degrees + beam * beam_degrees) * radians;
        const double direction[3] = {cos(elevation) * cos(azimuth), cos(elevation) * sin(azimuth), sin(elevation)};
        const double range = nearest_hit(cars, direction) + range_noise * random_uniform(&generator, -1, 1);
        const float row[] = {(float)(range * direction[0]), (float)(range * direction[1]),
                             (float)(range * direction[2]), random_uniform(&generator, 0, 1), (float)beam};
        memcpy(points + i * sensor->columns, row, sensor->columns * sizeof *row);
    }
    return (scan){points, num_points, sensor->columns};
}
