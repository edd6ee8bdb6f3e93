#include "limits/limits.h"

#include <string.h>

extern const vector_limits limits_128, limits_256, limits_512;

const vector_limits *limits_for(lw_isa isa)
{
    switch (isa) {
#ifdef __x86_64__
    case LW_ISA_AVX512:
        return &limits_512;
    case LW_ISA_AVX2:
        return &limits_256;
#endif
    default:
        return &limits_128;
    }
}

void limit_copy(void *out, const void *data, int64_t bytes)
{
    memcpy(out, data, bytes);
}

void limit_fill(void *out, int64_t bytes)
{
    memset(out, 0, bytes);
}
