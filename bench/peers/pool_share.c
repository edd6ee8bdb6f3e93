/* How much of a network's time the thread pool cannot share, and a U-Net to ask that of. */
#include "bridge.h"

#include <time.h>

#include "inputs/random.h"

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Runs the tasks in turn, so that the figure does not depend on the machine's cores. */
static void clocked_for(void *pool, lw_task_fn task, void *data, size_t count)
{
    const double start = seconds();
    for (size_t i = 0; i < count; i++)
        task(data, i);
    *(double *)pool += seconds() - start;
}

double share_outside_pool(const job *work, int32_t threads)
{
    double inside = 0;
    const lw_context_args args = {
        .size = sizeof args, .threads = threads, .parallel_for = clocked_for, .pool = &inside};
    lw_context *context = NULL;
    require(lw_context_create(&args, &context));
    const double start = seconds();
    work->run(context, work->args);
    const double total = seconds() - start;
    lw_context_destroy(context);
    return 1 - inside / total;
}

/* `steps` ends with a job that has no `run`. */
static void run_steps(const lw_context *context, void *steps)
{
    for (const job *step = steps; step->run; step++)
        step->run(context, step->args);
}

static job inverse_job(const kernel_map *map, int64_t in_channels, int64_t out_channels)
{
    rng generator = {15};
    lw_sparse_conv_args layer = {.in_channels = in_channels, .out_channels = out_channels, .inverse = 1};
    layer.features = random_values(&generator, map->info.num_outputs * in_channels, LW_FLOAT32);
    layer.weight = random_values(&generator, out_channels * map->info.taps * in_channels, LW_FLOAT32);
    return conv_layer_job(map, layer);
}

/* Adds a level's maps and layers around those of the levels below, and returns the end of the steps. */
// NOLINTNEXTLINE(misc-no-recursion): once for each level
static job *add_level(job *steps, sites active, const int64_t *channels)
{
    const kernel_map *map = build_map(active, &submanifold_window);
    *steps++ = map_job(map);
    *steps++ = conv_job(map, channels[0], channels[0], LW_FLOAT32);
    if (channels[1]) {
        const kernel_map *down = build_map(active, &strided_window);
        *steps++ = map_job(down);
        *steps++ = conv_job(down, channels[0], channels[1], LW_FLOAT32);
        steps = add_level(steps, output_sites(down), channels + 1);
        *steps++ = inverse_job(down, channels[1], channels[0]);
        *steps++ = conv_job(map, 2 * channels[0], channels[0], LW_FLOAT32);
    }
    return steps;
}

const job *unet_job(void)
{
    enum { STEPS_PER_LEVEL = 6 };
    static const int64_t channels[] = {16, 32, 64, 64, 0};
    const voxel_grid grid = grid_of(&second_model);
    job *steps = allocate(COUNT_OF(channels) * STEPS_PER_LEVEL, sizeof *steps);
    add_level(steps, find_sites(kitti_scan(), &grid), channels);
    return duplicate(&(job){.args = steps, .run = run_steps}, sizeof(job));
}
