/* The integer members of an argument struct: ordinary, extreme or illegal. */
#include "internal.h"

#include <stdio.h>

enum { LARGE_ROWS = 1 << 15, FEW_VALUES = 16 };

static int64_t get(const field *f)
{
    return f->bytes == sizeof(int32_t) ? *(int32_t *)f->address : *(int64_t *)f->address;
}

static void set(const field *f, int64_t value)
{
    set_index(f->address, f->bytes == sizeof(int32_t) ? LW_INDEX_INT32 : LW_INDEX_INT64, 0, value);
}

static int64_t clamped(const field *f, int64_t value)
{
    return value < f->min ? f->min : value > f->max ? f->max : value;
}

static const field *draw_field(const field *fields)
{
    int64_t count = 1;
    while (fields[count].name)
        count++;
    return &fields[draw(0, count - 1)];
}

void draw_fields(const field *fields)
{
    /* Most sizes are far below the usual limit, which keeps trials short. */
    static const int shifts[] = {5, 3, 2, 0};
    for (const field *f = fields; f->name; f++) {
        const int64_t low = clamped(f, 0);
        if (trial.large && f->usual == USUAL_ROWS)
            set(f, draw(LARGE_ROWS / 2, LARGE_ROWS) >> draw(0, 2));
        else
            set(f, low + draw(0, (f->usual - low) >> (f->usual > FEW_VALUES ? DRAW_FROM(shifts) : 0)));
    }
}

void stretch_fields(const field *fields)
{
    static const int counts[] = {0, 0, 0, 0, 0, 1, 2, 4};
    for (int count = trial.large ? 0 : DRAW_FROM(counts); count > 0; count--) {
        const field *f = draw_field(fields);
        set(f, clamped(f, draw_extreme()));
        /* A huge count costs nothing beside a zero one, nor does the huge stride of a single row. */
        for (const field *other = fields; other->name; other++)
            if (other != f && other->usual > FEW_VALUES && get(other) <= other->usual && draw(0, 1))
                set(other, clamped(other, draw(0, 1)));
    }
}

void clamp_fields(const field *fields)
{
    for (const field *f = fields; f->name; f++)
        set(f, clamped(f, get(f)));
}

bool break_field(const field *fields)
{
    const field *f = draw_field(fields);
    const int64_t before = get(f);
    set(f, draw(0, 1) ? draw_extreme() : (int64_t)(draw(0, 1) ? (uint64_t)f->min - 1 : (uint64_t)f->max + 1));
    if (get(f) != clamped(f, get(f)))
        return true;
    set(f, before);
    return false;
}

void print_fields(const field *fields)
{
    for (const field *f = fields; f->name; f++)
        (void)fprintf(stderr, "  %s = %lld\n", f->name, (long long)get(f));
}
