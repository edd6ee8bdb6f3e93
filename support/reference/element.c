/* Elements of any type as doubles. The 16-bit floats are converted by arithmetic, independently of the library. */
#include "internal.h"

/* fp16 has 10 fraction bits and bf16 has 7; the sign takes one bit and the exponent the rest. */
static int fraction_bits(lw_dtype dtype)
{
    return dtype == LW_FLOAT16 ? 10 : 7;
}

static double power_of_two(int exponent)
{
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double decode(uint16_t code, int bits)
{
    const int one = 1 << bits, top = 0x7fff >> bits, bias = top / 2;
    const int exponent = (code & 0x7fff) >> bits, fraction = code & (one - 1);
    double magnitude;
    if (exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = fraction * power_of_two(1 - bias - bits);
    else
        magnitude = (one + fraction) * power_of_two(exponent - bias - bits);
    return code & 0x8000 ? -magnitude : magnitude;
}

static uint16_t encode(double value, int bits)
{
    const int top = 0x7fff >> bits, bias = top / 2, sign = signbit(value) ? 0x8000 : 0;
    const double magnitude = fabs(value);
    if (isnan(value))
        return 0x7fff;
    if (magnitude >= power_of_two(bias + 1))
        return (uint16_t)(sign | top << bits);
    const int exponent = magnitude < power_of_two(1 - bias) ? 1 - bias : ilogb(magnitude);
    /* The leading one, and a carry out of the fraction, each add one to the exponent field. */
    const int significand = (int)rint(magnitude * power_of_two(bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << bits) + significand));
}

lw_dtype ref_index_dtype(lw_index_type type)
{
    return type == LW_INDEX_INT64 ? REF_INT64 : LW_INT32;
}

int64_t ref_dtype_bytes(lw_dtype dtype)
{
    if (dtype == REF_INT64)
        return 8;
    if (dtype == REF_UINT8 || dtype == LW_INT8)
        return 1;
    return dtype == LW_FLOAT32 || dtype == LW_INT32 ? 4 : 2;
}

int64_t ref_load_index(const void *array, lw_index_type type, int64_t i)
{
    return type == LW_INDEX_INT64 ? ((const int64_t *)array)[i] : ((const int32_t *)array)[i];
}

double ref_load(const void *array, lw_dtype dtype, int64_t i)
{
    switch (dtype) {
    case LW_FLOAT32:
        return ((const float *)array)[i];
    case LW_INT32:
        return ((const int32_t *)array)[i];
    case LW_INT16:
        return ((const int16_t *)array)[i];
    case LW_INT8:
        return ((const int8_t *)array)[i];
    case REF_INT64:
        return (double)((const int64_t *)array)[i];
    case REF_UINT8:
        return ((const uint8_t *)array)[i];
    default:
        return decode(((const uint16_t *)array)[i], fraction_bits(dtype));
    }
}

void ref_store(void *array, lw_dtype dtype, int64_t i, double value)
{
    switch (dtype) {
    case LW_FLOAT32:
        ((float *)array)[i] = (float)value;
        break;
    case LW_INT32:
        ((uint32_t *)array)[i] = (uint32_t)(int64_t)value;
        break;
    case LW_INT16:
        ((uint16_t *)array)[i] = (uint16_t)(int64_t)value;
        break;
    case REF_INT64:
        ((int64_t *)array)[i] = (int64_t)value;
        break;
    case LW_INT8:
    case REF_UINT8:
        ((uint8_t *)array)[i] = (uint8_t)(int64_t)value;
        break;
    default:
        ((uint16_t *)array)[i] = encode(value, fraction_bits(dtype));
    }
}
