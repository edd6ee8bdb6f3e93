#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_group_points(context, args);
}

static lw_status workspace_size(const lw_context *context, const void *args, int64_t *bytes)
{
    return lw_group_points_workspace_size(context, args, bytes);
}

static void expect_reference(const void *opaque)
{
    const lw_group_points_args *args = opaque;
    const ref_groups want = ref_group_points(args);
    expect_count("num_voxels", args->num_voxels, want.num_voxels);
    expect("prefix_sum", args->prefix_sum, 0, want.prefix_sum);
    expect("argsort", args->argsort, 0, want.argsort);
    expect("voxel_coors", args->voxel_coors, 0, want.voxel_coors);
}

static const test_operator op = {"group_points", call, expect_reference, workspace_size,
                                 offsetof(lw_group_points_args, workspace)};

static lw_group_points_args make(variant v, int64_t points, int64_t ndim, int64_t low, int64_t high)
{
    lw_group_points_args args = {.size = sizeof args, .num_points = points, .ndim = ndim, .index_type = v.index_type};
    args.coors_stride = pick_stride(v, ndim);
    args.coors = new_indices(v, points, ndim, args.coors_stride, low, high);
    args.prefix_sum = new_output(LW_INT32, points, 1, 0);
    args.argsort = new_output(LW_INT32, points, 1, 0);
    args.voxel_coors = v.layout == STRIDED && one_in(4) ? NULL : new_output(LW_INT32, points, ndim, 0);
    args.num_voxels = new_output(REF_INT64, 1, 1, 0);
    return args;
}

static void every_count(void)
{
    for (int64_t points = 0; points <= MAX_WIDTH; points++) {
        for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
            const int64_t low = random_int(-1, 1);
            lw_group_points_args args = make(any_variant(), points, ndim, low, low + random_int(0, 6));
            check(&op, &args);
        }
    }
}

/* From 1 to 124 bits of key, with few values on each axis so that the later axes decide and voxels repeat. */
static void every_key_width(void)
{
    for (int bits = 1; bits <= 31; bits++) {
        for (int64_t ndim = 1; ndim <= LW_MAX_DIMS; ndim++) {
            const int64_t top = (INT64_C(1) << bits) - 1;
            lw_group_points_args args = make(PLAIN, 500, ndim, 0, 0);
            for (int64_t i = 0; i < args.num_points * ndim; i++) {
                const int64_t values[] = {0, 1, top / 2 + 1, top, random_int(0, top)};
                set_index(args.coors, args.index_type, i, one_in(50) ? INT32_MIN : values[random_int(0, 4)]);
            }
            check(&op, &args);
        }
    }
}

static void known_groups(void)
{
    lw_group_points_args args = make(PLAIN, 2, 3, 0, 0);
    args.coors = array_of(LW_INT32, VALUES(0, 332, 449, 0, 332, 449));
    expect_count("one voxel", args.num_voxels, 1);
    expect_values(args.prefix_sum, LW_INT32, VALUES(0), 0);
    check(&op, &args);

    args = make(PLAIN, 2, 4, 0, 0);
    set_index(args.coors, args.index_type, 0, 1);
    expect_count("two voxels", args.num_voxels, 2);
    expect_values(args.argsort, LW_INT32, VALUES(1, 0), 0);
    check(&op, &args);

    args = make((variant){.index_type = LW_INDEX_INT64}, 4, 1, 0, 0);
    args.coors = array_of(REF_INT64, VALUES(5, -0x1p32, 5, -1));
    expect_values(args.argsort, LW_INT32, VALUES(1, 3, 0, 2), 0);
    expect_values(args.prefix_sum, LW_INT32, VALUES(2), 0);
    check(&op, &args);
}

static void large_inputs(void)
{
    static const int64_t ranges[][2] = {{-9, -1}, {7, 7}, {-1, 30}, {0, INT32_MAX}};
    for (size_t i = 0; i < COUNT(ranges); i++) {
        lw_group_points_args args = make(any_variant(), 30011, random_int(3, 4), ranges[i][0], ranges[i][1]);
        check(&op, &args);
    }
}

static void offsets_past_int32(void)
{
    lw_group_points_args args = make((variant){.layout = WIDE}, 2, 3, 0, 9);
    check(&op, &args);
}

static void threads(void)
{
    lw_group_points_args args = make(any_variant(), 200003, 3, -1, 40);
    check_threaded(&op, &args);
}

static void refusals(void)
{
    lw_group_points_args args = make((variant){.index_type = LW_INDEX_INT64}, 20, 3, 0, 3);
    refuse_count(MEMBER(args, num_points), LW_MAX_ROWS);
    refuse_value(MEMBER(args, ndim), 0, LW_ERROR_ARGUMENT);
    refuse_count(MEMBER(args, ndim), LW_MAX_DIMS);
    refuse_enum(MEMBER(args, index_type), LW_INDEX_INT64 + 1);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, coors));
    refuse_array(MEMBER(args, prefix_sum));
    refuse_array(MEMBER(args, argsort));
    refuse_array(MEMBER(args, num_voxels));
    refuse_pointer(MEMBER(args, argsort), args.prefix_sum);
    refuse_pointer(MEMBER(args, voxel_coors), args.coors);
    refuse_stride(MEMBER(args, coors_stride));
    refuse_index(MEMBER(args, coors), args.index_type, 17 * 3 + 1, (INT64_C(1) << 32) + 1, "coors[17");
    refuse_index(MEMBER(args, coors), args.index_type, 19 * 3 + 2, INT64_C(1) << 31, "coors[19");
    check_conventions(&op, &args);
}

const test_case group_points_tests[] = {
    TEST(every_count),        TEST(every_key_width), TEST(known_groups), TEST(large_inputs),
    TEST(offsets_past_int32), TEST(threads),         TEST(refusals),     {0},
};
