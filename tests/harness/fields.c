/* The integer members of an argument struct: as a shape gives them, ordinary or extreme. */
#include "internal.h"

enum { LARGE_ROWS = 1 << 15, FEW_VALUES = 16 };

const char *member_name(const char *expression)
{
    const char *name = expression + strlen(expression);
    while (name > expression && !strchr(".*>", name[-1]))
        name--;
    return name;
}

int64_t get_field(const field *f)
{
    return f->bytes == sizeof(int32_t) ? *(int32_t *)f->address : *(int64_t *)f->address;
}

void set_field(const field *f, int64_t value)
{
    set_index(f->address, f->bytes == sizeof(int32_t) ? LW_INDEX_INT32 : LW_INDEX_INT64, 0, value);
}

int64_t clamped(const field *f, int64_t value)
{
    return value < f->min ? f->min : value > f->max ? f->max : value;
}

/* Most sizes are far below the usual limit, which keeps calls short. But one 0 among many empties the call. */
static int64_t ordinary(const field *f)
{
    static const int shifts[] = {5, 3, 2, 0};
    if (current.large && f->usual == USUAL_ROWS)
        return draw(LARGE_ROWS / 2, LARGE_ROWS) >> draw(0, 2);
    const int64_t low = clamped(f, 0);
    const int64_t value = low + draw(0, (f->usual - low) >> (f->usual > FEW_VALUES ? DRAW_FROM(shifts) : 0));
    return !value && f->kind == FIELD_SIZE && f->usual && fuzzing() ? draw(0, 1) : value;
}

static int64_t unless_given(const field *f)
{
    if (f->kind == FIELD_DTYPE && !fuzzing())
        return current.variant.dtype;
    if (f->kind == FIELD_INDEX_TYPE && !fuzzing())
        return current.variant.index_type;
    return current.variant.layout == CONTIGUOUS ? clamped(f, 0) : ordinary(f);
}

void draw_fields(const field *fields, shape sizes)
{
    for (const field *f = fields; f->name; f++) {
        if (!sizes || *sizes == SHAPE_END) {
            set_field(f, unless_given(f));
        } else {
            const int64_t size = *sizes++;
            assert_true(size != EVERY);
            set_field(f, size == ANY ? ordinary(f) : size < 0 ? random_int(1, -size) : size);
        }
    }
}

const field *draw_argument(const field *fields)
{
    int64_t count = 1;
    while (fields[count].name)
        count++;
    int64_t i = draw(0, count - 1);
    while (fields[i].kind == FIELD_KNOB)
        i = (i + 1) % count;
    return &fields[i];
}

void stretch_fields(const field *fields)
{
    static const int counts[] = {0, 0, 0, 0, 0, 1, 2, 4};
    for (int count = current.large ? 0 : DRAW_FROM(counts); count > 0; count--) {
        const field *f = draw_argument(fields);
        set_field(f, clamped(f, draw_extreme()));
        /* A huge count costs nothing beside a zero one. */
        for (const field *other = fields; other->name; other++)
            if (other != f && other->usual > FEW_VALUES && get_field(other) <= other->usual && draw(0, 1))
                set_field(other, clamped(other, draw(0, 1)));
    }
}
