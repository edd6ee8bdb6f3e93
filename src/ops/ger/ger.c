#include "lanewise/ger.h"
#include "core/driver.h"
#include "ops/ger/table.h"

typedef struct ger_plan {
    lw_ger_job whole;
    lw_ger_fn *kernel;
    lw_dtype dtype;
} ger_plan;

static lw_status check_alpha(const lw_call *call, double alpha, lw_dtype dtype)
{
    const double limit = dtype == LW_INT32 ? 0x1p31 : 0x1p15;
    if (dtype >= LW_INT32 && !(alpha > -limit - 1 && alpha < limit))
        return lw_fail(call, LW_ERROR_ARGUMENT, "alpha is %.17g, which does not fit in %s", alpha,
                       dtype == LW_INT32 ? "int32" : "int16");
    return LW_OK;
}

static void update_part(const ger_plan *plan, int64_t row, int64_t rows, int64_t col, int64_t cols)
{
    lw_ger_job part = plan->whole;
    part.rows = rows;
    part.cols = cols;
    part.x = lw_at(part.x, row * part.x_stride, plan->dtype);
    part.y = lw_at(part.y, col * part.y_stride, plan->dtype);
    part.a = part.a ? lw_at(part.a, row * part.a_stride + col, plan->dtype) : NULL;
    part.out = lw_at(part.out, row * part.out_stride + col, plan->dtype);
    plan->kernel(&part);
}

static void update_rows(const void *job, int64_t first, int64_t count)
{
    const ger_plan *plan = job;
    update_part(plan, first, count, 0, plan->whole.cols);
}

static void update_cols(const void *job, int64_t first, int64_t count)
{
    const ger_plan *plan = job;
    update_part(plan, 0, plan->whole.rows, first, count);
}

lw_status lw_ger(const lw_context *context, const lw_ger_args *user)
{
    const lw_call call = {.op = "ger", .context = context};
    lw_ger_args args;
    LW_TRY(lw_read_args(&call, user, &args, sizeof args));
    LW_TRY(LW_CHECK_COUNT(&call, &args, rows, INT64_MAX));
    LW_TRY(LW_CHECK_COUNT(&call, &args, cols, INT64_MAX));
    LW_TRY(lw_check_choice(&call, "dtype", args.dtype, LW_INT16, "a float type, LW_INT32 or LW_INT16"));
    LW_TRY(lw_check_reserved(&call, args.reserved));
    LW_TRY(check_alpha(&call, args.alpha, args.dtype));
    lw_default_stride(&args.x_stride, 1);
    lw_default_stride(&args.y_stride, 1);
    lw_default_stride(&args.a_stride, args.cols);
    lw_default_stride(&args.out_stride, args.cols);

    const int32_t bytes = lw_dtype_bytes(args.dtype);
    const lw_array arrays[] = {
        {"x", args.x, args.rows, 1, args.x_stride, bytes, LW_IN},
        {"y", args.y, args.cols, 1, args.y_stride, bytes, LW_IN},
        {"a", args.a, args.rows, args.cols, args.a_stride, bytes, LW_IN | LW_OPTIONAL | LW_IN_PLACE},
        {"out", args.out, args.rows, args.cols, args.out_stride, bytes, LW_OUT | LW_IN_PLACE},
    };
    LW_TRY(lw_check_arrays(&call, arrays, LW_COUNT(arrays)));

    const ger_plan plan = {
        {args.rows, args.cols, args.x, args.y, args.a, args.out, args.x_stride, args.y_stride, args.a_stride,
         args.out_stride, args.alpha},
        LW_PICK(lw_ger_table, &call, args.dtype)->ger,
        args.dtype,
    };
    /* Each range scales its own copy of y, which a few long rows would not repay. */
    enum { FEW_ROWS = 16 };
    if (args.rows < FEW_ROWS)
        lw_run_ranges(&call, args.cols, args.rows * bytes, update_cols, &plan);
    else
        lw_run_ranges(&call, args.rows, args.cols * bytes, update_rows, &plan);
    return LW_OK;
}
