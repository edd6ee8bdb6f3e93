#include "groups.h"

static lw_ger_args args;

static void relate(void)
{
    static const double alphas[] = {1,      0,       -0.0,   -2.75,         32767.5, 32768, -32768.5,
                                    -32769, -0x1p31, 0x1p31, 0x1p31 - 0.25, 1e19,    NAN,   INFINITY};
    args.alpha = mistake(2) ? DRAW_FROM(alphas) : random_real(-9, 9);
}

static void build(void)
{
    INPUT(args.x, args.dtype, args.rows, 1, &args.x_stride);
    INPUT(args.y, args.dtype, args.cols, 1, &args.y_stride);
    INPUT(args.a, args.dtype, args.rows, args.cols, &args.a_stride, OPTIONAL | IN_PLACE);
    OUTPUT(args.out, args.dtype, args.rows, args.cols, &args.out_stride, IN_PLACE);
}

static void rules(void)
{
    const double max = args.dtype == LW_INT16 ? INT16_MAX : INT32_MAX;
    require(args.dtype <= LW_BFLOAT16 || (trunc(args.alpha) >= -max - 1 && trunc(args.alpha) <= max));
}

static void reference(const void *call)
{
    expect(&args.out, ref_ger(call));
}

/* rows, cols */
static const shape_lists shapes = {
    .checked = SHAPES(SHAPE(UP_TO(9), EVERY), SHAPE(0, 0), SHAPE(0, 70), SHAPE(1, 20011), SHAPE(3, 4099),
                      SHAPE(5003, 1), SHAPE(1031, 3)),
    .small = SHAPES(SHAPE(5, 7)),
    .wide = SHAPES(SHAPE(2, 2)),
    .large = SHAPES(SHAPE(1021, 1031)),
};

static const test_operator op = {
    CALL(ger, args),
    .fields = FIELDS(SIZE(args.rows, 0, INT64_MAX, USUAL_ROWS), SIZE(args.cols, 0, INT64_MAX, 2 * MAX_WIDTH),
                     DTYPE(args.dtype, LW_INT16), RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .expect = reference,
    .shapes = &shapes,
};

enum { WITHOUT_A = 1, CODES = 1 << 16 };

static void x_walked_backwards(void)
{
    make(&op, (variant){.absent = WITHOUT_A}, SHAPE(3, 2));
    give(&args.x, VALUES(1, 2, 3));
    give(&args.y, VALUES(10, 20));
    args.alpha = 1;
    args.x = (const float *)args.x + 2;
    args.x_stride = -1;
    expect_values(&args.out, VALUES(30, 60, 20, 40, 10, 20), 0);
    check();
}

static void zero_alpha_keeps_nan(void)
{
    make(&op, PLAIN, SHAPE(2, 2));
    args.alpha = 0;
    give(&args.x, VALUES(NAN, 1));
    give(&args.y, VALUES(1, INFINITY));
    give(&args.a, VALUES(1, 2, 3, 4));
    expect_values(&args.out, VALUES(NAN, NAN, 3, NAN), 0);
    check();
}

static void integers_truncate_and_wrap(void)
{
    make(&op, (variant){.dtype = LW_INT16, .absent = WITHOUT_A}, SHAPE(1, 2));
    args.alpha = -2.9;
    give(&args.x, VALUES(200));
    give(&args.y, VALUES(1, 100));
    expect_values(&args.out, VALUES(-400, 25536), 0);
    check();

    for (lw_dtype dtype = LW_INT32; dtype <= LW_INT16; dtype++) {
        const double limit = dtype == LW_INT32 ? 0x1p31 : 0x1p15;
        const double too_large[] = {limit, -limit - 1, NAN, INFINITY}, largest[] = {limit - 0.5, -limit - 0.5};
        for (size_t i = 0; i < COUNT(too_large); i++) {
            make(&op, random_variant(dtype), SHAPE(3, 5));
            args.alpha = too_large[i];
            refuse(LW_ERROR_ARGUMENT, "alpha");
            args.alpha = largest[i % 2];
            check();
        }
    }
}

/* For a result that is exact in fp32, so that the store's one rounding decides each bit. */
static void check_rounding(void)
{
    const ref_array rounded = ref_ger(&args);
    for (int code = 0; code < CODES; code++) {
        uint16_t stored;
        ref_store(&stored, args.dtype, 0, rounded.value[code]);
        rounded.value[code] = ref_load(&stored, args.dtype, 0);
        rounded.bound[code] = 0;
    }
    expect(&args.out, rounded);
    check();
}

/* Scaling every 16-bit value by 1.5 gives ties, subnormals and overflow. */
static void halves_round_to_nearest_even(void)
{
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        make(&op, (variant){.dtype = dtype, .absent = WITHOUT_A}, SHAPE(1, CODES));
        args.alpha = 1;
        give(&args.x, VALUES(1.5));
        for (int code = 0; code < CODES; code++)
            set_value(args.y, LW_INT16, code, code);
        check_rounding();
    }
}

static double last_place(int64_t code, int64_t col)
{
    (void)col;
    const double place = ref_load(args.a, args.dtype, code | 1) - ref_load(args.a, args.dtype, code & ~1);
    return isfinite(place) ? place : 0;
}

/* Adds to every code a share of its last place. */
static void every_code_returns_and_ties_go_to_even(void)
{
    static const float shares[] = {0, 0.5F - 0x1p-12F, 0.5F, 0.5F + 0x1p-12F};
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        for (size_t i = 0; i < COUNT(shares); i++) {
            make(&op, (variant){.dtype = dtype}, SHAPE(1, CODES));
            args.alpha = shares[i];
            for (int code = 0; code < CODES; code++)
                set_value(args.a, LW_INT16, code, code);
            give(&args.x, VALUES(1));
            fill(&args.y, last_place);
            if (shares[i] == 0) /* -0 keeps its sign */
                expect_values_at((uint16_t *)args.out + 0x8000, LW_INT16, VALUES(INT16_MIN), 0);
            check_rounding();
        }
    }
}

static void bad_sizes(void)
{
    make(&op, PLAIN, SHAPE(5, 7));
    args.rows = args.cols = INT64_C(1) << 32;
    refuse(LW_ERROR_LIMIT, "");
}

const test_case ger_tests[] = {
    DERIVED("", op),
    TEST(x_walked_backwards),
    TEST(zero_alpha_keeps_nan),
    TEST(integers_truncate_and_wrap),
    TEST(halves_round_to_nearest_even),
    TEST(every_code_returns_and_ties_go_to_even),
    TEST(bad_sizes),
    {0},
};
