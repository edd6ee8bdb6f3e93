/* What a program with fixed memory relies on: a size for the largest counts serves every call within them. */
#include "internal.h"

enum { WALKS = 300, STEPS = 100, LARGEST_BITS = 22 };

/* -1 if the query is refused. */
static int64_t workspace_bytes(void)
{
    int64_t bytes = -1;
    current.op->workspace_size(current.context, current.args, &bytes);
    return bytes;
}

static const array *input_named(const char *name)
{
    for (const array *a = current.arrays; a->name; a++)
        if (!(a->flags & WRITTEN) && strcmp(a->name, name) == 0)
            return a;
    return NULL;
}

void assert_sized_without_map(int64_t bytes)
{
    const array *map = input_named("map");
    if (!map)
        return;
    const void *real = pointer_of(map);
    point(map, NULL);
    assert_in_range(workspace_bytes(), bytes, INT64_MAX);
    point(map, real);
}

static bool is_count(const field *f)
{
    return f->kind == FIELD_SIZE || f->max == LW_MAX_ROWS;
}

/* Often by one, or to just around another count, where a plan may change its method. */
static int64_t next_value(const field *f)
{
    const int64_t value = get_field(f), other = get_field(draw_argument(current.op->fields));
    if (one_in(2) && other > value)
        return other - random_int(0, other > value + 1);
    return value + (one_in(2) ? 1 : random_int(1, 1 + 2 * value));
}

static void walk(void)
{
    int64_t bytes = workspace_bytes();
    for (int step = 0; step < STEPS; step++) {
        const field *f = draw_argument(current.op->fields);
        const int64_t before = get_field(f), after = next_value(f);
        if (!is_count(f) || !before || after > f->max || after >> LARGEST_BITS)
            continue; /* 0 may stand for "any" */
        set_field(f, after);
        const int64_t grown = workspace_bytes();
        if (grown < 0)
            set_field(f, before);
        else if (grown < bytes)
            finding("the workspace fell from %lld to %lld bytes as %s grew from %lld", (long long)bytes,
                    (long long)grown, member_name(f->name), (long long)before);
        else
            bytes = grown;
    }
}

void sizes_never_fall(const test_operator *op, shape sizes)
{
    for (int i = 0; op->workspace_size && i < WALKS; i++) {
        variant v = random_variant((lw_dtype)draw(LW_FLOAT32, last_dtype(op)));
        v.absent = one_in(2) ? 0 : random_int(0, 15);
        make(op, v, sizes);
        if (input_named("map"))
            point(input_named("map"), NULL);
        test_pool pool = {.threads = one_in(2) ? 1 : (int32_t)random_int(2, 64)};
        const lw_isa isa = (lw_isa)random_int(LW_ISA_GENERIC, LAST_ISA);
        lw_context *context = pool_context(lw_isa_available(isa) ? isa : lw_context_isa(NULL), &pool);
        current.context = context;
        walk();
        lw_context_destroy(context);
        reset_case();
    }
}
