#include "operators.h"

static lw_ger_args args;

static bool is_integer(void)
{
    return args.dtype == LW_INT32 || args.dtype == LW_INT16;
}

static void relate(void)
{
    static const double alphas[] = {1,      0,       -0.0,   -2.75,         32767.5, 32768, -32768.5,
                                    -32769, -0x1p31, 0x1p31, 0x1p31 - 0.25, 1e19,    NAN,   INFINITY};
    args.alpha = draw(0, 1) ? DRAW_FROM(alphas) : random_real(-4, 4);
    args.x_stride = draw_stride(1);
    args.y_stride = draw_stride(1);
    args.a_stride = draw_stride(args.cols);
    args.out_stride = draw_stride(args.cols);
}

static double element(int64_t row, int64_t col)
{
    return is_integer() ? (double)random_int(INT32_MIN, INT32_MAX) : any_value(row, col);
}

static void build(void)
{
    args.x = input_of(element, args.dtype, args.rows, 1, args.x_stride, 0);
    args.y = input_of(element, args.dtype, args.cols, 1, args.y_stride, 0);
    if (draw(0, 3))
        args.a = input_of(element, args.dtype, args.rows, args.cols, args.a_stride, OPTIONAL | IN_PLACE);
    args.out = output(args.dtype, args.rows, args.cols, args.out_stride, IN_PLACE);
}

static void rules(void)
{
    const double max = args.dtype == LW_INT16 ? INT16_MAX : INT32_MAX;
    require(!is_integer() || (trunc(args.alpha) >= -max - 1 && trunc(args.alpha) <= max));
}

static void judge(void)
{
    compare("out", args.out, args.out_stride, ref_ger(&args));
}

const fuzz_operator fuzz_ger = {
    CALL(ger, args),
    .fields = FIELDS(FIELD(args.rows, 0, INT64_MAX, USUAL_ROWS), FIELD(args.cols, 0, INT64_MAX, 2 * MAX_WIDTH),
                     FREE(args.x_stride), FREE(args.y_stride), FREE(args.a_stride), FREE(args.out_stride),
                     CHOICE(args.dtype, LW_INT16), RESERVED(args.reserved)),
    .relate = relate,
    .build = build,
    .rules = rules,
    .judge = judge,
};
