#include "groups.h"
#include "harness/layers.h"

#include <unistd.h>

static ref_map want;

static void build(void)
{
    int64_t sides[LW_MAX_DIMS], bytes = 1024; /* if the query is refused */
    build_geometry();
    if (lw_conv_map_size(&geometry, &bytes) != lw_conv_out_shape(&geometry, sides))
        finding("lw_conv_map_size() and lw_conv_out_shape() differ in status");
    OPAQUE_OUTPUT(geometry.map, bytes);
}

static void rules(void)
{
    require(geometry_is_valid());
}

static lw_conv_map_info read_info(void)
{
    lw_conv_map_info info = {.size = sizeof info};
    succeed(lw_conv_map_get_info(geometry.map, geometry.map_bytes, &info));
    assert_in_range(info.map_bytes, 1, geometry.map_bytes);
    return info;
}

/* The pairs come from a copy of the leading bytes, which must be the whole map. */
static void verify_map(void)
{
    const lw_conv_map_info info = read_info();
    assert_info(&info, sizeof info, &want);

    const lw_index_type type = info.num_outputs * info.taps > INT32_MAX || vary(2) ? LW_INDEX_INT64 : LW_INDEX_INT32;
    const void *copy = memcpy(new_bytes(info.map_bytes), geometry.map, (size_t)info.map_bytes);
    const lw_conv_map_export_args lists = export_pairs(copy, &info, type);
    want.outidx_offset.dtype = want.valid_indices.dtype = ref_index_dtype(type);
    assert_matches("outidx_offset", &want.outidx_offset, lists.outidx_offset, 0);
    assert_matches("valid_indices", &want.valid_indices, lists.valid_indices, 0);

    int64_t sides[LW_MAX_DIMS] = {0};
    succeed(lw_conv_out_shape(&geometry, sides));
    assert_memory_equal(sides, want.info.out_shape, sizeof sides);
}

static void reference(const void *call)
{
    ref_free_map(&want);
    want = ref_conv_map(call);
    expect_opaque(&geometry.map, verify_map);
}

/* num_inputs, kind, ndim, side. A side of 1 is one site, repeated. */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(EVERY, EVERY, ANY), SHAPE(UP_TO(20), EVERY, EVERY), SHAPE(5003, EVERY, 2, 1),
                      SHAPE(200, EVERY, 1, 1 << 30), SHAPE(200, EVERY, 2, 1 << 29), SHAPE(200, EVERY, 3, 1 << 19),
                      SHAPE(200, EVERY, 4, 1 << 14), SHAPE(20, LW_CONV_SUBMANIFOLD, 1, INT32_MAX)),
    .small = SHAPES(SHAPE(20, EVERY, 3, 8)),
    .wide = SHAPES(SHAPE(2, LW_CONV_SUBMANIFOLD, 3, 2)),
    .large = SHAPES(SHAPE(20011, LW_CONV_SUBMANIFOLD, 3, 30), SHAPE(20011, LW_CONV_REGULAR, 3, 30),
                    SHAPE(8009, LW_CONV_TRANSPOSED, 3, 30), SHAPE(17011, LW_CONV_REGULAR, 2, 1),
                    SHAPE(17011, LW_CONV_REGULAR, 2, 1 << 29)),
};

static const test_operator op = {
    CALL_WITH_WORKSPACE(conv_map, geometry),
    .fields = geometry_fields,
    .relate = relate_geometry,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

/* Rows that already ascend, as a strided layer leaves them, with and without gaps. */
static void sorted_rows(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        for (int64_t gap = 0; gap <= 3; gap += 3) {
            make(&op, PLAIN, SHAPE(1200, kind, 3, 9));
            for (int64_t row = 0, site = 0; row < geometry.num_inputs; row++, site += 1 + random_int(0, gap)) {
                const int64_t at[] = {site / 729, site / 81 % 9, site / 9 % 9, site % 9};
                for (int col = 0; col < 4; col++)
                    set_index(geometry.indices, geometry.index_type, 4 * row + col, at[col]);
            }
            check();
        }
    }
}

