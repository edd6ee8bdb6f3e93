#include "groups.h"
#include "harness/layers.h"

#include <unistd.h>

static lw_status call(const lw_context *context, const void *args)
{
    return lw_conv_map(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_conv_map_workspace_size(context, args, bytes);
}

static ref_map want; /* of the map under test */

static lw_status call_export(const lw_context *context, const void *args)
{
    return lw_conv_map_export(context, args);
}

static lw_status export_workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_conv_map_export_workspace_size(context, args, bytes);
}

static lw_conv_map_info info_of(const lw_conv_map_args *args)
{
    lw_conv_map_info info = {.size = sizeof info};
    assert_int_equal(lw_conv_map_get_info(args->map, args->map_bytes, &info), LW_OK);
    assert_in_range(info.map_bytes, 1, args->map_bytes);
    return info;
}

/* Exports from a copy of the leading bytes, which must be the whole map. */
static void verify_pairs(const void *map, int64_t map_bytes)
{
    const size_t list_bytes = (size_t)want.info.num_pairs * sizeof(int32_t) + 1;
    void *copy = memcpy(test_malloc((size_t)map_bytes), map, (size_t)map_bytes);
    lw_conv_map_export_args args = {.size = sizeof args,
                                    .map = copy,
                                    .map_bytes = map_bytes,
                                    .outidx_offset = test_malloc(list_bytes),
                                    .valid_indices = test_malloc(list_bytes)};
    assert_int_equal(export_workspace_size(NULL, &args, &args.workspace_bytes), LW_OK);
    args.workspace = test_malloc((size_t)args.workspace_bytes);
    assert_int_equal(call_export(NULL, &args), LW_OK);
    assert_matches("valid_indices", &want.valid_indices, args.valid_indices, 0);
    assert_matches("outidx_offset", &want.outidx_offset, args.outidx_offset, 0);
    test_free(args.workspace);
    test_free(args.valid_indices);
    test_free(args.outidx_offset);
    test_free(copy);
}

static void verify_map(const void *opaque)
{
    const lw_conv_map_args *args = opaque;
    const lw_conv_map_info info = info_of(args);
    assert_int_equal(info.num_inputs, want.info.num_inputs);
    assert_int_equal(info.num_outputs, want.info.num_outputs);
    assert_int_equal(info.num_pairs, want.info.num_pairs);
    assert_int_equal(info.num_duplicates, want.info.num_duplicates);
    assert_int_equal(info.taps, want.info.taps);
    assert_int_equal(info.ndim, want.info.ndim);
    assert_int_equal(info.batch_size, want.info.batch_size);
    assert_int_equal(info.kind, want.info.kind);
    assert_memory_equal(info.kernel_size, want.info.kernel_size, sizeof info.kernel_size);
    assert_memory_equal(info.out_shape, want.info.out_shape, sizeof info.out_shape);
    assert_matches("out_indices", &want.out_indices, info.out_indices, 0);
    verify_pairs(args->map, info.map_bytes);

    int64_t shape[LW_MAX_DIMS];
    assert_int_equal(lw_conv_out_shape(args, shape), LW_OK);
    assert_memory_equal(shape, want.info.out_shape, (size_t)args->ndim * sizeof *shape);
}

static void expect_reference(const void *opaque)
{
    const lw_conv_map_args *args = opaque;
    ref_free_map(&want);
    want = ref_conv_map(args);
    expect_opaque(args->map, args->map_bytes, verify_map);
}

static const test_operator op = {"conv_map", call, expect_reference, workspace_size,
                                 offsetof(lw_conv_map_args, workspace)};

static void set_batch_size(lw_conv_map_args *args, int64_t batch_size)
{
    args->batch_size = batch_size;
    assert_int_equal(lw_conv_map_size(args, &args->map_bytes), LW_OK);
    args->map = new_output(REF_INT64, (args->map_bytes + 7) / 8, 1, 0);
}

static lw_conv_map_args make(variant v, lw_conv_map_args geometry, int64_t rows)
{
    lw_conv_map_args args = with_random_rows(v, geometry, rows);
    set_batch_size(&args, args.batch_size);
    return args;
}

static void random_geometries(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
            for (int64_t rows = 0; rows <= MAX_WIDTH; rows += rows < 20 ? 1 : 3) {
                const lw_conv_map_args geometry = random_geometry(kind, ndim);
                lw_conv_map_args args = make(any_variant(), geometry, rows);
                check(&op, &args);
            }
        }
    }
}

