/* Seeded random numbers, and the fuzzer's bytes as choices. */
#include "internal.h"

static const uint8_t *choices;
static size_t choices_left;
static unsigned short generator[3];

void seed_random(uint64_t seed)
{
    const uint64_t mixed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 16;
    for (int i = 0; i < 3; i++)
        generator[i] = (unsigned short)(mixed >> 16 * i);
}

static uint64_t random_32_bits(void)
{
    return (uint32_t)jrand48(generator);
}

int64_t random_int(int64_t low, int64_t high)
{
    const uint64_t range = (uint64_t)(high - low) + 1, bits = random_32_bits();
    return low + (int64_t)(range >> 32 ? (bits << 32 | random_32_bits()) % range : bits * range >> 32);
}

double random_real(double low, double high)
{
    return low + (high - low) * 0x1p-32 * (double)random_32_bits();
}

bool one_in(int64_t chances)
{
    return random_int(1, chances) == 1;
}

void shuffle(void *data, lw_index_type type, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        const int64_t other = random_int(0, i), value = ref_load_index(data, type, i);
        set_index(data, type, i, ref_load_index(data, type, other));
        set_index(data, type, other, value);
    }
}

void steer_draws(const uint8_t *data, size_t size)
{
    choices = data;
    choices_left = size;
}

/* When the bytes run out the generator takes over, so a short input is a whole call too. */
static int64_t draw_byte(void)
{
    if (!choices_left)
        return random_int(0, UINT8_MAX);
    choices_left--;
    return *choices++;
}

int64_t draw(int64_t low, int64_t high)
{
    int64_t bits = 0;
    for (int64_t rest = high - low; rest > 0; rest >>= 8)
        bits = bits << 8 | draw_byte();
    return low + bits % (high - low + 1);
}

int64_t draw_extreme(void)
{
    static const int limits[] = {0, 15, 20, 30, 31, 31, 32, 62, 63};
    const uint64_t power = UINT64_C(1) << (draw(0, 1) ? draw(0, 63) : DRAW_FROM(limits));
    const uint64_t value = power + (uint64_t)draw(-2, 1);
    return (int64_t)(draw(0, 3) == 3 ? -value : value);
}
