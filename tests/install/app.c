/* A user's program, in the common subset of C and C++. It calls both libraries, and prints 10 20 20 40. */
#include <lanewise/lanewise.h>
#include <lanewise/openmp.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    const float x[] = {1, 2}, y[] = {10, 20};
    float out[4] = {0};
    lw_ger_args args;
    memset(&args, 0, sizeof args);
    args.size = sizeof args;
    args.rows = args.cols = 2;
    args.alpha = 1;
    args.x = x;
    args.y = y;
    args.out = out;

    lw_context *context = NULL;
    if (lw_openmp_context_create(LW_ISA_BEST, 2, &context) != LW_OK || lw_ger(context, &args) != LW_OK) {
        puts(lw_last_error());
        return 1;
    }
    lw_context_destroy(context);
    printf("%g %g %g %g\n", out[0], out[1], out[2], out[3]);
    return 0;
}
