#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "inputs/rig.h"
#include "plain/bilinear.h"
#include "plain/plain.h"
#include "support.h"

enum { LEVELS = 4, MAPS = RIG_CAMERAS * LEVELS, CHANNELS = 256, GROUPS = 8, TOP_HEIGHT = 64, TOP_WIDTH = 176 };

static void run(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_deformable_aggregation, context, (lw_deformable_aggregation_args *)args);
}

static void run_plain(const void *args)
{
    plain_deformable_aggregation(args);
}

static void lay_out_pyramid(lw_deformable_aggregation_args *args)
{
    int32_t(*shapes)[2] = allocate(MAPS, sizeof *shapes);
    int32_t *starts = allocate(MAPS, sizeof *starts);
    for (int map = 0; map < MAPS; map++) {
        shapes[map][0] = TOP_HEIGHT >> map % LEVELS;
        shapes[map][1] = TOP_WIDTH >> map % LEVELS;
        starts[map] = (int32_t)args->pixels;
        args->pixels += (int64_t)shapes[map][0] * shapes[map][1];
    }
    args->spatial_shape = shapes;
    args->scale_start_index = starts;
}

/* Lists the rows of features in the order in which the definition reads them, and counts the samples in view. */
static int64_t list_rows(const lw_deformable_aggregation_args *args, int64_t samples, job *result)
{
    int32_t *rows = allocate(samples * LEVELS * 4, sizeof *rows);
    int64_t visible = 0;
    for (int64_t sample = 0; sample < samples; sample++) {
        const float *location = (const float *)args->sampling_location + sample * 2;
        if (!in_view(location))
            continue;
        visible++;
        for (int level = 0; level < LEVELS; level++) {
            const corners pixels = find_corners(args, sample % RIG_CAMERAS * LEVELS + level, location);
            for (int i = 0; i < 4; i++)
                if (pixels.row[i] >= 0)
                    rows[result->num_rows++] = pixels.row[i];
        }
    }
    result->rows = rows;
    return visible;
}

job aggregation_job(const float *locations, int64_t anchors, lw_dtype dtype)
{
    rng generator = {11};
    const int64_t samples = anchors * POINTS_PER_ANCHOR * RIG_CAMERAS;
    const int64_t row_bytes = CHANNELS * float_bytes(dtype);
    lw_deformable_aggregation_args args = {
        .size = sizeof args,
        .batch_size = 1,
        .channels = CHANNELS,
        .anchors = anchors,
        .points = POINTS_PER_ANCHOR,
        .cameras = RIG_CAMERAS,
        .levels = LEVELS,
        .groups = GROUPS,
        .sampling_location = locations,
        .weights = random_values(&generator, samples * LEVELS * GROUPS, LW_FLOAT32),
        .out = allocate(anchors, row_bytes),
        .dtype = dtype,
    };
    lay_out_pyramid(&args);
    args.features = random_values(&generator, args.pixels * CHANNELS, dtype);

    job result = {
        .args = duplicate(&args, sizeof args),
        .run = run,
        .run_plain = run_plain,
        .input = args.features,
        .input_bytes = args.pixels * row_bytes,
        .output = args.out,
        .output_bytes = anchors * row_bytes,
        .row_bytes = row_bytes,
    };
    const int64_t visible = list_rows(&args, samples, &result);
    result.rate_bytes = result.num_rows * row_bytes;
    result.flops = 2 * result.num_rows * CHANNELS;
    result.sizes = format_text("%" PRId64 " anchors x %d, %.1f%% of samples in view", anchors, CHANNELS,
                               100.0 * (double)visible / (double)samples);
    return result;
}

static void run_backward(const lw_context *context, void *args)
{
    CALL_WITH_WORKSPACE(lw_deformable_aggregation_backward, context, (lw_deformable_aggregation_backward_args *)args);
}

job aggregation_backward_job(job forward)
{
    run(NULL, forward.args);
    const lw_deformable_aggregation_args *call = forward.args;
    const int64_t samples = call->anchors * call->points * call->cameras;
    const lw_deformable_aggregation_backward_args args = {
        .size = sizeof args,
        .batch_size = call->batch_size,
        .pixels = call->pixels,
        .channels = call->channels,
        .anchors = call->anchors,
        .points = call->points,
        .cameras = call->cameras,
        .levels = call->levels,
        .groups = call->groups,
        .features = call->features,
        .spatial_shape = call->spatial_shape,
        .scale_start_index = call->scale_start_index,
        .sampling_location = call->sampling_location,
        .weights = call->weights,
        .dtype = call->dtype,
        .grad_out = call->out, /* as good as any other values */
        .grad_features = allocate(forward.input_bytes, 1),
        .grad_location = allocate(samples * 2, sizeof(float)),
        .grad_weights = allocate(samples * LEVELS * GROUPS, sizeof(float)),
    };
    job result = with_call(forward, run_backward, duplicate(&args, sizeof args));
    result.output = args.grad_features;
    result.output_bytes = result.rate_bytes = forward.input_bytes;
    result.flops = 2 * forward.flops;
    return result;
}
