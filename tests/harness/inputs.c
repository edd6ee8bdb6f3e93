/* Seeded random numbers, and arrays made of them. */
#include "internal.h"

enum {
    INPUT_FILL = 0xff,  /* between rows: NaN or -1, so that a stray read shows */
    OUTPUT_FILL = 0x7b, /* large and finite in every type, so that an element left unwritten shows */
};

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

void shuffle(void *array, lw_index_type type, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        const int64_t other = random_int(0, i), value = ref_load_index(array, type, i);
        set_index(array, type, i, ref_load_index(array, type, other));
        set_index(array, type, other, value);
    }
}

variant random_variant(lw_dtype dtype)
{
    variant v = {.dtype = dtype, .layout = STRIDED};
    v.index_type = one_in(2) ? LW_INDEX_INT32 : LW_INDEX_INT64;
    v.specials = one_in(4);
    return v;
}

variant any_variant(void)
{
    return random_variant((lw_dtype)random_int(LW_FLOAT32, LW_BFLOAT16));
}

int64_t pick_stride(variant v, int64_t cols)
{
    if (v.layout == WIDE)
        return WIDE_BYTES / ref_dtype_bytes(v.dtype) * (one_in(2) ? 1 : -1);
    if (v.layout == CONTIGUOUS || one_in(2))
        return 0;
    const int64_t padded = cols + (one_in(3) ? 0 : random_int(1, 9));
    return one_in(2) ? padded : -padded;
}

static void *new_array(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride, int fill)
{
    const int64_t item = ref_dtype_bytes(dtype), step = (stride ? llabs(stride) : cols) * item;
    if (rows == 0 || cols == 0)
        return one_in(2) ? NULL : new_buffer(0, item, fill);
    assert_true(step < WIDE_BYTES || (step == WIDE_BYTES && rows == 2));
    char *lowest =
        step == WIDE_BYTES ? new_wide_rows(cols * item, fill) : new_buffer((rows - 1) * step + cols * item, item, fill);
    return stride < 0 ? lowest + (rows - 1) * step : lowest;
}

static double random_value(variant v)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY, -INFINITY, 0.0, -0.0};
    if (v.dtype == LW_INT32 || v.dtype == LW_INT16)
        return (double)random_int(INT32_MIN, INT32_MAX);
    if (!v.specials)
        return random_real(-4, 4);
    return one_in(12) ? specials[random_int(0, COUNT(specials) - 1)] : (double)random_int(-3, 3);
}

void *new_input(variant v, int64_t rows, int64_t cols, int64_t stride)
{
    void *array = new_array(v.dtype, rows, cols, stride, INPUT_FILL);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            ref_store(array, v.dtype, row * (stride ? stride : cols) + col, random_value(v));
    return array;
}

void *new_indices(variant v, int64_t rows, int64_t cols, int64_t stride, int64_t low, int64_t high)
{
    void *array = new_array(ref_index_dtype(v.index_type), rows, cols, stride, INPUT_FILL);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            set_index(array, v.index_type, row * (stride ? stride : cols) + col, random_int(low, high));
    return array;
}

static int compare_int32(const void *a, const void *b)
{
    return (*(const int32_t *)a > *(const int32_t *)b) - (*(const int32_t *)a < *(const int32_t *)b);
}

static int compare_int64(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

void *new_offsets(variant v, int64_t count, int64_t low, int64_t high)
{
    void *array = new_indices(v, count, 1, 0, low, high);
    const bool wide = v.index_type == LW_INDEX_INT64;
    if (array)
        qsort(array, (size_t)count, wide ? sizeof(int64_t) : sizeof(int32_t), wide ? compare_int64 : compare_int32);
    return array;
}

void *new_output(lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride)
{
    return new_array(dtype, rows, cols, stride, OUTPUT_FILL);
}

void *array_of(lw_dtype dtype, value_list values)
{
    void *array = new_array(dtype, values.count, 1, 0, INPUT_FILL);
    for (int64_t i = 0; i < values.count; i++)
        ref_store(array, dtype, i, values.at[i]);
    return array;
}

void set_value(const void *array, lw_dtype dtype, int64_t i, double value)
{
    ref_store((void *)array, dtype, i, value);
}

void set_index(const void *array, lw_index_type type, int64_t i, int64_t value)
{
    if (!array)
        abort();
    if (type == LW_INDEX_INT64)
        ((int64_t *)array)[i] = value;
    else
        ((int32_t *)array)[i] = (int32_t)value;
}
