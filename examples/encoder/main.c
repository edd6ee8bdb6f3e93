/* The SECOND encoder on a KITTI scan (float32 rows of x, y, z, intensity), with seeded weights, on one thread.
 *     cc -O2 *.c $(pkg-config --cflags --libs lanewise) -lm -o second && ./second SCAN.bin */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "encoder.h"
#include "points.h"

enum { FRAMES = 5 };

static _Noreturn void fail(const char *subject, const char *cause)
{
    fprintf(stderr, "%s: %s\n", subject, cause);
    exit(2);
}

static void check(lw_status status)
{
    if (status != LW_OK)
        fail("encoder", status == LW_ERROR_MEMORY ? "out of memory" : lw_last_error());
}

static double now_ms(void)
{
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fail("usage", "second SCAN.bin");
    int64_t num_points = 0;
    float *points = NULL;
    const char *error = read_points(argv[1], &points, &num_points);
    if (error)
        fail(argv[1], error);

    encoder_parameters parameters[ENCODER_MAX_LAYERS];
    float *checkpoint = encoder_seed_parameters(&second_model, 1, parameters);
    encoder *net = NULL;
    check(checkpoint ? encoder_create(NULL, &second_model, parameters, &net) : LW_ERROR_MEMORY);
    free(checkpoint);

    int64_t shape[3];
    encoder_output_shape(net, shape);
    const int64_t count = shape[0] * shape[1] * shape[2];
    float *dense = malloc(count * sizeof *dense);
    check(dense ? LW_OK : LW_ERROR_MEMORY);

    encoder_report report;
    double best_ms = INFINITY;
    for (int frame = 0; frame < FRAMES; frame++) {
        const double start = now_ms();
        check(encoder_run(NULL, net, points, num_points, dense, &report));
        best_ms = fmin(best_ms, now_ms() - start);
    }
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmaxf(largest, dense[i]);

    printf("voxels per stage:");
    for (int stage = 0; stage < report.num_stages; stage++)
        printf(" %" PRId64, report.voxels[stage]);
    printf("\ndense map: [%" PRId64 ",%" PRId64 ",%" PRId64 "], largest value %.3g\n", shape[0], shape[1], shape[2],
           largest);
    printf("%.2f GFLOP in %.1f ms a frame (%s, best of %d), with %.1f MB of working memory\n",
           (double)report.flops / 1e9, best_ms, lw_isa_name(lw_context_isa(NULL)), FRAMES,
           (double)report.working_bytes / 1e6);

    encoder_destroy(net);
    free(dense);
    free(points);
    return 0;
}