/* Rows that already ascend, as a strided layer leaves them, with and without gaps. */
static void sorted_rows(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t gap = 0; gap <= 3; gap += 3) {
            lw_conv_map_args args = make(PLAIN, cube(kind, 3, 9), 1200);
            set_batch_size(&args, 0);
            for (int64_t row = 0, site = 0; row < args.num_inputs; row++, site += 1 + random_int(0, gap)) {
                const int64_t at[] = {site / 729, site / 81 % 9, site / 9 % 9, site % 9};
                for (int col = 0; col < 4; col++)
                    set_index(args.indices, args.index_type, 4 * row + col, at[col]);
            }
            check(&op, &args);
        }
    }
}

static void vast_grids(void)
{
    static const int64_t sides[] = {1 << 30, 1 << 29, 1 << 19, 1 << 14};
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
            lw_conv_map_args args = make(any_variant(), cube(kind, ndim, sides[ndim - 1]), 200);
            check(&op, &args);
        }
    }
    lw_conv_map_args args = make(any_variant(), cube(LW_CONV_SUBMANIFOLD, 1, INT32_MAX), 20);
    check(&op, &args);
}

static void one_site_repeated(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        lw_conv_map_args args = make(any_variant(), cube(kind, 2, 1), 5003);
        check(&op, &args);
    }
}

/* One site repeated, and two lines under a wide dilation. A search that walks over the keys between two taps for each
 * row takes 10^11 steps or more on either. */
static void many_keys_between_taps(void)
{
    enum { ROWS = 1 << 20, HANG_SECONDS = 120 };
    for (int64_t step = 0; step <= 1; step++) {
        lw_conv_map_args args = cube(LW_CONV_SUBMANIFOLD, 2, ROWS);
        int32_t(*rows)[3] = calloc(ROWS, sizeof *rows);
        if (!rows)
            abort();
        for (int64_t row = 0; row < ROWS; row++) {
            rows[row][1] = (int32_t)(row / (ROWS / 2) * step);
            rows[row][2] = (int32_t)(row % (ROWS / 2) * step);
        }
        args.num_inputs = ROWS;
        args.indices = rows;
        args.dilation[1] = step ? ROWS / 4 : 1;
        assert_int_equal(lw_conv_map_size(&args, &args.map_bytes), LW_OK);
        assert_int_equal(workspace_size(NULL, &args, &args.workspace_bytes), LW_OK);
        args.map = malloc((size_t)args.map_bytes);
        args.workspace = malloc((size_t)args.workspace_bytes);
        alarm(HANG_SECONDS);
        const lw_status status = call(NULL, &args);
        alarm(0);
        assert_int_equal(status, LW_OK);
        assert_int_equal(info_of(&args).num_pairs, step ? 4 * ROWS : ROWS);
        free(args.workspace);
        free(args.map);
        free(rows);
    }
}

static void check_known_pairs(int64_t side, value_list indices, value_list inputs, value_list flat)
{
    lw_conv_map_args args = make(PLAIN, cube(LW_CONV_SUBMANIFOLD, 3, side), indices.count / 4);
    set_batch_size(&args, 0);
    args.indices = array_of(LW_INT32, indices);
    check(&op, &args);
    assert_int_equal(want.info.num_pairs, inputs.count);
    assert_memory_equal(want.outidx_offset.value, inputs.at, (size_t)inputs.count * sizeof(double));
    assert_memory_equal(want.valid_indices.value, flat.at, (size_t)flat.count * sizeof(double));
}

static void known_neighbours(void)
{
    check_known_pairs(2048, VALUES(0, 0, 0, 0, 0, 1024, 0, 1), VALUES(0, 1), VALUES(13, 40));
    check_known_pairs(4, VALUES(0, 0, 0, 3, 0, 0, 1, 0, 0, 3, 3, 3, 1, 0, 0, 0), VALUES(0, 1, 2, 3),
                      VALUES(13, 40, 67, 94));
    check_known_pairs(4, VALUES(0, 0, 0, 0, 0, 0, 0, 1), VALUES(0, 1, 0, 1), VALUES(13, 14, 39, 40));
    check_known_pairs(4, VALUES(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1), VALUES(0, 2, 1, 2, 0, 2),
                      VALUES(13, 14, 40, 41, 66, 67));
}

static void offsets_past_int32(void)
{
    lw_conv_map_args args = make((variant){.layout = WIDE}, cube(LW_CONV_SUBMANIFOLD, 3, 2), 2);
    check(&op, &args);
}

