/* A kernel is compiled once for each ISA and storage type. This names those variants, and lays them out in tables.
 *
 * A kernel allocates nothing, checks nothing and keeps no state: it computes the part of the output that its job names.
 * A job's strides count elements, and are never the shorthand 0. */
#ifndef LW_CORE_VARIANTS_H
#define LW_CORE_VARIANTS_H

#include "config.h"
#include "core/base.h"

enum { LW_NUM_ISAS = LW_ISA_AVX512 + 1, LW_NUM_FLOATS = LW_BFLOAT16 + 1, LW_NUM_DTYPES = LW_INT16 + 1 };

/* fp32 lanes in the NPU's 32-byte block and 256-byte repeat, by which every kernel walks a row. */
enum { LW_BLOCK_LANES = 8, LW_REPEAT_LANES = 64 };

#define LW_SYMBOL(name, isa, elem) LW_SYMBOL_(name, isa, elem)
#define LW_SYMBOL_(name, isa, elem) lw_##name##_##isa##_##elem

/* Lists of storage types, in the form of LW_BUILT_ISAS. A kernel that works on bytes counts as fp32. */
#define LW_F32(X, ...) X(__VA_ARGS__, f32, LW_FLOAT32)
#define LW_FLOATS(X, ...) LW_F32(X, __VA_ARGS__), X(__VA_ARGS__, f16, LW_FLOAT16), X(__VA_ARGS__, bf16, LW_BFLOAT16)
#define LW_ALL_TYPES(X, ...) LW_FLOATS(X, __VA_ARGS__), X(__VA_ARGS__, i32, LW_INT32), X(__VA_ARGS__, i16, LW_INT16)

/* The symbols of one kernel, to declare them. */
#define LW_VARIANTS(name, TYPES) LW_BUILT_ISAS(LW_VARIANTS_, name, TYPES)
#define LW_VARIANTS_(name, TYPES, isa, ISA) TYPES(LW_VARIANT_, name, isa)
#define LW_VARIANT_(name, isa, elem, DTYPE) LW_SYMBOL(name, isa, elem)

/* Initializes a table [ISA][storage type] with ROW(isa, elem). LW_PICK() reads it. */
#define LW_TABLE(ROW, TYPES)                \
    {                                       \
        LW_BUILT_ISAS(LW_ROWS_, ROW, TYPES) \
    }
#define LW_ROWS_(ROW, TYPES, isa, ISA) [ISA] = {TYPES(LW_ROW_, ROW, isa)}
#define LW_ROW_(ROW, isa, elem, DTYPE) [DTYPE] = ROW(isa, elem)

#endif
