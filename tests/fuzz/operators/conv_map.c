/* Building a map, and the two ways to read one. */
#include "geometry.h"

static int64_t map_room;

static void build(void)
{
    build_geometry();
    int64_t shape[LW_MAX_DIMS];
    const lw_status status = lw_conv_map_size(&geometry, &map_room);
    if (lw_conv_out_shape(&geometry, shape) != status)
        finding("lw_conv_map_size() and lw_conv_out_shape() differ in status");
    geometry.map_bytes = map_room = status == LW_OK ? map_room : 1024;
    geometry.map = opaque_output(map_room);
}

static void rules(void)
{
    require(geometry_is_valid());
}

/* Compares the first `bytes` of `got`, and frees want->out_indices. */
static void compare_info(const lw_conv_map_info *got, size_t bytes, ref_map *want)
{
    lw_conv_map_info whole = want->info;
    memcpy(&whole, got, bytes);
    if (whole.out_indices)
        compare_values("out_indices", whole.out_indices, 0, want->out_indices);
    else
        ref_free(&want->out_indices);
    want->info.size = whole.size;
    want->info.map_bytes = whole.map_bytes;
    want->info.out_indices = whole.out_indices;
    if (memcmp(&whole, &want->info, sizeof whole) != 0)
        finding("the map's info differs: it has %lld outputs and %lld pairs, and the reference %lld and %lld",
                (long long)whole.num_outputs, (long long)whole.num_pairs, (long long)want->info.num_outputs,
                (long long)want->info.num_pairs);
}

static void judge(void)
{
    ref_map want = ref_conv_map(&geometry);
    int64_t shape[LW_MAX_DIMS] = {0};
    succeed(lw_conv_out_shape(&geometry, shape));
    if (memcmp(shape, want.info.out_shape, sizeof shape) != 0)
        finding("lw_conv_out_shape() gives another shape");

    lw_conv_map_info info = {.size = sizeof info};
    lw_conv_map_export_args lists = {
        .size = sizeof lists, .map = after_call(geometry.map), .index_type = LW_INDEX_INT64};
    succeed(lw_conv_map_get_info(lists.map, map_room, &info));
    compare_info(&info, sizeof info, &want);

    lists.map_bytes = info.map_bytes;
    succeed(lw_conv_map_export_workspace_size(NULL, &lists, &lists.workspace_bytes));
    lists.workspace = allocate(lists.workspace_bytes);
    lists.outidx_offset = allocate(info.num_pairs * 8);
    lists.valid_indices = allocate(info.num_pairs * 8);
    want.outidx_offset.dtype = want.valid_indices.dtype = REF_INT64;
    succeed(lw_conv_map_export(NULL, &lists));
    compare_values("outidx_offset", lists.outidx_offset, 0, want.outidx_offset);
    compare_values("valid_indices", lists.valid_indices, 0, want.valid_indices);
    free(lists.valid_indices);
    free(lists.outidx_offset);
    free(lists.workspace);
    allow(geometry.map, map_room);
}

const fuzz_operator fuzz_conv_map = {
    CALL_WITH_WORKSPACE(conv_map, geometry),
    .fields = geometry_fields,
    .relate = relate_geometry,
    .build = build,
    .rules = rules,
    .judge = judge,
};

/* `info` is kept out of the struct, where it would be disturbed: its type says that it is aligned. */
static struct info_args {
    uint64_t size;
    const void *map;
    int64_t map_bytes, info_bytes;
} query;
static lw_conv_map_info *info;

static lw_status get_info(const lw_context *unused, const void *args)
{
    (void)unused;
    const struct info_args *given = args;
    return lw_conv_map_get_info(given->map, given->map_bytes, info);
}

static void relate_info(void)
{
    draw_layer();
    query.info_bytes = draw(0, 1) ? 8 * draw(0, 32) : (int64_t)sizeof *info;
}

static void build_info(void)
{
    const bool valid = query.info_bytes > 8 && query.info_bytes % 8 == 0 && query.info_bytes <= 4096;
    require(valid);
    query.map = layer.map;
    query.map_bytes = layer.info.map_bytes;
    info = output(REF_INT64, 1, (valid ? query.info_bytes : (int64_t)sizeof *info) / 8, 0, 0);
    if (arrays_are_real())
        *(uint64_t *)info = (uint64_t)query.info_bytes;
}

static void judge_info(void)
{
    const size_t bytes = (size_t)query.info_bytes;
    const char *got = after_call(info);
    ref_map want = ref_conv_map(&geometry);
    compare_info((const void *)got, bytes < sizeof *info ? bytes : sizeof *info, &want);
    ref_free(&want.outidx_offset);
    ref_free(&want.valid_indices);
    for (size_t i = sizeof *info; i < bytes; i++)
        if (got[i])
            finding("byte %zu of a longer info is not 0", i);
    allow((const uint64_t *)info + 1, query.info_bytes - 8);
}

const fuzz_operator fuzz_map_info = {
    .name = "conv_map_get_info",
    .call = get_info,
    .args = &query,
    .args_bytes = sizeof query,
    .loose_args = true,
    .fields = FIELDS(FREE(query.info_bytes)),
    .relate = relate_info,
    .build = build_info,
    .judge = judge_info,
};

static lw_conv_map_export_args exported;

static void build_export(void)
{
    require(exported.index_type == LW_INDEX_INT64 || layer.info.num_outputs * layer.info.taps <= INT32_MAX);
    exported.map = layer.map;
    exported.map_bytes = layer.info.map_bytes;
    exported.outidx_offset = output(ref_index_dtype(exported.index_type), layer.info.num_pairs, 1, 0, 0);
    exported.valid_indices = output(ref_index_dtype(exported.index_type), layer.info.num_pairs, 1, 0, 0);
}

static void judge_export(void)
{
    ref_map want = ref_conv_map(&geometry);
    want.outidx_offset.dtype = want.valid_indices.dtype = ref_index_dtype(exported.index_type);
    compare("outidx_offset", exported.outidx_offset, 0, want.outidx_offset);
    compare("valid_indices", exported.valid_indices, 0, want.valid_indices);
    ref_free(&want.out_indices);
}

const fuzz_operator fuzz_map_export = {
    CALL_WITH_WORKSPACE(conv_map_export, exported),
    .fields = FIELDS(INDEX_TYPE(exported.index_type), RESERVED(exported.reserved)),
    .relate = draw_layer,
    .build = build_export,
    .judge = judge_export,
};
