/* A program built against a header whose lw_ger_args ended at `out`. What follows the struct in memory is not zero. */
#include <stdint.h>
#include <string.h>

typedef struct short_ger_args {
    uint64_t size;
    int64_t rows, cols;
    double alpha;
    const void *x, *y, *a;
    void *out;
} short_ger_args;

int32_t lw_ger(const void *context, const short_ger_args *args);

int main(void)
{
    const float x[] = {1, 2}, y[] = {10, 20};
    float out[4] = {0};
    short_ger_args args[2];
    memset(args, 0xff, sizeof args);
    args[0] = (short_ger_args){.size = sizeof *args, .rows = 2, .cols = 2, .alpha = 1, .x = x, .y = y, .out = out};
    return lw_ger(NULL, args) != 0 || out[0] != 10 || out[1] != 20 || out[2] != 20 || out[3] != 40;
}
