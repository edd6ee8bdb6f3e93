/* The judge itself: its 16-bit floats, and that it can say no. */
#include "groups.h"

static uint16_t encoded(lw_dtype dtype, double value)
{
    uint16_t code;
    ref_store(&code, dtype, 0, value);
    return code;
}

static void known_codes(void)
{
    assert_int_equal(encoded(LW_FLOAT16, 1), 0x3c00);
    assert_int_equal(encoded(LW_FLOAT16, -0.0), 0x8000);
    assert_int_equal(encoded(LW_FLOAT16, 0x1p-24), 0x0001);
    assert_int_equal(encoded(LW_FLOAT16, 65519), 0x7bff);
    assert_int_equal(encoded(LW_FLOAT16, 65520), 0x7c00);
    assert_int_equal(encoded(LW_BFLOAT16, -2), 0xc000);
    assert_int_equal(encoded(LW_BFLOAT16, 0x1p-133), 0x0001);
    assert_int_equal(encoded(LW_BFLOAT16, INFINITY), 0x7f80);
}

static void every_code_returns_and_ties_go_to_even(void)
{
    for (lw_dtype dtype = LW_FLOAT16; dtype <= LW_BFLOAT16; dtype++) {
        for (int code = 0; code < 0xffff; code++) {
            const uint16_t pair[] = {(uint16_t)code, (uint16_t)(code + 1)};
            const double value = ref_load(pair, dtype, 0), next = ref_load(pair, dtype, 1);
            if (!isnan(value))
                assert_int_equal(encoded(dtype, value), code);
            if (isfinite(value) && isfinite(next))
                assert_int_equal(encoded(dtype, (value + next) / 2), code + code % 2);
        }
    }
}

static double share(float got, double want, double bound)
{
    const ref_array single = {.rows = 1, .cols = 1, .dtype = LW_FLOAT32, .value = &want, .bound = &bound};
    return ref_compare(&single, &got, 0).share;
}

static void errors_are_shares_of_the_bound(void)
{
    assert_true(share(1.5F, 1, 0.25) == 2);
    assert_true(share(NAN, NAN, 0) == 0);
    assert_true(share(NAN, 1, 1) > 1);
    assert_true(share(1, NAN, 1) > 1);
    assert_true(share(INFINITY, 1, 1) > 1);
    assert_true(share(-INFINITY, INFINITY, INFINITY) > 1);
    assert_true(share(1e-40F, 0, 0) > 1);
}

const test_case reference_tests[] = {
    TEST(known_codes),
    TEST(every_code_returns_and_ties_go_to_even),
    TEST(errors_are_shares_of_the_bound),
    {0},
};