static void threads(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        lw_conv_map_args args = make(any_variant(), cube(kind, 3, 30), kind == LW_CONV_TRANSPOSED ? 8009 : 20011);
        check_threaded(&op, &args);
    }
}

static void bad_coordinates(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        const lw_index_type type = kind == LW_CONV_REGULAR ? LW_INDEX_INT32 : LW_INDEX_INT64;
        lw_conv_map_args args = make((variant){.index_type = type}, cube(kind, 3, 8), 20);
        set_batch_size(&args, 3);
        refuse_index(MEMBER(args, indices), type, 0, -1, "indices[0");
        refuse_index(MEMBER(args, indices), type, 68, 3, "indices[17");
        refuse_index(MEMBER(args, indices), type, 69, -1, "indices[17");
        refuse_index(MEMBER(args, indices), type, 79, 8, "indices[19");
        set_batch_size(&args, 0);
        for (int col = 0; col < 4 && type == LW_INDEX_INT64; col++)
            refuse_index(MEMBER(args, indices), type, 20 + col, (INT64_C(1) << 32) + 1, "indices[5");
        check_conventions(&op, &args);
    }
}

static void bad_geometries(void)
{
    const lw_conv_map_args good = make(PLAIN, cube(LW_CONV_REGULAR, 3, 2), 4);
    lw_conv_map_args args = good;
    refuse_value(MEMBER(args, spatial_shape[1]), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, kernel_size[2]), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, output_padding[0]), 1, LW_ERROR_ARGUMENT);
    refuse_count(MEMBER(args, spatial_shape[0]), INT32_MAX);
    refuse_count(MEMBER(args, kernel_size[0]), INT32_MAX);
    refuse_count(MEMBER(args, stride[1]), INT32_MAX);
    refuse_count(MEMBER(args, padding[2]), INT32_MAX);
    refuse_count(MEMBER(args, dilation[0]), INT32_MAX);

    /* C's division would round this size up to 1. */
    args = good;
    args.spatial_shape[1] = args.spatial_shape[2] = 188;
    args.kernel_size[1] = args.kernel_size[2] = args.stride[1] = args.stride[2] = 1;
    memset(args.padding, 0, sizeof args.padding);
    refuse(&op, &args, LW_ERROR_ARGUMENT, "axis 0");

    args = good;
    args.kind = LW_CONV_TRANSPOSED;
    args.padding[2] = 3;
    refuse(&op, &args, LW_ERROR_ARGUMENT, "axis 2");

    args = good;
    args.kind = LW_CONV_SUBMANIFOLD;
    refuse_value(MEMBER(args, kernel_size[1]), 2, LW_ERROR_ARGUMENT);
    args.kernel_size[0] = args.kernel_size[1] = args.kernel_size[2] = 33;
    refuse(&op, &args, LW_ERROR_LIMIT, "kernel_size");

    args = good;
    args.spatial_shape[0] = args.spatial_shape[1] = args.spatial_shape[2] = 1 << 21;
    refuse(&op, &args, LW_ERROR_LIMIT, "");
}

static void refusals(void)
{
    lw_conv_map_args args = make(PLAIN, cube(LW_CONV_SUBMANIFOLD, 3, 8), 20);
    refuse_count(MEMBER(args, num_inputs), LW_MAX_ROWS / 27);
    refuse_count(MEMBER(args, batch_size), LW_MAX_ROWS);
    refuse_count(MEMBER(args, ndim), LW_MAX_DIMS);
    refuse_value(MEMBER(args, ndim), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, map_bytes), args.map_bytes - 1, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, kind), LW_CONV_TRANSPOSED + 1);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_array(MEMBER(args, indices));
    refuse_array(MEMBER(args, map));
    refuse_pointer(MEMBER(args, map), (char *)args.map + 4);
    refuse_pointer(MEMBER(args, indices), args.map);
    refuse_stride(MEMBER(args, indices_stride));
    assert_int_equal(lw_conv_map_size(&args, NULL), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_out_shape(&args, NULL), LW_ERROR_ARGUMENT);
    check_conventions(&op, &args);
}

