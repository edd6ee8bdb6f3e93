#include "internal.h"

static int64_t out_size(const lw_conv_map_args *args, int64_t axis)
{
    const int64_t size = args->spatial_shape[axis], stride = ref_or(args->stride[axis], 1);
    const int64_t overhang = ref_or(args->dilation[axis], 1) * (args->kernel_size[axis] - 1) - 2 * args->padding[axis];
    if (args->kind == LW_CONV_SUBMANIFOLD)
        return size;
    if (args->kind == LW_CONV_TRANSPOSED)
        return (size - 1) * stride + overhang + 1 + args->output_padding[axis];
    return (size - overhang - 1) / stride + 1; /* the dividend is not negative in a valid layer */
}

/* Moves `site` across a tap: a submanifold output to its input, any other input to its output. False: none. */
static bool cross_tap(const lw_conv_map_args *args, const lw_conv_map_info *info, int32_t tap, ref_site *site)
{
    site->tap = tap;
    for (int64_t axis = args->ndim - 1, rest = tap; axis >= 0; rest /= args->kernel_size[axis--]) {
        const int64_t kernel = args->kernel_size[axis], stride = ref_or(args->stride[axis], 1);
        const int64_t dilation = ref_or(args->dilation[axis], 1), offset = rest % kernel * dilation;
        int64_t *at = &site->at[1 + axis];
        if (args->kind == LW_CONV_SUBMANIFOLD)
            *at += offset - kernel / 2 * dilation;
        else if (args->kind == LW_CONV_TRANSPOSED)
            *at = *at * stride - args->padding[axis] + offset;
        else if ((*at + args->padding[axis] - offset) % stride == 0)
            *at = (*at + args->padding[axis] - offset) / stride;
        else
            return false;
        if (*at < 0 || *at >= info->out_shape[axis])
            return false;
    }
    return true;
}

static void append_output(ref_map *map, const ref_site *site)
{
    for (int64_t col = 0; col <= map->info.ndim; col++)
        map->out_indices.value[map->info.num_outputs * map->out_indices.cols + col] = (double)site->at[col];
    map->info.num_outputs++;
}

/* The pair belongs to the output appended last. */
static void append_pair(ref_map *map, int64_t tap, int64_t input)
{
    map->outidx_offset.value[map->info.num_pairs] = (double)input;
    map->valid_indices.value[map->info.num_pairs++] = (double)((map->info.num_outputs - 1) * map->info.taps + tap);
}

/* The first row at each place, sorted. */
static ref_site *distinct_sites(const ref_site *inputs, int64_t count, int64_t *distinct)
{
    ref_site *sites = ref_alloc(count, sizeof *sites);
    for (int64_t row = 0; row < count; row++)
        sites[row] = inputs[row];
    ref_sort_sites(sites, count);
    *distinct = 0;
    for (int64_t begin = 0; begin < count; begin = ref_run_end(sites, count, begin))
        sites[(*distinct)++] = sites[begin];
    return sites;
}

static void find_neighbours(const lw_conv_map_args *args, const ref_site *inputs, const ref_site *sites, ref_map *map)
{
    const size_t distinct = (size_t)(args->num_inputs - map->info.num_duplicates);
    for (int64_t row = 0; row < args->num_inputs; row++) {
        append_output(map, &inputs[row]);
        for (int32_t tap = 0; tap < map->info.taps; tap++) {
            ref_site place = inputs[row];
            const ref_site *found = NULL;
            if (tap == map->info.taps / 2)
                found = &inputs[row];
            else if (cross_tap(args, &map->info, tap, &place))
                found = bsearch(&place, sites, distinct, sizeof *sites, ref_compare_places);
            if (found)
                append_pair(map, tap, found->row);
        }
    }
}

static void spread_inputs(const lw_conv_map_args *args, const ref_site *inputs, ref_map *map)
{
    ref_site *pairs = ref_alloc(args->num_inputs * map->info.taps, sizeof *pairs);
    int64_t count = 0;
    for (int64_t row = 0; row < args->num_inputs; row++) {
        for (int32_t tap = 0; tap < map->info.taps; tap++) {
            pairs[count] = inputs[row];
            count += cross_tap(args, &map->info, tap, &pairs[count]);
        }
    }
    ref_sort_sites(pairs, count);
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || ref_compare_places(&pairs[i - 1], &pairs[i]) != 0)
            append_output(map, &pairs[i]);
        append_pair(map, pairs[i].tap, pairs[i].row);
    }
    free(pairs);
}

ref_map ref_conv_map(const lw_conv_map_args *args)
{
    const int64_t count = args->num_inputs;
    ref_map map = {.info = {.size = sizeof map.info, .num_inputs = count, .taps = 1, .ndim = args->ndim}};
    map.info.kind = args->kind;
    for (int64_t axis = 0; axis < args->ndim; axis++) {
        map.info.kernel_size[axis] = args->kernel_size[axis];
        map.info.out_shape[axis] = out_size(args, axis);
        map.info.taps *= args->kernel_size[axis];
    }
    int64_t distinct;
    ref_site *inputs = ref_load_sites(args->indices, args->index_type, count, 1 + args->ndim, args->indices_stride);
    ref_site *sites = distinct_sites(inputs, count, &distinct);
    map.info.num_duplicates = count - distinct;
    map.info.batch_size = ref_or(args->batch_size, distinct ? sites[distinct - 1].at[0] + 1 : 0);

    const int64_t room = count * map.info.taps;
    map.out_indices = ref_exact(room, 1 + args->ndim, LW_INT32);
    map.outidx_offset = ref_exact(room, 1, LW_INT32);
    map.valid_indices = ref_exact(room, 1, LW_INT32);
    if (args->kind == LW_CONV_SUBMANIFOLD)
        find_neighbours(args, inputs, sites, &map);
    else
        spread_inputs(args, inputs, &map);
    map.out_indices.rows = map.info.num_outputs;
    map.outidx_offset.rows = map.valid_indices.rows = map.info.num_pairs;
    free(sites);
    free(inputs);
    return map;
}

void ref_free_map(ref_map *map)
{
    ref_free(&map->out_indices);
    ref_free(&map->outidx_offset);
    ref_free(&map->valid_indices);
}

ref_pairs ref_list_pairs(const lw_conv_map_args *geometry, bool swapped)
{
    ref_map map = ref_conv_map(geometry);
    const ref_pairs pairs = {ref_alloc(map.info.num_pairs, sizeof(ref_pair)), map.info.num_pairs, map.info.taps};
    for (int64_t i = 0; i < pairs.count; i++) {
        const int64_t input = (int64_t)map.outidx_offset.value[i], flat = (int64_t)map.valid_indices.value[i];
        const int64_t output = flat / pairs.taps, tap = flat % pairs.taps;
        pairs.at[i] = swapped ? (ref_pair){output, input, tap} : (ref_pair){input, output, tap};
    }
    ref_free_map(&map);
    return pairs;
}
