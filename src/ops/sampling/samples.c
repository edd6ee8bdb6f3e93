#include "ops/sampling/samples.h"

static lw_status check_side_dtype(const lw_call *call, const char *name, lw_dtype value, lw_dtype dtype)
{
    if (value != LW_FLOAT32 && value != dtype)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is %d, but must be LW_FLOAT32 or dtype, %d", name, value, dtype);
    return LW_OK;
}

lw_status lw_plan_sampler(lw_call *call, lw_sampler *sampler)
{
    lw_deformable_aggregation_args *args = &sampler->args;
    LW_TRY(LW_CHECK_COUNT(call, args, batch_size, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, pixels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, anchors, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, cameras, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, levels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, groups, LW_MAX_CHANNELS));
    sampler->views = args->points * args->cameras;
    const int64_t corners = lw_mul(lw_mul(4 * args->anchors, sampler->views), args->levels);
    LW_TRY(lw_check_range(call, "4 * anchors * points * cameras * levels", corners, 0, LW_MAX_ROWS));
    sampler->corners = corners;
    if (args->groups ? args->channels % args->groups : args->channels)
        return lw_fail(call, LW_ERROR_ARGUMENT, "groups is %" PRId64 ", which does not divide channels, %" PRId64,
                       args->groups, args->channels);
    LW_TRY(lw_check_float_dtype(call, args->dtype));
    LW_TRY(check_side_dtype(call, "location_dtype", args->location_dtype, args->dtype));
    LW_TRY(check_side_dtype(call, "weights_dtype", args->weights_dtype, args->dtype));
    LW_TRY(lw_check_index_type(call, args->index_type));
    lw_default_stride(&args->features_stride, args->channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);

    /* In a surround rig about a quarter of the samples are in view. */
    const int64_t row_bytes = lw_round_up(args->channels * lw_dtype_bytes(args->dtype), LW_CACHE_LINE);
    sampler->kernels = LW_PICK(lw_sampling_table, call, args->dtype);
    sampler->slots =
        lw_slots(call, args->batch_size * args->anchors, lw_mul(args->batch_size * (corners / 4), row_bytes));
    sampler->zeros = lw_take(call, row_bytes, 1);
    sampler->runs = lw_take_scratch(call, sampler->slots, sizeof(lw_sample_run));
    sampler->weights =
        lw_take_scratch(call, sampler->slots, args->weights_dtype == LW_FLOAT32 ? 0 : LW_SAMPLE_RUN * args->groups * 4);
    return LW_OK;
}

void lw_sampler_arrays(const lw_sampler *sampler, lw_array *arrays)
{
    const lw_deformable_aggregation_args *args = &sampler->args;
    const int64_t maps = args->cameras * args->levels, views = lw_mul(args->batch_size * args->anchors, sampler->views);
    const int32_t index_bytes = lw_index_bytes(args->index_type);
    const lw_array inputs[LW_SAMPLER_ARRAYS] = {
        {"features", args->features, args->batch_size * args->pixels, args->channels, args->features_stride,
         lw_dtype_bytes(args->dtype), LW_IN},
        {"spatial_shape", args->spatial_shape, maps, 2, 0, index_bytes, LW_IN},
        {"scale_start_index", args->scale_start_index, maps, 1, 0, index_bytes, LW_IN},
        {"sampling_location", args->sampling_location, views, 2, 0, lw_dtype_bytes(args->location_dtype), LW_IN},
        {"weights", args->weights, views, args->levels * args->groups, 0, lw_dtype_bytes(args->weights_dtype), LW_IN},
    };
    memcpy(arrays, inputs, sizeof inputs);
}

typedef struct feature_map {
    int64_t height, width, start;
} feature_map;

static feature_map map_at(const lw_deformable_aggregation_args *args, int64_t map)
{
    const lw_indices shapes = {args->spatial_shape, args->index_type},
                     starts = {args->scale_start_index, args->index_type};
    return (feature_map){lw_index(shapes, 2 * map), lw_index(shapes, 2 * map + 1), lw_index(starts, map)};
}

