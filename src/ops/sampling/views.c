#include "ops/sampling/views.h"

lw_status lw_plan_views(lw_call *call, lw_views *views)
{
    lw_deformable_aggregation_args *args = &views->args;
    LW_TRY(LW_CHECK_COUNT(call, args, batch_size, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, pixels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, args, anchors, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, points, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, cameras, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, levels, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, args, groups, LW_MAX_CHANNELS));
    views->count = args->points * args->cameras;
    const int64_t corners = lw_mul(lw_mul(4 * args->anchors, views->count), args->levels);
    LW_TRY(lw_check_range(call, "4 * anchors * points * cameras * levels", corners, 0, LW_MAX_ROWS));
    views->corners = corners;
    if (args->groups ? args->channels % args->groups : args->channels)
        return lw_fail(call, LW_ERROR_ARGUMENT, "groups is %" PRId64 ", which does not divide channels, %" PRId64,
                       args->groups, args->channels);
    lw_default_stride(&args->features_stride, args->channels);
    lw_set_workspace(call, args->workspace, args->workspace_bytes);

    /* In a surround rig about a quarter of the samples are in view. */
    const int64_t row_bytes = lw_round_up(args->channels * lw_dtype_bytes(args->dtype), LW_CACHE_LINE);
    const int32_t slots =
        lw_slots(call, args->batch_size * args->anchors, lw_mul(args->batch_size * (corners / 4), row_bytes));
    views->sampler = (lw_sampler){args->pixels,
                                  args->channels,
                                  args->cameras * args->levels,
                                  {args->spatial_shape, args->index_type},
                                  {args->scale_start_index, args->index_type},
                                  args->features_stride,
                                  args->dtype,
                                  args->location_dtype,
                                  args->weights_dtype,
                                  .slots = slots};
    LW_TRY(lw_plan_sampler(call, &views->sampler));
    views->grouping = (lw_grouping){args->groups, args->channels / lw_max(args->groups, 1)};
    views->weights =
        lw_take_scratch(call, slots, args->weights_dtype == LW_FLOAT32 ? 0 : LW_SAMPLE_RUN * args->groups * 4);
    return LW_OK;
}

void lw_views_arrays(const lw_views *views, lw_array *arrays)
{
    const lw_deformable_aggregation_args *args = &views->args;
    const int64_t maps = args->cameras * args->levels, count = lw_mul(args->batch_size * args->anchors, views->count);
    const int32_t index_bytes = lw_index_bytes(args->index_type);
    const lw_array inputs[LW_VIEWS_ARRAYS] = {
        {"features", args->features, args->batch_size * args->pixels, args->channels, args->features_stride,
         lw_dtype_bytes(args->dtype), LW_IN},
        {"spatial_shape", args->spatial_shape, maps, 2, 0, index_bytes, LW_IN},
        {"scale_start_index", args->scale_start_index, maps, 1, 0, index_bytes, LW_IN},
        {"sampling_location", args->sampling_location, count, 2, 0, lw_dtype_bytes(args->location_dtype), LW_IN},
        {"weights", args->weights, count, args->levels * args->groups, 0, lw_dtype_bytes(args->weights_dtype), LW_IN},
    };
    memcpy(arrays, inputs, sizeof inputs);
}

lw_status lw_start_views(const lw_call *call, const lw_views *views)
{
    return lw_start_sampler(call, &views->sampler, "spatial_shape", "scale_start_index", views->args.levels);
}

void lw_walk_views(const lw_views *views, int64_t anchor, int32_t slot, lw_samples_fn *take, void *state)
{
    const lw_deformable_aggregation_args *args = &views->args;
    const lw_sampler *sampler = &views->sampler;
    if (!args->pixels || !args->levels || !args->channels)
        return;
    const void *features =
        lw_at(args->features, anchor / args->anchors * args->pixels * args->features_stride, args->dtype);
    lw_samples *run = lw_scratch_of(sampler->runs, slot);
    float *room = lw_scratch_of(views->weights, slot);
    run->count = 0;

    int64_t camera = 0;
    for (int64_t view = anchor * views->count; view < (anchor + 1) * views->count; view++) {
        float location[2];
        const float *xy = lw_load_floats(sampler, args->sampling_location, args->location_dtype, 2 * view, 2, location);
        const bool in_view = (xy[0] > 0) & (xy[0] < 1) & (xy[1] > 0) & (xy[1] < 1);
        for (int64_t level = 0; in_view && level < args->levels; level++) {
            const lw_map map = lw_map_at(sampler, camera * args->levels + level);
            if (!map.width)
                continue;
            const int64_t index = view * args->levels + level;
            const float *weights = lw_load_floats(sampler, args->weights, args->weights_dtype, index * args->groups,
                                                  args->groups, room + run->count * args->groups);
            lw_prefetch(weights, 0);
            lw_add_sample(run, index, xy, map, features, weights);
            if (run->count == LW_SAMPLE_RUN)
                lw_hand_over(sampler, run, take, state);
        }
        camera = camera + 1 < args->cameras ? camera + 1 : 0;
    }
    lw_hand_over(sampler, run, take, state);
}