/* No site repeats, so half a submanifold kernel is mirrored. The rows come shuffled, and fill a corner of a grid whose
 * planes are far apart, so a merge has many windows of keys and the sort has empty buckets. */
static void distinct_rows_on_threads(void)
{
    enum { ROWS = 17011, CORNER = 27, COPRIME_STEP = 7919 };
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_REGULAR; kind++) {
        make(&op, PLAIN, SHAPE(ROWS, kind, 3, 700));
        for (int64_t row = 0; row < ROWS; row++) {
            const int64_t site = row * COPRIME_STEP % (CORNER * CORNER * CORNER);
            const int64_t at[] = {0, site / CORNER / CORNER, site / CORNER % CORNER, site % CORNER};
            for (int col = 0; col < 4; col++)
                set_index(geometry.indices, geometry.index_type, 4 * row + col, at[col]);
        }
        check_threaded(0);
        assert_int_equal(want.info.num_duplicates, 0);
    }
}

/* One site repeated, and two lines under a wide dilation. A search that walks over the keys between two taps for each
 * row takes 10^11 steps or more on either. */
static void many_keys_between_taps(void)
{
    enum { ROWS = 1 << 20, HANG_SECONDS = 120 };
    for (int64_t step = 0; step <= 1; step++) {
        draw_call(&op, PLAIN, SHAPE(ROWS, LW_CONV_SUBMANIFOLD, 2, ROWS));
        geometry.dilation[1] = step ? ROWS / 4 : 1;
        build_call();
        for (int64_t row = 0; row < ROWS; row++) {
            const int64_t at[] = {0, row / (ROWS / 2) * step, row % (ROWS / 2) * step};
            for (int col = 0; col < 3; col++)
                set_index(geometry.indices, geometry.index_type, 3 * row + col, at[col]);
        }
        alarm(HANG_SECONDS);
        run();
        alarm(0);
        assert_int_equal(read_info().num_pairs, step ? 4 * ROWS : ROWS);
    }
}

static void check_known_pairs(int64_t side, value_list indices, value_list inputs, value_list flat)
{
    make(&op, PLAIN, SHAPE(indices.count / 4, LW_CONV_SUBMANIFOLD, 3, side));
    give(&geometry.indices, indices);
    check();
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

static void bad_coordinates(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        const lw_index_type type = kind == LW_CONV_REGULAR ? LW_INDEX_INT32 : LW_INDEX_INT64;
        make(&op, (variant){.index_type = type}, SHAPE(20, kind, 3, 8, 3));
        refuse_index(&geometry.indices, 0, -1, "indices[0");
        refuse_index(&geometry.indices, 68, 3, "indices[17");
        refuse_index(&geometry.indices, 69, -1, "indices[17");
        refuse_index(&geometry.indices, 79, 8, "indices[19");
        make(&op, (variant){.index_type = LW_INDEX_INT64}, SHAPE(20, kind, 3, 8, 0));
        for (int col = 0; col < 4; col++)
            refuse_index(&geometry.indices, 20 + col, (INT64_C(1) << 32) + 1, "indices[5");
    }
}

