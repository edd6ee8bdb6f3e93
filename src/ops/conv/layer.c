#include "ops/conv/layer.h"

#include "ops/conv/axes.h"
#include "ops/conv/int8.h"

static lw_status match_kernel_size(const lw_call *call, const int64_t *given, const int64_t *built)
{
    for (int axis = 0; axis < LW_MAX_DIMS; axis++)
        if (given[axis] != built[axis])
            return lw_fail(call, LW_ERROR_ARGUMENT,
                           "the weight's kernel_size[%d] is %" PRId64 ", but the map's is %" PRId64, axis, given[axis],
                           built[axis]);
    return LW_OK;
}

static lw_status assume_worst_map(const lw_call *call, lw_layer *layer)
{
    int64_t taps;
    LW_TRY(LW_CHECK_COUNT(call, layer, num_inputs, LW_MAX_ROWS));
    LW_TRY(LW_CHECK_COUNT(call, layer, num_outputs, LW_MAX_ROWS));
    LW_TRY(lw_check_weight_kernel(call, layer->kernel_size, &taps));
    const int64_t inputs = layer->inverse ? layer->num_outputs : layer->num_inputs;
    layer->map.info = (lw_conv_map_info){.num_inputs = inputs,
                                         .num_outputs = layer->inverse ? layer->num_inputs : layer->num_outputs,
                                         .num_pairs = lw_min(inputs * taps, LW_MAX_ROWS),
                                         .num_duplicates = inputs,
                                         .taps = taps,
                                         .kind = LW_CONV_REGULAR};
    return LW_OK;
}

lw_status lw_check_layer(const lw_call *call, lw_layer *layer, const void *map, int64_t map_bytes)
{
    LW_TRY(LW_CHECK_COUNT(call, layer, in_channels, LW_MAX_CHANNELS));
    LW_TRY(LW_CHECK_COUNT(call, layer, out_channels, LW_MAX_CHANNELS));
    LW_TRY(lw_check_conv_dtype(call, layer->dtype));
    LW_TRY(lw_check_flag(call, "inverse", layer->inverse));
    if (!map && call->is_query)
        return assume_worst_map(call, layer);
    LW_TRY(lw_map_open(call, map, map_bytes, &layer->map));
    LW_TRY(lw_map_check_rows(call, &layer->map, layer->num_inputs, layer->num_outputs, layer->inverse));
    return match_kernel_size(call, layer->kernel_size, layer->map.info.kernel_size);
}
