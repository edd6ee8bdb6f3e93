#include "groups.h"

static lw_status call(const lw_context *context, const void *args)
{
    return lw_ger(context, args);
}

static void expect_reference(const void *opaque)
{
    const lw_ger_args *args = opaque;
    expect("out", args->out, args->out_stride, ref_ger(args));
}

static const test_operator op = {.name = "ger", .call = call, .expect = expect_reference};

typedef enum addend { SEPARATE, IN_PLACE, ABSENT } addend;

static lw_ger_args make(variant v, int64_t rows, int64_t cols, addend a)
{
    lw_ger_args args = {.size = sizeof args, .rows = rows, .cols = cols, .dtype = v.dtype};
    args.alpha = random_real(-9, 9);
    args.x_stride = pick_stride(v, 1);
    args.y_stride = pick_stride(v, 1);
    args.a_stride = pick_stride(v, cols);
    args.out_stride = a == IN_PLACE ? args.a_stride : pick_stride(v, cols);
    args.x = new_input(v, rows, 1, args.x_stride);
    args.y = new_input(v, cols, 1, args.y_stride);
    args.a = a == ABSENT ? NULL : new_input(v, rows, cols, args.a_stride);
    args.out = a == IN_PLACE ? (void *)args.a : new_output(v.dtype, rows, cols, args.out_stride);
    return args;
}

static void every_width(void)
{
    for (int64_t cols = 0; cols <= MAX_WIDTH; cols++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_INT16; dtype++) {
            for (addend a = SEPARATE; a <= ABSENT; a++) {
                lw_ger_args args = make(random_variant(dtype), random_int(1, 9), cols, a);
                check(&op, &args);
            }
        }
    }
}

static void odd_shapes(void)
{
    static const int64_t shapes[][2] = {{0, 0}, {0, 70}, {1, 20011}, {3, 4099}, {5003, 1}, {1031, 3}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (lw_dtype dtype = LW_FLOAT32; dtype <= LW_INT16; dtype++) {
            lw_ger_args args = make(random_variant(dtype), shapes[i][0], shapes[i][1], (addend)random_int(0, ABSENT));
            check(&op, &args);
        }
    }
}

static void x_walked_backwards(void)
{
    lw_ger_args args = make(PLAIN, 3, 2, ABSENT);
    args.alpha = 1;
    args.x = (const float *)array_of(LW_FLOAT32, VALUES(1, 2, 3)) + 2;
    args.x_stride = -1;
    args.y = array_of(LW_FLOAT32, VALUES(10, 20));
    expect_values(args.out, LW_FLOAT32, VALUES(30, 60, 20, 40, 10, 20), 0);
    check(&op, &args);
}

static void zero_alpha_keeps_nan(void)
{
    lw_ger_args args = make(PLAIN, 2, 2, SEPARATE);
    args.alpha = 0;
    args.x = array_of(LW_FLOAT32, VALUES(NAN, 1));
    args.y = array_of(LW_FLOAT32, VALUES(1, INFINITY));
    args.a = array_of(LW_FLOAT32, VALUES(1, 2, 3, 4));
    expect_values(args.out, LW_FLOAT32, VALUES(NAN, NAN, 3, NAN), 0);
    check(&op, &args);
}

static void integers_truncate_and_wrap(void)
{
    lw_ger_args args = make((variant){.dtype = LW_INT16}, 1, 2, ABSENT);
    args.alpha = -2.9;
    args.x = array_of(LW_INT16, VALUES(200));
    args.y = array_of(LW_INT16, VALUES(1, 100));
    expect_values(args.out, LW_INT16, VALUES(-400, 25536), 0);
    check(&op, &args);

    for (lw_dtype dtype = LW_INT32; dtype <= LW_INT16; dtype++) {
        const double limit = dtype == LW_INT32 ? 0x1p31 : 0x1p15;
        const double too_large[] = {limit, -limit - 1, NAN, INFINITY}, largest[] = {limit - 0.5, -limit - 0.5};
        for (size_t i = 0; i < COUNT(too_large); i++) {
            args = make(random_variant(dtype), 3, 5, SEPARATE);
            args.alpha = too_large[i];
            refuse(&op, &args, LW_ERROR_ARGUMENT, "alpha");
            args.alpha = largest[i % 2];
            check(&op, &args);
        }
    }
}

/* Scaling every 16-bit value by 1.5 is exact in fp32, so the one rounding decides each bit: ties, subnormals, overflow.
 */
