/* The storage type that a kernel is compiled for: `elem`, and its loads and stores. Floats widen to fp32. An int16 sits
 * in the upper half of its lane, where 32-bit arithmetic wraps just as it should. An int8 is a number like a float. */
#ifndef LW_VECTOR_ELEMENT_H
#define LW_VECTOR_ELEMENT_H

#if defined(LW_ELEM_F32)
typedef float elem;
#elif defined(LW_ELEM_I8)
typedef int8_t elem;
#elif defined(LW_ELEM_I32)
typedef uint32_t elem;
#else
typedef uint16_t elem;
#endif

#if defined(LW_ELEM_I32) || defined(LW_ELEM_I16) || defined(LW_ELEM_I8)
#define LW_ELEM_IS_INTEGER
#endif

LW_INLINE vec elem_load(const elem *from, int lanes)
{
#if defined(LW_ELEM_F32) || defined(LW_ELEM_I32)
    return vec_load_bytes(from, lanes * 4);
#elif defined(LW_ELEM_I8)
    int8_t some[VEC_LANES] = {0};
    return vec_from_int(vec_load_int8(lanes < VEC_LANES ? memcpy(some, from, (size_t)lw_max(lanes, 0)) : from));
#elif defined(LW_ELEM_F16)
    return vec_from_f16(vec_half_load_bytes(from, lanes * 2));
#else
    return vec_from_upper_halves(vec_half_load_bytes(from, lanes * 2));
#endif
}

LW_INLINE void elem_store(elem *to, vec value, int lanes)
{
#if defined(LW_ELEM_F32) || defined(LW_ELEM_I32)
    vec_store_bytes(to, value, lanes * 4);
#elif defined(LW_ELEM_I8)
    /* It saturates, and NaN becomes 0. Adding 1.5 * 2^23 rounds to nearest even, into the low bits. */
    int8_t some[VEC_LANES];
    value = vec_max_fast(vec_set(INT8_MIN), vec_select(vec_equal(value, value), value, vec_zero()));
    value = vec_select(vec_less(value, vec_set(INT8_MAX)), value, vec_set(INT8_MAX));
    vec_store_int8(lanes < VEC_LANES ? some : to,
                   vec_int_add(vec_add(value, vec_set(0x1.8p23F)), vec_int_set(-0x4B400000U)));
    if (lanes < VEC_LANES)
        memcpy(to, some, (size_t)lw_max(lanes, 0));
#elif defined(LW_ELEM_F16)
    vec_half_store_bytes(to, vec_to_f16(value), lanes * 2);
#elif defined(LW_ELEM_BF16)
    /* To nearest even: add just under a half, and one more if the kept bits are odd. The carry could ruin a NaN. */
    const vec odd = vec_and(vec_int_shift_right(value, 16), vec_int_set(1));
    const vec rounded = vec_int_add(vec_int_add(value, vec_int_set(0x7FFF)), odd);
    const vec result = vec_select(vec_equal(value, value), rounded, vec_int_set(0x7FC00000));
    vec_half_store_bytes(to, vec_upper_halves(result), lanes * 2);
#else
    vec_half_store_bytes(to, vec_upper_halves(value), lanes * 2);
#endif
}

#ifndef LW_ELEM_IS_INTEGER
LW_INLINE float elem_get(const elem *from)
{
#ifdef LW_ELEM_F32
    return *from;
#else
    return vec_first(elem_load(from, 1));
#endif
}
#endif

#endif
