/* Between a storage type and fp32. Any family may put these in its table. */
#ifndef LW_VECTOR_CONVERT_H
#define LW_VECTOR_CONVERT_H

#include "core/variants.h"

typedef void lw_to_float_fn(float *to, const void *from, int64_t count);
typedef void lw_from_float_fn(void *to, const float *from, int64_t count);

lw_to_float_fn LW_VARIANTS(to_float, LW_FLOATS);
lw_from_float_fn LW_VARIANTS(from_float, LW_FLOATS);

#endif