static void halves_round_to_nearest_even(void)
{
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        lw_ger_args args = make((variant){.dtype = dtype}, 1, 1 << 16, ABSENT);
        args.alpha = 1;
        args.x = array_of(dtype, VALUES(1.5));
        for (int code = 0; code < 1 << 16; code++)
            set_value(args.y, LW_INT16, code, code);
        ref_array rounded = ref_ger(&args);
        for (int64_t i = 0; i < rounded.cols; i++) {
            uint16_t code;
            ref_store(&code, dtype, 0, rounded.value[i]);
            rounded.value[i] = ref_load(&code, dtype, 0);
            rounded.bound[i] = 0;
        }
        expect("out, rounded", args.out, 0, rounded);
        check(&op, &args);
    }
}

static void offsets_past_int32(void)
{
    lw_ger_args args = make((variant){.layout = WIDE}, 2, 2, SEPARATE);
    check(&op, &args);
}

static void threads(void)
{
    lw_ger_args args = make(random_variant(LW_FLOAT32), 1021, 1031, IN_PLACE);
    check_threaded(&op, &args);
}

static void refusals(void)
{
    lw_ger_args args = make(PLAIN, 5, 7, SEPARATE);
    refuse_value(MEMBER(args, rows), -1, LW_ERROR_ARGUMENT);
    refuse_value(MEMBER(args, cols), -1, LW_ERROR_ARGUMENT);
    refuse_enum(MEMBER(args, dtype), LW_INT16 + 1);
    refuse_enum(MEMBER(args, reserved), 1);
    refuse_array(MEMBER(args, x));
    refuse_array(MEMBER(args, y));
    refuse_array(MEMBER(args, out));
    refuse_pointer(MEMBER(args, a), (const char *)args.a + 2);
    refuse_pointer(MEMBER(args, out), (const float *)args.a + 1);
    refuse_pointer(MEMBER(args, x), args.out);
    refuse_pointer(MEMBER(args, y), (const float *)args.out + 28);
    refuse_stride(MEMBER(args, x_stride));
    refuse_stride(MEMBER(args, y_stride));
    refuse_stride(MEMBER(args, a_stride));
    refuse_output_stride(MEMBER(args, out_stride), args.cols);

    lw_ger_args bad = args;
    bad.rows = bad.cols = INT64_C(1) << 32;
    refuse(&op, &bad, LW_ERROR_LIMIT, "");
    bad = args;
    bad.a = bad.out;
    bad.a_stride = args.cols + 1;
    refuse(&op, &bad, LW_ERROR_ARGUMENT, "out");
    check_conventions(&op, &args);
}

/* Adds to every code that share of its last place. The sum is exact in fp32, so only the store rounds. */
static void check_every_code(lw_dtype dtype, float share)
{
    enum { CODES = 1 << 16 };
    uint16_t *codes = new_output(dtype, 1, CODES, 0), *places = new_output(dtype, 1, CODES, 0);
    for (int code = 0; code < CODES; code++)
        codes[code] = (uint16_t)code;
    for (int code = 0; code < CODES; code++) {
        const double place = ref_load(codes, dtype, code | 1) - ref_load(codes, dtype, code & ~1);
        set_value(places, dtype, code, isfinite(place) ? place : 0);
    }
    lw_ger_args args = {
        .size = sizeof args, .rows = 1, .cols = CODES, .alpha = share, .y = places, .a = codes, .dtype = dtype};
    args.x = array_of(dtype, VALUES(1));
    args.out = new_output(dtype, 1, CODES, 0);
    const ref_array rounded = ref_ger(&args);
    for (int code = 0; code < CODES; code++) {
        uint16_t stored;
        ref_store(&stored, dtype, 0, rounded.value[code]);
        rounded.value[code] = ref_load(&stored, dtype, 0);
        rounded.bound[code] = 0;
    }
    expect("the rounded sum", args.out, 0, rounded);
    if (share == 0)
        expect_values((uint16_t *)args.out + 0x8000, LW_INT16, VALUES(INT16_MIN), 0); /* -0 keeps its sign */
    check(&op, &args);
}

static void every_code_returns_and_ties_go_to_even(void)
{
    static const float shares[] = {0, 0.5F - 0x1p-12F, 0.5F, 0.5F + 0x1p-12F};
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++)
        for (size_t i = 0; i < COUNT(shares); i++)
            check_every_code(dtype, shares[i]);
}

const test_case ger_tests[] = {
    TEST(every_width),
    TEST(odd_shapes),
    TEST(x_walked_backwards),
    TEST(zero_alpha_keeps_nan),
    TEST(integers_truncate_and_wrap),
    TEST(halves_round_to_nearest_even),
    TEST(offsets_past_int32),
    TEST(threads),
    TEST(refusals),
    TEST(every_code_returns_and_ties_go_to_even),
    {0},
};
