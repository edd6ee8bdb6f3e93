/* The values that programs have compiled in. They are in no function's type, so abidiff cannot see them. */
#include <lanewise/lanewise.h>
#include <lanewise/openmp.h>

#define HOLDS(condition) _Static_assert(condition, #condition)

HOLDS(LW_MAX_DIMS == 4);
HOLDS(LW_MAX_ROWS >= 2147483647 && LW_MAX_CHANNELS >= 1048576 && LW_MAX_TAPS >= 32768 && LW_MAX_THREADS >= 4096);
HOLDS(LW_OK == 0 && LW_ERROR_ARGUMENT == 1 && LW_ERROR_INDEX == 2 && LW_ERROR_LIMIT == 3);
HOLDS(LW_ERROR_WORKSPACE == 4 && LW_ERROR_MEMORY == 5 && LW_ERROR_CAPACITY == 6);
HOLDS(LW_FLOAT32 == 0 && LW_FLOAT16 == 1 && LW_BFLOAT16 == 2 && LW_INT32 == 3 && LW_INT16 == 4);
HOLDS(LW_INDEX_INT32 == 0 && LW_INDEX_INT64 == 1);
HOLDS(LW_ISA_BEST == 0 && LW_ISA_GENERIC == 1 && LW_ISA_NEON == 2 && LW_ISA_AVX2 == 3 && LW_ISA_AVX512 == 4);
HOLDS(LW_INT8 == 5);
HOLDS(LW_FEATURE_BF16_DOT == 1 && LW_FEATURE_BF16_MMLA == 2 && LW_FEATURE_VNNI == 4);
HOLDS(LW_FEATURE_SDOT == 8 && LW_FEATURE_I8MM == 16);
HOLDS(LW_REDUCE_MAX == 0 && LW_REDUCE_SUM == 1 && LW_REDUCE_MEAN == 2 && LW_REDUCE_MIN == 3);
HOLDS(LW_CONV_SUBMANIFOLD == 0 && LW_CONV_REGULAR == 1 && LW_CONV_TRANSPOSED == 2);
HOLDS(LW_MEASURE_IOU_BEV == 0 && LW_MEASURE_IOU_3D == 1 && LW_MEASURE_AREA == 2);
