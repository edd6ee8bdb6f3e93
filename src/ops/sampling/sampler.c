#include "ops/sampling/sampler.h"

#include <stdio.h>

static lw_status check_side_dtype(const lw_call *call, const char *name, lw_dtype value, lw_dtype dtype)
{
    if (value != LW_FLOAT32 && value != dtype)
        return lw_fail(call, LW_ERROR_ARGUMENT, "%s is %d, but must be LW_FLOAT32 or dtype, %d", name, value, dtype);
    return LW_OK;
}

lw_status lw_plan_sampler(lw_call *call, lw_sampler *sampler)
{
    LW_TRY(lw_check_float_dtype(call, sampler->dtype));
    LW_TRY(check_side_dtype(call, "location_dtype", sampler->location_dtype, sampler->dtype));
    LW_TRY(check_side_dtype(call, "weights_dtype", sampler->weights_dtype, sampler->dtype));
    LW_TRY(lw_check_index_type(call, sampler->shapes.type));
    sampler->kernels = LW_PICK(lw_sampling_table, call, sampler->dtype);
    sampler->zeros = lw_take(call, sampler->channels, sizeof(float));
    sampler->runs = lw_take_scratch(call, sampler->slots, sizeof(lw_samples));
    return LW_OK;
}

lw_status lw_start_sampler(const lw_call *call, const lw_sampler *sampler, const char *shapes_name,
                           const char *starts_name, int64_t levels)
{
    for (int64_t m = 0; m < sampler->num_maps; m++) {
        const int64_t height = lw_index(sampler->shapes, 2 * m), width = lw_index(sampler->shapes, 2 * m + 1);
        const int64_t start = lw_index(sampler->starts, m);
        if (height >= 0 && width >= 0 && start >= 0 && lw_add(start, lw_mul(height, width)) <= sampler->pixels)
            continue;
        char place[48];
        if (levels)
            (void)snprintf(place, sizeof place, "[%" PRId64 "][%" PRId64 "]", m / levels, m % levels);
        else
            (void)snprintf(place, sizeof place, "[%" PRId64 "]", m);
        if (height < 0 || width < 0)
            return lw_fail(call, LW_ERROR_INDEX, "%s%s is (%" PRId64 ", %" PRId64 "), but may not be negative",
                           shapes_name, place, height, width);
        return lw_fail(call, LW_ERROR_INDEX,
                       "%s%s is %" PRId64 " and its %s is (%" PRId64 ", %" PRId64 "), but there are %" PRId64 " pixels",
                       starts_name, place, start, shapes_name, height, width, sampler->pixels);
    }
    if (sampler->channels)
        memset(sampler->zeros, 0, (size_t)sampler->channels * sizeof(float));
    return LW_OK;
}

void lw_hand_over(const lw_sampler *sampler, lw_samples *run, lw_samples_fn *take, void *state)
{
    if (!run->count)
        return;
    sampler->kernels->place(run, (uintptr_t)sampler->pixel_stride * (uintptr_t)lw_dtype_bytes(sampler->dtype),
                            sampler->zeros);
    take(state, run);
    run->count = 0;
}
