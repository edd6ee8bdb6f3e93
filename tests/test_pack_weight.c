/* What is packed is judged by the convolutions that use it. */
#include "groups.h"
#include "harness/layers.h"

static lw_pack_weight_args args;

static void relate(void)
{
    for (int64_t axis = draw(0, LW_MAX_DIMS - 1); axis >= 0; axis--)
        args.kernel_size[axis] = draw(1, 3);
}

static void build(void)
{
    int64_t ndim = LW_MAX_DIMS, bytes = 64; /* if the query is refused */
    while (ndim > 1 && !args.kernel_size[ndim - 1])
        ndim--;
    const int64_t taps = kernel_taps(args.kernel_size, ndim);
    require(taps > 0);
    require(!args.winograd || (taps == 9 && args.kernel_size[0] == 3 && args.kernel_size[1] == 3 && !args.dtype &&
                               args.in_channels <= 2048 && args.out_channels <= 2048));
    INPUT(args.weight, args.dtype, args.out_channels * taps, args.in_channels);
    (void)lw_pack_weight_size(call_context(), &args, &bytes);
    OPAQUE_OUTPUT(args.packed_weight, bytes);
}

static void reference(const void *call)
{
    (void)call;
    expect_opaque(&args.packed_weight, NULL);
}

/* in_channels, out_channels. The second is a multiple of every tile, so that no ISA pads it. */
static const shape_lists shapes = {
    .small = SHAPES(SHAPE(5, 64)),
};

static const test_operator op = {
    CALL(pack_weight, args),
    .fields = FIELDS(CHANNELS(args.in_channels), CHANNELS(args.out_channels), AXES(args.kernel_size),
                     DTYPE(args.dtype, LW_BFLOAT16), RESERVED(args.reserved), SIZE(args.winograd, 0, 1, 0)),
    .relate = relate,
    .build = build,
    .expect = reference,
    .shapes = &shapes,
};

static void bad_kernels(void)
{
    make(&op, PLAIN, SHAPE(5, 6));
    assert_int_equal(lw_pack_weight_size(NULL, &args, NULL), LW_ERROR_ARGUMENT);
    args.kernel_size[0] = 3;
    args.kernel_size[1] = -1;
    refuse(LW_ERROR_ARGUMENT, "kernel_size");
    args.kernel_size[1] = LW_MAX_TAPS;
    args.kernel_size[2] = args.kernel_size[3] = 0;
    refuse(LW_ERROR_LIMIT, "kernel_size");
}

const test_case pack_weight_tests[] = {DERIVED("", op), TEST(bad_kernels), {0}};
