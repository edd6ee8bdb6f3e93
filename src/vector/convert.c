#include "vector/convert.h"

#include "vector/template.h"

LW_INLINE void widen(float *to, const elem *from, span s)
{
    FOR_EACH_VEC(v, s)
        span_store_f32(to, s, v, span_load(from, s, v));
}

LW_INLINE void narrow(elem *to, const float *from, span s)
{
    FOR_EACH_VEC(v, s)
        span_store(to, s, v, span_load_f32(from, s, v));
}

void KERNEL(to_float)(float *to, const void *from, int64_t count)
{
    FOR_EACH_SPAN(count, widen, to, from);
}

void KERNEL(from_float)(void *to, const float *from, int64_t count)
{
    FOR_EACH_SPAN(count, narrow, to, from);
}
