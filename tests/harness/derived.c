/* The tests that follow from a description. Each runs on one of its lists of shapes. */
#include "internal.h"

lw_dtype last_dtype(const test_operator *op)
{
    for (const field *f = op->fields; f->name; f++)
        if (f->kind == FIELD_DTYPE)
            return (lw_dtype)f->max;
    return LW_FLOAT32;
}

typedef struct options {
    bool in_place;
    int64_t all_absent;
} options;

/* Checks the call with all its arrays apart, and returns what else it allows. */
static options check_whole(const test_operator *op, variant v, shape sizes)
{
    make(op, v, sizes);
    options allowed = {.all_absent = (INT64_C(1) << current.num_optional) - 1};
    for (array *a = current.arrays; a->name; a++)
        allowed.in_place |= (a->flags & IN_PLACE) != 0;
    check();
    return allowed;
}

static void check_options(const test_operator *op, lw_dtype dtype, shape sizes, bool in_place, int64_t absent)
{
    variant v = random_variant(dtype);
    v.in_place = in_place;
    v.absent = absent;
    check_shape(op, v, sizes);
}

static void every_dtype(const test_operator *op, shape sizes)
{
    check_shape(op, PLAIN, sizes);
    for (lw_dtype dtype = LW_FLOAT32; dtype <= last_dtype(op); dtype++) {
        const options allowed = check_whole(op, random_variant(dtype), sizes);
        if (allowed.in_place)
            check_options(op, dtype, sizes, true, 0);
        if (allowed.all_absent)
            check_options(op, dtype, sizes, false, random_int(1, allowed.all_absent));
    }
}

static void every_option(const test_operator *op, shape sizes)
{
    const options allowed = check_whole(op, PLAIN, sizes);
    for (lw_dtype dtype = LW_FLOAT32; dtype <= last_dtype(op); dtype++)
        for (int64_t absent = 0; absent <= allowed.all_absent; absent++)
            for (int in_place = 0; in_place <= allowed.in_place; in_place++)
                check_options(op, dtype, sizes, in_place, absent);
}

static void offsets_past_int32(const test_operator *op, shape sizes)
{
    for (lw_dtype dtype = LW_FLOAT32; dtype <= last_dtype(op); dtype++)
        check_shape(op, (variant){.dtype = dtype, .layout = WIDE}, sizes);
}

/* A call in place shows a part that is done twice. */
static void threads(const test_operator *op, shape sizes)
{
    variant v = random_variant((lw_dtype)draw(LW_FLOAT32, last_dtype(op)));
    v.specials &= v.dtype != LW_FLOAT32;
    v.in_place = draw(0, 2) > 0;
    make(op, v, sizes);
    check_threaded(0);
}

/* Finite fp32 values show the order of a sum best. These calls are large, so a small crowd will do. */
static void crowded_threads(const test_operator *op, shape sizes)
{
    make(op, (variant){.layout = STRIDED}, sizes);
    check_threaded(3);
}

const derived_test derived_tests[DERIVED_TESTS] = {
    {"shapes", offsetof(shape_lists, checked), .run = every_dtype},
    {"options", offsetof(shape_lists, small), .run = every_option},
    {"offsets_past_int32", offsetof(shape_lists, wide), .run = offsets_past_int32},
    {"threads", offsetof(shape_lists, large), .run = threads},
    {"crowded_threads", offsetof(shape_lists, large), .run = crowded_threads, .first_shape_only = true},
    {"refusals", offsetof(shape_lists, small), .run = every_refusal},
    {"sizes_never_fall", offsetof(shape_lists, small), .run = sizes_never_fall},
};

const shape *shapes_for(const derived_test *test, const test_operator *op)
{
    return *(const shape *const *)((const char *)op->shapes + test->shapes_offset);
}

/* Runs the test once for each value of each EVERY from `column` on. `sizes` holds the columns before it. */
static void sweep(const derived_test *test, const test_operator *op, shape given, int64_t *sizes, int column)
{
    for (; given[column] != EVERY; column++) {
        sizes[column] = given[column];
        if (given[column] == SHAPE_END) {
            test->run(op, sizes);
            return;
        }
    }
    const field *f = &op->fields[column];
    for (sizes[column] = f->min; sizes[column] <= f->usual && sizes[column] <= MAX_WIDTH; sizes[column]++)
        sweep(test, op, given, sizes, column + 1);
}

void run_derived(const derived_test *test, const test_operator *op)
{
    const shape *shapes = shapes_for(test, op);
    int64_t sizes[MAX_ARGS_WORDS];
    for (size_t i = 0; shapes[i] && !(i && test->first_shape_only); i++)
        sweep(test, op, shapes[i], sizes, 0);
}
