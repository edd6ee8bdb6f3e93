/* The arrays of a call: their strides, their places and their elements. */
#include "internal.h"

enum {
    STEPS_PER_ELEMENT = 16, /* to draw it, and to load or compare it */
    OPAQUE_ALIGNMENT = 8,
    INPUT_FILL = 0xff,  /* between rows: NaN or -1, so that a stray read shows */
    OUTPUT_FILL = 0x7b, /* large and finite in every type, so that an element left unwritten shows */
};

void set_value(const void *data, lw_dtype dtype, int64_t i, double value)
{
    ref_store((void *)data, dtype, i, value);
}

void set_index(const void *data, lw_index_type type, int64_t i, int64_t value)
{
    if (!data)
        abort();
    if (type == LW_INDEX_INT64)
        ((int64_t *)data)[i] = value;
    else
        ((int32_t *)data)[i] = (int32_t)value;
}

array *array_at(const void *pointer_address)
{
    for (array *a = current.arrays; a->name; a++)
        if (a->member == pointer_address)
            return a;
    return NULL;
}

char *pointer_of(const array *a)
{
    char *pointer;
    memcpy(&pointer, a->member, sizeof pointer);
    return pointer;
}

void point(const array *a, const void *pointer)
{
    memcpy(a->member, &pointer, sizeof pointer);
}

/* Whether the member is among the last `bytes` of the struct. */
static bool ends_struct(const void *address, size_t bytes)
{
    return (uintptr_t)current.args + current.op->args_bytes - 1 - (uintptr_t)address < bytes;
}

bool is_passed(const array *a)
{
    return a->rows && ends_struct(a->member, current.op->args_bytes) && pointer_of(a) == a->data;
}

lw_index_type index_type_of(const array *a)
{
    return a->dtype == REF_INT64 ? LW_INDEX_INT64 : LW_INDEX_INT32;
}

int64_t extent_bytes(const array *a)
{
    const int64_t reach = times(a->rows - 1, llabs(a->step_bytes));
    return !a->rows ? 0 : reach > INT64_MAX - a->row_bytes ? INT64_MAX : reach + a->row_bytes;
}

/* ---- Elements ---- */

double any_value(int64_t row, int64_t col)
{
    (void)row, (void)col;
    static const double specials[] = {NAN, INFINITY, -INFINITY, -INFINITY, 0.0, -0.0};
    if (!current.variant.specials)
        return random_real(-4, 4);
    return one_in(12) ? specials[random_int(0, COUNT(specials) - 1)] : (double)random_int(-3, 3);
}

static double any_integer(int64_t row, int64_t col)
{
    (void)row, (void)col;
    return (double)random_int(INT32_MIN, INT32_MAX);
}

void fill(void *input, element_fn *element)
{
    const array *a = array_at(input);
    for (int64_t row = 0; row < a->rows; row++)
        for (int64_t col = 0; col < a->cols; col++)
            ref_store(a->data + row * a->step_bytes, a->dtype, col, element(row, col));
}

void give(void *input, value_list values)
{
    const array *a = array_at(input);
    assert_int_equal(values.count, a->rows * a->cols);
    for (int64_t i = 0; i < values.count; i++)
        ref_store(a->data + i / a->cols * a->step_bytes, a->dtype, i % a->cols, values.at[i]);
}

static int compare_indices(const void *a, const void *b, void *type)
{
    const int64_t x = ref_load_index(a, *(lw_index_type *)type, 0), y = ref_load_index(b, *(lw_index_type *)type, 0);
    return (x > y) - (x < y);
}

static int64_t next_index(const array *a, int64_t row, int64_t col)
{
    if (a->index)
        return a->index(row, col);
    return a->flags & PERMUTATION ? row : random_int(0, a->high > 0 ? a->high : 0);
}

static void fill_indices(const array *a)
{
    lw_index_type type = index_type_of(a);
    for (int64_t row = 0; row < a->rows; row++)
        for (int64_t col = 0; col < a->cols; col++)
            set_index(a->data + row * a->step_bytes, type, col, next_index(a, row, col));
    if (a->flags & (SORTED | RISING))
        qsort_r(a->data, (size_t)a->rows, (size_t)a->row_bytes, compare_indices, &type);
    if (a->flags & SPANNING && a->rows) {
        set_index(a->data, type, 0, 0);
        set_index(a->data, type, a->rows - 1, a->high);
    }
    if (a->flags & PERMUTATION)
        shuffle(a->data, type, a->rows);
}

/* ---- Places ---- */

