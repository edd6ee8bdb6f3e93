#include "groups.h"
#include "harness/layers.h"

static lw_conv_map_export_args args;

static void build(void)
{
    add_map(&args.map);
    args.max_pairs = layer.info.num_pairs + 1;
    OUTPUT(args.outidx_offset, ref_index_dtype(args.index_type), layer.info.num_pairs, 1);
    OUTPUT(args.valid_indices, ref_index_dtype(args.index_type), layer.info.num_pairs, 1);
    require(args.index_type == LW_INDEX_INT64 || layer.info.num_outputs * layer.info.taps <= INT32_MAX);
}

static void reference(const void *call)
{
    const lw_conv_map_export_args *lists = call;
    ref_map want = ref_conv_map(&geometry);
    want.outidx_offset.dtype = want.valid_indices.dtype = ref_index_dtype(lists->index_type);
    expect(&args.outidx_offset, want.outidx_offset);
    expect(&args.valid_indices, want.valid_indices);
    ref_free(&want.out_indices);
}

/* The layer's rows, kind, ndim and side, index_type */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(0, EVERY, ANY, 0, EVERY), SHAPE(UP_TO(707), EVERY, EVERY, 0, EVERY)),
    .small = SHAPES(SHAPE(20, LW_CONV_SUBMANIFOLD, 3, 4)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(conv_map_export, args),
    .fields = FIELDS(LAYER_KNOBS, INDEX_TYPE(args.index_type), RESERVED(args.reserved)),
    .relate = draw_layer,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void places_past_int32(void)
{
    draw_call(&op, (variant){.index_type = LW_INDEX_INT64}, SHAPE(3, LW_CONV_TRANSPOSED, 1, 3));
    geometry.kernel_size[0] = geometry.stride[0] = LW_MAX_TAPS;
    give(&geometry.indices, VALUES(0, 0, 0, 1, 0, 2));
    build_call();
    refuse_value(MEMBER(args, index_type), LW_INDEX_INT32, LW_ERROR_LIMIT);
    check();
}

static void bad_map(void)
{
    make(&op, PLAIN, SHAPE(20, LW_CONV_SUBMANIFOLD, 3, 4));
    refuse_pointer(MEMBER(args, map), new_bytes(args.map_bytes));
    int64_t bytes;
    const lw_conv_map_export_args none = {.size = sizeof none};
    assert_int_equal(lw_conv_map_export_workspace_size(NULL, &none, &bytes), LW_ERROR_ARGUMENT);
    assert_error_names("max_pairs");
}

const test_case conv_map_export_tests[] = {DERIVED("", op), TEST(places_past_int32), TEST(bad_map), {0}};
