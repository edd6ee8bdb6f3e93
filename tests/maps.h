/* The feature maps and the samples of deformable aggregation and attention. */
#ifndef LANEWISE_TEST_MAPS_H
#define LANEWISE_TEST_MAPS_H

#include "groups.h"

/* Those of the call that is being made. */
static struct {
    const void *shapes, *starts;
    int64_t count, pixels;
    lw_index_type type;
} maps;

static int64_t side(int64_t map, int64_t axis)
{
    (void)map;
    static int64_t height;
    const bool odd = fuzzing() && one_in(16);
    if (axis == 0)
        return height = random_int(!odd && maps.pixels, odd ? maps.pixels : (int64_t)sqrt((double)maps.pixels));
    return random_int(!odd && height, height ? maps.pixels / height : INT32_MAX);
}

static int64_t area(int64_t map)
{
    return times(ref_load_index(maps.shapes, maps.type, 2 * map), ref_load_index(maps.shapes, maps.type, 2 * map + 1));
}

/* Maps lie anywhere in the features, and may share pixels. */
static int64_t first_pixel(int64_t map, int64_t col)
{
    (void)col;
    const int64_t last = arrays_are_real() ? maps.pixels - area(map) : 0;
    return one_in(2) ? last * random_int(0, 1) : random_int(0, last);
}

#define ADD_MAPS(a, shapes_member, starts_member, num_maps)                            \
    do {                                                                               \
        maps.count = (num_maps), maps.pixels = (a).pixels, maps.type = (a).index_type; \
        INDICES((a).shapes_member, maps.type, maps.count, 2, .index = side);           \
        maps.shapes = (a).shapes_member;                                               \
        INDICES((a).starts_member, maps.type, maps.count, 1, .index = first_pixel);    \
        maps.starts = (a).starts_member;                                               \
        require((a).location_dtype == LW_FLOAT32 || (a).location_dtype == (a).dtype);  \
        require((a).weights_dtype == LW_FLOAT32 || (a).weights_dtype == (a).dtype);    \
    } while (0)

static void require_maps(void)
{
    for (int64_t i = 0; i < 2 * maps.count; i++)
        require(ref_load_index(maps.shapes, maps.type, i) >= 0);
    for (int64_t map = 0; map < maps.count; map++) {
        const int64_t start = ref_load_index(maps.starts, maps.type, map);
        require(start >= 0 && area(map) <= maps.pixels - start);
    }
}

/* Mostly in view; else on the border, on a pixel's centre, outside or not finite. */
static double location(int64_t sample, int64_t axis)
{
    (void)sample, (void)axis;
    static const double edges[] = {-0.0, 0x1p-20, 1 - 0x1p-24, -0.3, -0.25, 1.1, 1.5, 1e30, NAN, -INFINITY, INFINITY};
    if (one_in(8))
        return edges[random_int(0, COUNT(edges) - 1)];
    return one_in(6) ? (double)random_int(0, 8) / 8 : random_real(0, 1);
}

/* Whether an infinity ends as one or as NaN depends on the order of the products, which is left open. */
static double not_infinite(int64_t row, int64_t col)
{
    const double value = any_value(row, col);
    return isinf(value) ? 0 : value;
}

/* Each is in the features' type, or in fp32. */
static void relate_types(lw_dtype dtype, lw_dtype *location_dtype, lw_dtype *weights_dtype)
{
    *location_dtype = vary(2) ? dtype : LW_FLOAT32;
    *weights_dtype = vary(2) ? dtype : LW_FLOAT32;
}

#define FEW(member, usual) SIZE(member, 0, LW_MAX_ROWS, usual)
#define TYPE_FIELDS(a)                                                                                              \
    DTYPE((a).dtype, LW_BFLOAT16), CHOICE((a).location_dtype, LW_BFLOAT16), CHOICE((a).weights_dtype, LW_BFLOAT16), \
        INDEX_TYPE((a).index_type)

#endif
