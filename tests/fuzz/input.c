/* The fuzzer's bytes as choices. When they run out the generator takes over, so a short input is a whole call too. */
#include "internal.h"

static const uint8_t *next, *end;
static int64_t last_cols, last_stride;

void start_input(const uint8_t *data, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ hash >> 29) * UINT64_C(0x100000001b3) + data[i] + 1;
    seed_random(hash);
    next = data;
    end = size ? data + size : data;
    last_cols = last_stride = 0;
}

void drop_input(void)
{
    next = end;
}

int64_t draw(int64_t low, int64_t high)
{
    int64_t bits = 0;
    for (int64_t rest = high - low; rest > 0; rest >>= 8)
        bits = bits << 8 | (next < end ? *next++ : random_int(0, UINT8_MAX));
    return low + bits % (high - low + 1);
}

int64_t draw_extreme(void)
{
    static const int limits[] = {0, 15, 20, 30, 31, 31, 32, 62, 63};
    const uint64_t power = UINT64_C(1) << (draw(0, 1) ? draw(0, 63) : DRAW_FROM(limits));
    const uint64_t value = power + (uint64_t)draw(-2, 1);
    return (int64_t)(draw(0, 3) == 3 ? -value : value);
}

int64_t draw_stride(int64_t cols)
{
    const int64_t style = draw(0, 15);
    if (style < 5)
        return 0;
    if (style < 9 && cols == last_cols) /* as a call in place needs */
        return last_stride;
    const int64_t step = style == 15 ? draw(0, cols) : cols + draw(0, 1) * draw(1, 2 * cols + 9);
    last_cols = cols;
    last_stride = draw(0, 1) ? -step : step;
    return last_stride;
}