static int64_t draw_stride(const array *a)
{
    const stride_layout layout = current.variant.layout;
    if (layout == WIDE) {
        assert_int_equal(a->rows, 2);
        return WIDE_BYTES / a->alignment * (one_in(2) ? 1 : -1);
    }
    if (ends_struct(a->stride, current.cut))
        return 0;
    if (mistake(a->rows > 1 ? 64 : 4)) /* a single row may have any */
        return draw_extreme();
    if (a->cols > LW_MAX_CHANNELS || !vary(2))
        return 0;
    const int64_t padding = draw(0, 2) ? draw(1, fuzzing() ? 2 * a->cols + 9 : 9) : 0;
    return (mistake(8) ? draw(0, a->cols) : a->cols + padding) * (draw(0, 1) ? -1 : 1);
}

/* The input that an output is to lie on, or NULL. */
static const array *draw_twin(const array *output)
{
    const array *twin = NULL;
    for (array *a = current.arrays; a->name; a++)
        if (current.variant.in_place && output->flags & WRITTEN && output->flags & a->flags & IN_PLACE)
            twin = twin && draw(0, 1) ? twin : a;
    return twin;
}

/* Sets the bytes of a row and of a step, and leaves no rows to an array that can't be allocated. */
static void measure(array *a)
{
    a->row_bytes = times(a->cols, a->alignment);
    a->step_bytes = a->stride && *a->stride && a->rows > 1 ? times(*a->stride, a->alignment) : a->row_bytes;
    if (!a->rows || !a->cols) {
        a->rows = 0;
    } else if (a->step_bytes == INT64_MIN || extent_bytes(a) == INT64_MAX) {
        current.overflowed = true;
        require(false);
        a->rows = 0;
    } else {
        require(!(a->flags & WRITTEN) || llabs(a->step_bytes) >= a->row_bytes);
        if (!afford(extent_bytes(a)) || !afford(times(times(a->rows, a->cols), STEPS_PER_ELEMENT)))
            a->rows = 0;
    }
}

static char *place(const array *a)
{
    const int content = a->flags & WRITTEN ? OUTPUT_FILL : INPUT_FILL;
    char *lowest = a->rows && llabs(a->step_bytes) == WIDE_BYTES ? new_wide_rows(a->row_bytes, content)
                                                                 : new_buffer(extent_bytes(a), a->alignment, content);
    return a->rows && a->step_bytes < 0 ? lowest - (a->rows - 1) * a->step_bytes : lowest;
}

/* Takes the place of an earlier array of the same member. */
static void record(array a)
{
    array *slot = current.arrays;
    while (slot->name && slot->member != a.member)
        slot++;
    a.name = member_name(a.name);
    *slot = a;
    point(&a, a.data);
}

void add_array(array a)
{
    if (a.flags & OPTIONAL && current.variant.absent >> current.num_optional++ & 1)
        return;
    a.flags |= a.role | (a.flags & OPTIONAL ? NULLABLE : 0);
    a.dtype = a.flags & INDEXES ? ref_index_dtype(a.dtype) : a.dtype;
    a.alignment = ref_dtype_bytes(a.dtype);
    const array *twin = draw_twin(&a);
    if (a.stride)
        *a.stride = twin ? *twin->stride : draw_stride(&a);
    measure(&a);
    a.data = twin ? twin->data : place(&a);
    record(a);

    if (a.flags & INDEXES)
        fill_indices(&a);
    else if (!(a.flags & WRITTEN))
        fill(a.member, a.element ? a.element : a.dtype <= LW_BFLOAT16 ? any_value : any_integer);
    /* An empty array may be NULL, unless that has a meaning of its own. */
    if (!a.rows && arrays_are_real() && !(a.flags & NULLABLE) && !vary(2))
        point(&a, NULL);
}

void *new_bytes(int64_t bytes)
{
    return new_buffer(bytes, OPAQUE_ALIGNMENT, OUTPUT_FILL);
}

void add_opaque(array a, const void *from)
{
    a.flags |= a.role;
    memcpy((char *)a.member + sizeof(void *), &a.cols, sizeof a.cols);
    a.rows = a.cols > 0 && (from || afford(a.cols / (a.flags & SCRATCH ? 8 : 4)));
    a.row_bytes = a.step_bytes = a.rows * a.cols;
    a.alignment = a.flags & SCRATCH ? 1 : OPAQUE_ALIGNMENT;
    a.data = a.flags & SCRATCH ? new_scratch(a.row_bytes) : new_bytes(a.row_bytes);
    if (from)
        memcpy(a.data, from, (size_t)a.row_bytes);
    record(a);
}