lw_status lw_start_sampler(const lw_call *call, const lw_sampler *sampler)
{
    const lw_deformable_aggregation_args *args = &sampler->args;
    for (int64_t m = 0; m < args->cameras * args->levels; m++) {
        const feature_map map = map_at(args, m);
        const int64_t camera = m / args->levels, level = m % args->levels;
        if (map.height < 0 || map.width < 0)
            return lw_fail(call, LW_ERROR_INDEX,
                           "spatial_shape[%" PRId64 "][%" PRId64 "] is (%" PRId64 ", %" PRId64
                           "), but may not be negative",
                           camera, level, map.height, map.width);
        if (map.start < 0 || lw_add(map.start, lw_mul(map.height, map.width)) > args->pixels)
            return lw_fail(call, LW_ERROR_INDEX,
                           "scale_start_index[%" PRId64 "][%" PRId64 "] is %" PRId64
                           " and its spatial_shape is (%" PRId64 ", %" PRId64 "), but features has %" PRId64 " pixels",
                           camera, level, map.start, map.height, map.width, args->pixels);
    }
    if (args->channels)
        memset(sampler->zeros, 0, (size_t)(args->channels * lw_dtype_bytes(args->dtype)));
    return LW_OK;
}

/* The pixel at or before a location in (0, 1), and how far past it the location lies. */
static int64_t split_position(float location, int64_t size, float *fraction)
{
    const float position = location * (float)size - 0.5F;
    const int64_t pixel = position < 0 ? -1 : (int64_t)position;
    *fraction = position - (float)pixel;
    return pixel;
}

static void place_sample(const lw_sampler *sampler, const void *features, feature_map map, const float xy[2],
                         lw_sample *sample, lw_sample_origin *origin)
{
    const int64_t left = split_position(xy[0], map.width, &origin->right);
    const int64_t top = split_position(xy[1], map.height, &origin->down);
    origin->width = (float)map.width;
    origin->height = (float)map.height;
    for (int k = 0; k < 4; k++) {
        const int64_t row = top + k / 2, col = left + k % 2, pixel = map.start + row * map.width + col;
        const bool inside = (uint64_t)row < (uint64_t)map.height && (uint64_t)col < (uint64_t)map.width;
        origin->pixels[k] = inside ? (int32_t)pixel : -1;
        sample->corners[k] =
            inside ? lw_at(features, pixel * sampler->args.features_stride, sampler->args.dtype) : sampler->zeros;
        sample->shares[k] = (k / 2 ? origin->down : 1 - origin->down) * (k % 2 ? origin->right : 1 - origin->right);
    }
}

/* `count` values of an array as fp32: in place, or converted into `room`. */
static const float *as_floats(const lw_sampler *sampler, const void *array, lw_dtype dtype, int64_t first,
                              int64_t count, float *room)
{
    if (dtype == LW_FLOAT32)
        return (const float *)array + first;
    sampler->kernels->to_float(room, lw_at(array, first, dtype), count);
    return room;
}

static void hand_over(lw_sample_run *run, lw_sample_run_fn *take, void *state)
{
    if (!run->count)
        return;
    run->samples[run->count] = run->samples[run->count - 1];
    take(state, run);
    run->count = 0;
}

void lw_walk_samples(const lw_sampler *sampler, int64_t anchor, int32_t slot, lw_sample_run_fn *take, void *state)
{
    const lw_deformable_aggregation_args *args = &sampler->args;
    if (!args->pixels || !args->levels || !args->channels)
        return;
    const void *features =
        lw_at(args->features, anchor / args->anchors * args->pixels * args->features_stride, args->dtype);
    lw_sample_run *run = lw_scratch_of(sampler->runs, slot);
    float *weights = lw_scratch_of(sampler->weights, slot);
    run->count = 0;

    int64_t camera = 0;
    for (int64_t view = anchor * sampler->views; view < (anchor + 1) * sampler->views; view++) {
        float room[2];
        const float *xy = as_floats(sampler, args->sampling_location, args->location_dtype, 2 * view, 2, room);
        const bool in_view = (xy[0] > 0) & (xy[0] < 1) & (xy[1] > 0) & (xy[1] < 1);
        for (int64_t level = 0; in_view && level < args->levels; level++) {
            const feature_map map = map_at(args, camera * args->levels + level);
            if (!map.height || !map.width)
                continue;
            lw_sample *sample = &run->samples[run->count];
            lw_sample_origin *origin = &run->origins[run->count];
            place_sample(sampler, features, map, xy, sample, origin);
            origin->index = view * args->levels + level;
            sample->weights = as_floats(sampler, args->weights, args->weights_dtype, origin->index * args->groups,
                                        args->groups, weights + run->count * args->groups);
            lw_prefetch(sample->weights, 0);
            if (++run->count == LW_SAMPLE_RUN)
                hand_over(run, take, state);
        }
        camera = camera + 1 < args->cameras ? camera + 1 : 0;
    }
    hand_over(run, take, state);
}
