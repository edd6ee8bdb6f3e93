/* Arrays that are as large as the arguments say, and no larger, so that AddressSanitizer sees a stray access. */
#include "internal.h"

enum {
    SMALL_STEPS = 1 << 18,
    LARGE_STEPS = 1 << 24,
    STEPS_PER_ELEMENT = 16, /* to draw it, and to load or compare it */
    LINE_BYTES = 64,
    INPUT_FILL = 0xff,  /* between rows: NaN or -1 */
    OUTPUT_FILL = 0x7b, /* large and finite in every type */
};

int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

bool afford(int64_t steps)
{
    trial.too_large |= steps > (trial.large ? LARGE_STEPS : SMALL_STEPS);
    return !trial.too_large;
}

bool arrays_are_real(void)
{
    return !trial.too_large && !trial.overflowed;
}

void *allocate(int64_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, LINE_BYTES, (size_t)bytes) != 0)
        finding("no memory for %lld bytes", (long long)bytes);
    return memory;
}

void *duplicate(const void *from, int64_t bytes)
{
    return memcpy(allocate(bytes), from, (size_t)bytes);
}

int64_t extent_bytes(const array *a)
{
    const int64_t reach = times(a->rows - 1, llabs(a->step_bytes));
    return !a->rows ? 0 : reach > INT64_MAX - a->row_bytes ? INT64_MAX : reach + a->row_bytes;
}

char *lowest_byte(const array *a)
{
    return a->step_bytes < 0 ? a->data + (a->rows - 1) * a->step_bytes : a->data;
}

/* The array ends where its allocation does. Scratch mostly starts just past a line, where aligning it loses the most.
 */
static array *place(array a)
{
    if (trial.num_arrays == COUNT(trial.arrays))
        finding("too many arrays");
    const int64_t lead = a.alignment * (one_in(2) ? (a.flags & SCRATCH) != 0 : random_int(0, 7));
    a.bytes = lead + extent_bytes(&a);
    a.memory = allocate(a.bytes);
    memset(a.memory, a.flags & WRITTEN && (!(a.flags & SCRATCH) || one_in(2)) ? OUTPUT_FILL : INPUT_FILL,
           (size_t)a.bytes);
    a.data = a.step_bytes < 0 ? a.memory + a.bytes - a.row_bytes : a.memory + lead;
    trial.arrays[trial.num_arrays] = a;
    return &trial.arrays[trial.num_arrays++];
}

static array *new_array(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags)
{
    const int64_t item = ref_dtype_bytes(dtype);
    const array empty = {.alignment = item, .dtype = dtype, .flags = flags};
    if (!rows || !cols)
        return place(empty);

    array a = empty;
    a.rows = rows;
    a.row_bytes = times(cols, item);
    a.step_bytes = stride && rows > 1 ? times(stride, item) : a.row_bytes;
    if (a.step_bytes == INT64_MIN || extent_bytes(&a) == INT64_MAX) {
        trial.overflowed = true;
        require(false);
        return place(empty);
    }
    require(!(flags & WRITTEN) || llabs(a.step_bytes) >= a.row_bytes);
    return place(afford(extent_bytes(&a)) && afford(times(times(rows, cols), STEPS_PER_ELEMENT)) ? a : empty);
}

/* An empty array may be NULL, unless that has a meaning of its own. */
static void *pointer_to(const array *a)
{
    return !a->rows && arrays_are_real() && !(a->flags & OPTIONAL) && one_in(2) ? NULL : a->data;
}

double any_value(int64_t row, int64_t col)
{
    (void)row, (void)col;
    static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0};
    if (!trial.specials)
        return random_real(-4, 4);
    return one_in(24) ? specials[random_int(0, COUNT(specials) - 1)] : (double)random_int(-3, 3);
}

void *input_of(element_fn *element, lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags)
{
    array *a = new_array(dtype, rows, cols, stride, flags);
    a->element = element;
    for (int64_t row = 0; row < a->rows; row++)
        for (int64_t col = 0; col < cols; col++)
            ref_store(a->data + row * a->step_bytes, dtype, col, element(row, col));
    return pointer_to(a);
}

void *input(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags)
{
    return input_of(any_value, dtype, rows, cols, stride, flags);
}

void *indices(element_fn *element, lw_index_type type, int64_t rows, int64_t cols, int64_t stride)
{
    return input_of(element, ref_index_dtype(type), rows, cols, stride, INDICES);
}

void *output(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int flags)
{
    return pointer_to(new_array(dtype, rows, cols, stride, flags | WRITTEN));
}

void *new_opaque(int64_t bytes, int flags)
{
    const array a = {.rows = bytes > 0,
                     .row_bytes = bytes,
                     .step_bytes = bytes,
                     .alignment = flags & SCRATCH ? 1 : 8,
                     .dtype = REF_UINT8,
                     .flags = flags,
                     .opaque = true};
    return place(a)->data;
}

void *opaque_input(const void *from, int64_t bytes, int64_t header_bytes, int flags)
{
    void *copy = memcpy(new_opaque(bytes, flags), from, (size_t)bytes);
    array_at(copy)->header_bytes = header_bytes;
    return copy;
}

void *opaque_output(int64_t bytes)
{
    return new_opaque(afford(bytes / 4) ? bytes : 0, WRITTEN);
}

array *array_at(const void *address)
{
    for (array *a = trial.arrays; a < trial.arrays + trial.num_arrays; a++)
        if ((uintptr_t)address - (uintptr_t)a->memory < (uintptr_t)a->bytes)
            return a;
    finding("an output lies outside every array");
}

void release_arrays(void)
{
    while (trial.num_arrays > 0) {
        const array *a = &trial.arrays[--trial.num_arrays];
        free(a->memory);
        free(a->before);
        free(a->after);
    }
}