static void info_checks_the_header(void)
{
    lw_conv_map_args args = make(PLAIN, cube(LW_CONV_REGULAR, 3, 8), 20);
    lw_conv_map_info info = {.size = sizeof info};
    assert_int_equal(lw_conv_map_get_info(args.map, args.map_bytes, &info), LW_ERROR_ARGUMENT);
    run(&op, &args);
    assert_int_equal(lw_conv_map_get_info(args.map, info_of(&args).map_bytes - 1, &info), LW_ERROR_ARGUMENT);
    assert_error_names("map_bytes");
    assert_int_equal(lw_conv_map_get_info(new_output(REF_INT64, 1, 1, 0), 8, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_map_get_info(NULL, args.map_bytes, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_map_get_info(args.map, args.map_bytes, NULL), LW_ERROR_ARGUMENT);
    info.size = 0;
    assert_int_equal(lw_conv_map_get_info(args.map, args.map_bytes, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(info.num_inputs, 0);

    info = (lw_conv_map_info){.size = offsetof(lw_conv_map_info, num_outputs), .num_outputs = -7};
    assert_int_equal(lw_conv_map_get_info(args.map, args.map_bytes, &info), LW_OK);
    assert_int_equal(info.num_inputs, 20);
    assert_int_equal(info.num_outputs, -7);
}

static void expect_lists(const void *opaque)
{
    const lw_conv_map_export_args *args = opaque;
    ref_map map = ref_conv_map(&layer.geometry);
    map.outidx_offset.dtype = map.valid_indices.dtype = ref_index_dtype(args->index_type);
    expect("outidx_offset", args->outidx_offset, 0, map.outidx_offset);
    expect("valid_indices", args->valid_indices, 0, map.valid_indices);
    ref_free(&map.out_indices);
}

static const test_operator export_op = {"conv_map_export", call_export, expect_lists, export_workspace_size,
                                        offsetof(lw_conv_map_export_args, workspace)};

static lw_conv_map_export_args make_export(lw_conv_map_args geometry, lw_index_type type)
{
    build_layer(geometry);
    const lw_conv_map_info info = layer.info;
    lw_conv_map_export_args args = {
        .size = sizeof args, .map = layer.map, .map_bytes = info.map_bytes, .index_type = type};
    args.outidx_offset = new_output(ref_index_dtype(type), info.num_pairs, 1, 0);
    args.valid_indices = new_output(ref_index_dtype(type), info.num_pairs, 1, 0);
    return args;
}

static void exports(void)
{
    for (int64_t i = 0; i < 48; i++) {
        const lw_conv_map_args geometry = random_geometry((lw_conv_kind)(i % 3), random_int(1, 3));
        lw_conv_map_export_args args =
            make_export(with_random_rows(any_variant(), geometry, i / 6 * 101), (lw_index_type)(i % 2));
        check(&export_op, &args);
    }
}

static void export_refusals(void)
{
    lw_conv_map_export_args args =
        make_export(with_random_rows(PLAIN, cube(LW_CONV_SUBMANIFOLD, 3, 4), 20), LW_INDEX_INT32);
    refuse_array(MEMBER_OF(export_op, args, map));
    refuse_array(MEMBER_OF(export_op, args, outidx_offset));
    refuse_array(MEMBER_OF(export_op, args, valid_indices));
    refuse_pointer(MEMBER_OF(export_op, args, valid_indices), args.outidx_offset);
    refuse_pointer(MEMBER_OF(export_op, args, outidx_offset), args.map);
    refuse_pointer(MEMBER_OF(export_op, args, map), new_output(REF_INT64, args.map_bytes, 1, 0));
    refuse_value(MEMBER_OF(export_op, args, map_bytes), args.map_bytes - 1, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER_OF(export_op, args, index_type), LW_INDEX_INT64 + 1);
    refuse_enum(MEMBER_OF(export_op, args, reserved), 1);
    check_conventions(&export_op, &args);
}

static void export_past_int32(void)
{
    lw_conv_map_args geometry = cube(LW_CONV_TRANSPOSED, 1, 3);
    geometry.kernel_size[0] = geometry.stride[0] = LW_MAX_TAPS;
    lw_conv_map_export_args args = make_export(with_rows(geometry, VALUES(0, 0, 0, 1, 0, 2)), LW_INDEX_INT64);
    refuse_value(MEMBER_OF(export_op, args, index_type), LW_INDEX_INT32, LW_ERROR_LIMIT);
    check(&export_op, &args);
}

const test_case conv_map_tests[] = {
    TEST(random_geometries),
    TEST(sorted_rows),
    TEST(vast_grids),
    TEST(one_site_repeated),
    TEST(many_keys_between_taps),
    TEST(known_neighbours),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(bad_coordinates),
    TEST(bad_geometries),
    TEST(refusals),
    TEST(info_checks_the_header),
    TEST(exports),
    TEST(export_refusals),
    TEST(export_past_int32),
    {0},
};
