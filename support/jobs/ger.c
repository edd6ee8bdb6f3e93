#include "jobs.h"

#include <inttypes.h>

#include "inputs/random.h"
#include "plain/plain.h"
#include "support.h"

static void run(const lw_context *context, void *args)
{
    require(lw_ger(context, args));
}

static void run_plain(const void *args)
{
    plain_ger(args);
}

job ger_job(const void *x, int64_t rows, int64_t cols, bool in_place, lw_dtype dtype)
{
    rng generator = {10};
    const int64_t bytes = rows * cols * float_bytes(dtype);
    void *a = random_values(&generator, rows * cols, dtype);
    void *spare = allocate(bytes, 1);
    const lw_ger_args args = {
        .size = sizeof args,
        .rows = rows,
        .cols = cols,
        .alpha = 0.001, /* small, so that updates in place stay finite in fp16 */
        .x = x,
        .y = random_values(&generator, cols, dtype),
        .a = a,
        .out = in_place ? a : spare,
        .dtype = dtype,
    };
    return (job){
        .args = duplicate(&args, sizeof args),
        .run = run,
        .run_plain = run_plain,
        .sizes = format_text("%" PRId64 " x %" PRId64 "%s", rows, cols, in_place ? ", in place" : ""),
        .input = a,
        .input_bytes = bytes,
        .output = spare,
        .output_bytes = bytes,
        .rate_bytes = bytes,
        .flops = 2 * rows * cols,
    };
}
