/* lw_conv_map_get_info(), described as an operator is. */
#include "fuzz.h"
#include "harness/layers.h"

/* `info` is kept out of the struct, where it would be disturbed: its type says that it is aligned. */
static struct info_args {
    uint64_t size;
    const void *map;
    int64_t map_bytes, info_bytes;
} args;
static lw_conv_map_info *info;

static lw_status get_info(const lw_context *unused, const void *call)
{
    (void)unused;
    const struct info_args *given = call;
    return lw_conv_map_get_info(given->map, given->map_bytes, info);
}

static void relate(void)
{
    draw_layer();
    args.info_bytes = draw(0, 1) ? 8 * draw(0, 32) : (int64_t)sizeof *info;
}

static void build(void)
{
    const bool valid = args.info_bytes > 8 && args.info_bytes % 8 == 0 && args.info_bytes <= 4096;
    require(valid);
    add_map(&args.map);
    OUTPUT(info, REF_INT64, 1, (valid ? args.info_bytes : (int64_t)sizeof *info) / 8);
    if (arrays_are_real())
        *(int64_t *)info = args.info_bytes;
}

static void verify_info(void)
{
    const size_t bytes = (size_t)args.info_bytes;
    ref_map want = ref_conv_map(&geometry);
    assert_int_equal(*(const uint64_t *)info, bytes);
    assert_info(info, bytes < sizeof *info ? bytes : sizeof *info, &want);
    ref_free_map(&want);
    for (size_t i = sizeof *info; i < bytes; i++)
        assert_int_equal(((const char *)info)[i], 0);
}

static void reference(const void *call)
{
    (void)call;
    expect_opaque(&info, verify_info);
}

const test_operator map_info = {
    .name = "conv_map_get_info",
    .call = get_info,
    .args = &args,
    .args_bytes = sizeof args,
    .fields = FIELDS(LAYER_KNOBS, FREE(args.info_bytes)),
    .relate = relate,
    .build = build,
    .expect = reference,
};
