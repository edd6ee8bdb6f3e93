/* What the demo does not show of the encoder: residual blocks, empty frames, and that a warm frame allocates nothing.
 * The linker's --wrap sends this program's allocations, the encoder's among them, through the counter below. */
#include <stdlib.h>
#include <string.h>

#include "demo/stages.h"
#include "encoder/encoder.h"
#include "support.h"

static int allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
#define COUNT_CALLS(name, parameters, arguments) \
    void *__real_##name parameters;              \
    void *__wrap_##name parameters;              \
    void *__wrap_##name parameters               \
    {                                            \
        allocations++;                           \
        return __real_##name arguments;          \
    }
COUNT_CALLS(malloc, (size_t bytes), (bytes))
COUNT_CALLS(calloc, (size_t count, size_t bytes), (count, bytes))
COUNT_CALLS(realloc, (void *block, size_t bytes), (block, bytes))
COUNT_CALLS(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define EXPECT(condition) ((condition) ? (void)0 : fail("line %d: %s is false", __LINE__, #condition))

static void test_residual_blocks(scan cloud)
{
    stage row = cropped_encoder("CenterPoint", &centerpoint_model, cloud, (const float[]){4, 0, -1});
    row.work.run(NULL, row.work.args);
    EXPECT(row.work.flops > 0);
    EXPECT(ref_compare(&row.expected, row.work.output, 0).share <= 1);
    ref_free(&row.expected);
}

static void test_frames(scan cloud)
{
    encoder_parameters parameters[ENCODER_MAX_LAYERS];
    float *checkpoint = encoder_seed_parameters(&centerpoint_model, parameters);
    EXPECT(checkpoint);
    encoder *net = NULL;
    require(encoder_create(NULL, &centerpoint_model, parameters, &net));
    free(checkpoint);
    int64_t shape[3];
    encoder_output_shape(net, shape);
    EXPECT(shape[0] == 256 && shape[1] == 128 && shape[2] == 128);
    const int64_t bytes = shape[0] * shape[1] * shape[2] * (int64_t)sizeof(float);
    void *zeros = allocate(bytes, 1), *first = allocate(bytes, 1), *later = allocate(bytes, 1);

    encoder_report report;
    require(encoder_run(NULL, net, NULL, 0, first, &report));
    allocations = 0;
    require(encoder_run(NULL, net, cloud.points, cloud.num_points, first, &report));
    EXPECT(allocations > 0);
    EXPECT(memcmp(first, zeros, bytes) != 0);

    allocations = 0;
    require(encoder_run(NULL, net, cloud.points, cloud.num_points / 2, later, &report));
    require(encoder_run(NULL, net, NULL, 0, later, &report));
    EXPECT(report.flops == 0 && memcmp(later, zeros, bytes) == 0);
    require(encoder_run(NULL, net, cloud.points, cloud.num_points, later, &report));
    EXPECT(memcmp(later, first, bytes) == 0);
    EXPECT(allocations == 0);
    encoder_destroy(net);
}

int main(void)
{
    const scan cloud = generate_scan(&(lidar){16, 60, 20, -30, 0, 5});
    test_residual_blocks(cloud);
    test_frames(cloud);
    return 0;
}