static void bad_geometries(void)
{
    make(&op, PLAIN, SHAPE(4, LW_CONV_REGULAR, 3, 2));
    const lw_conv_map_args good = geometry;
    assert_int_equal(lw_conv_map_size(&good, NULL), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_out_shape(&good, NULL), LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(geometry, spatial_shape[1]), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(geometry, kernel_size[2]), 0, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(geometry, output_padding[0]), 1, LW_ERROR_ARGUMENT);
    refuse_count(MEMBER(geometry, spatial_shape[0]), INT32_MAX);
    refuse_count(MEMBER(geometry, kernel_size[0]), INT32_MAX);
    refuse_count(MEMBER(geometry, stride[1]), INT32_MAX);
    refuse_count(MEMBER(geometry, padding[2]), INT32_MAX);
    refuse_count(MEMBER(geometry, dilation[0]), INT32_MAX);

    /* C's division would round this size up to 1. */
    geometry.spatial_shape[1] = geometry.spatial_shape[2] = 188;
    geometry.kernel_size[1] = geometry.kernel_size[2] = geometry.stride[1] = geometry.stride[2] = 1;
    memset(geometry.padding, 0, sizeof geometry.padding);
    refuse(LW_ERROR_ARGUMENT, "axis 0");

    geometry = good;
    geometry.kind = LW_CONV_TRANSPOSED;
    geometry.padding[2] = 3;
    refuse(LW_ERROR_ARGUMENT, "axis 2");

    geometry = good;
    geometry.kind = LW_CONV_SUBMANIFOLD;
    refuse_count(MEMBER(geometry, num_inputs), LW_MAX_ROWS / 27);
    refuse_value(MEMBER(geometry, kernel_size[1]), 2, LW_ERROR_ARGUMENT);
    geometry.kernel_size[0] = geometry.kernel_size[1] = geometry.kernel_size[2] = 33;
    refuse(LW_ERROR_LIMIT, "kernel_size");

    geometry = good;
    geometry.spatial_shape[0] = geometry.spatial_shape[1] = geometry.spatial_shape[2] = 1 << 21;
    refuse(LW_ERROR_LIMIT, "");
}

/* The buffer is sized for the cap, so its guard page stops a map that outgrows it. */
static void capped_outputs(void)
{
    for (lw_conv_kind kind = LW_CONV_SUBMANIFOLD; kind <= LW_CONV_TRANSPOSED; kind++) {
        make(&op, PLAIN, SHAPE(200, kind, 3, 9));
        refuse_count(MEMBER(geometry, max_outputs), LW_MAX_ROWS);
        run();
        const int64_t outputs = read_info().num_outputs, uncapped_bytes = geometry.map_bytes;
        geometry.max_outputs = outputs - 1;
        refuse(LW_ERROR_CAPACITY, "max_outputs");

        int64_t bytes;
        geometry.max_outputs = outputs;
        succeed(lw_conv_map_size(&geometry, &bytes));
        assert_in_range(bytes, 1, uncapped_bytes - (kind != LW_CONV_SUBMANIFOLD));
        OPAQUE_OUTPUT(geometry.map, bytes);
        check();
    }
}

static void info_checks_the_header(void)
{
    make(&op, PLAIN, SHAPE(20, LW_CONV_REGULAR, 3, 8));
    const void *map = geometry.map;
    const int64_t bytes = geometry.map_bytes;
    lw_conv_map_info info = {.size = sizeof info};
    assert_int_equal(lw_conv_map_get_info(map, bytes, &info), LW_ERROR_ARGUMENT);
    run();
    assert_int_equal(lw_conv_map_get_info(map, read_info().map_bytes - 1, &info), LW_ERROR_ARGUMENT);
    assert_error_names("map_bytes");
    assert_int_equal(lw_conv_map_get_info(new_bytes(8), 8, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_map_get_info(NULL, bytes, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(lw_conv_map_get_info(map, bytes, NULL), LW_ERROR_ARGUMENT);
    info.size = 0;
    assert_int_equal(lw_conv_map_get_info(map, bytes, &info), LW_ERROR_ARGUMENT);
    assert_int_equal(info.num_inputs, 0);

    info = (lw_conv_map_info){.size = offsetof(lw_conv_map_info, num_outputs), .num_outputs = -7};
    assert_int_equal(lw_conv_map_get_info(map, bytes, &info), LW_OK);
    assert_int_equal(info.num_inputs, 20);
    assert_int_equal(info.num_outputs, -7);
}

const test_case conv_map_tests[] = {
    DERIVED("", op),
    TEST(sorted_rows),
    TEST(distinct_rows_on_threads),
    TEST(many_keys_between_taps),
    TEST(known_neighbours),
    TEST(bad_coordinates),
    TEST(bad_geometries),
    TEST(capped_outputs),
    TEST(info_checks_the_header),
    {0},
};
