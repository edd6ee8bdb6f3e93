/* Statuses, element types, instruction sets and contexts.
 *
 * Every operator follows these conventions.
 *
 * Arguments come in a struct whose first member, `size`, is its sizeof. Zero the rest and set what you need. Members
 * are only ever appended, and a zero one keeps the earlier behaviour.
 *
 * Arrays are row-major and need only their element's alignment. An empty array may be NULL. Any count may be zero.
 *
 * Strides count elements from one row to the next, and 0 means contiguous. They may be negative: the pointer always
 * addresses logical element 0. An output may not overlap itself or another argument, unless it says so.
 *
 * The workspace is scratch memory of any alignment, for one call at a time. lw_<operator>_workspace_size() tells how
 * much a call needs with that context. It looks at sizes, types, which pointers are NULL and the header of a map or a
 * packed weight, never at an array. It never falls as a count grows, so one query with the largest counts will do.
 *
 * Errors are a status plus lw_last_error(). A refused call leaves its outputs untouched. No operator allocates, prints
 * or aborts.
 *
 * Results are bit-identical from run to run and, but for the sign of a NaN, for any number of threads. ISAs may differ
 * by rounding. */
#ifndef LANEWISE_CORE_H
#define LANEWISE_CORE_H

#include <stddef.h>
#include <stdint.h>

/* Of these headers. lw_version() gives that of the library. */
#define LW_VERSION_MAJOR 0
#define LW_VERSION_MINOR 2
#define LW_VERSION_PATCH 0

#if defined(__GNUC__) && !defined(_WIN32)
#define LW_API __attribute__((visibility("default")))
#else
#define LW_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Limits. A call past one is refused with LW_ERROR_LIMIT before any work is done. */
#define LW_MAX_ROWS INT32_MAX     /* points, edges, nodes, voxels, anchors or pairs in one call */
#define LW_MAX_CHANNELS (1 << 20) /* channels, heads or features in a row */
#define LW_MAX_TAPS (1 << 15)     /* the volume of a convolution's kernel */
#define LW_MAX_DIMS 4             /* axes of a grid */
#define LW_MAX_THREADS 4096       /* a context's concurrency */

typedef int32_t lw_status;
enum {
    LW_OK = 0,
    LW_ERROR_ARGUMENT = 1,  /* a size, pointer, stride, type or option is wrong */
    LW_ERROR_INDEX = 2,     /* an element of an index or coordinate array is wrong */
    LW_ERROR_LIMIT = 3,     /* a size is past a limit, or overflows 64 bits */
    LW_ERROR_WORKSPACE = 4, /* the workspace is missing or too small */
    LW_ERROR_MEMORY = 5,    /* a context could not be allocated */
    LW_ERROR_CAPACITY = 6,  /* the input is valid, but its result is past a cap that the caller set */
};

/* How values are stored. The 16-bit floats are accumulated in fp32 and rounded once, to nearest even. */
typedef int32_t lw_dtype;
enum {
    LW_FLOAT32 = 0,
    LW_FLOAT16 = 1,
    LW_BFLOAT16 = 2,
    LW_INT32 = 3, /* lw_ger only */
    LW_INT16 = 4, /* lw_ger only */
    LW_INT8 = 5,  /* forward convolutions only */
};

/* How an index array that the caller brings is stored. Those that the library writes are int32 by default. */
typedef int32_t lw_index_type;
enum {
    LW_INDEX_INT32 = 0,
    LW_INDEX_INT64 = 1,
};

typedef int32_t lw_isa;
enum {
    LW_ISA_BEST = 0,
    LW_ISA_GENERIC = 1, /* portable 128-bit vectors; always available */
    LW_ISA_NEON = 2,    /* ARMv8.0 */
    LW_ISA_AVX2 = 3,    /* with FMA and F16C */
    LW_ISA_AVX512 = 4,  /* F, BW, DQ and VL */
};

/* Extensions that a CPU may have beside its ISA, one bit each. They change speed, and may change rounding. */
typedef uint64_t lw_features;
enum {
    LW_FEATURE_BF16_DOT = 1 << 0,  /* AVX512-BF16, or ARMv8.6's BFDOT: the convolution of bf16 */
    LW_FEATURE_BF16_MMLA = 1 << 1, /* ARMv8.6's BFMMLA, for the same; it is used only beside the dot product */
    LW_FEATURE_VNNI = 1 << 2,      /* AVX-VNNI or AVX512-VNNI: the convolution of int8 */
    LW_FEATURE_SDOT = 1 << 3,      /* ARMv8.2's dot product, for the same */
    LW_FEATURE_I8MM = 1 << 4,      /* ARMv8.6's SMMLA, for the same */
};

/* The library's version, "major.minor.patch". */
LW_API const char *lw_version(void);

/* Why the calling thread's last refused call was refused: the argument, the element and the rule. Never NULL; valid
 * until this thread's next refusal. */
LW_API const char *lw_last_error(void);

/* "best", "generic", "neon", "avx2" or "avx512". NULL past the last one, so a loop can list them. */
LW_API const char *lw_isa_name(lw_isa isa);

/* 1 if this build and this CPU can run `isa` and the environment variable LANEWISE_ISA does not cap it away, else 0. */
LW_API int32_t lw_isa_available(lw_isa isa);

/* The name of one bit, such as "bf16_dot", by which the environment variable LANEWISE_DISABLE=name,name turns it off.
 * NULL past the last one, so a loop can list them. */
LW_API const char *lw_feature_name(lw_features feature);

/* NULL, or what was ignored in the environment: a LANEWISE_ISA that is unknown or that this CPU or build lacks, or an
 * unknown name in LANEWISE_DISABLE. */
LW_API const char *lw_isa_warning(void);

/* An ISA, its features and a thread pool. It is immutable, so any number of threads may share one. Wherever a context
 * is taken, NULL means the best ISA on the calling thread. */
typedef struct lw_context lw_context;

typedef void (*lw_task_fn)(void *data, size_t index);

/* Calls task(data, i) once for each i below `count`, and returns when all have returned. Any order and any threads will
 * do, one after the other included: tasks never wait for each other. */
typedef void (*lw_parallel_for_fn)(void *pool, lw_task_fn task, void *data, size_t count);

typedef struct lw_context_args {
    uint64_t size;                   /* sizeof(lw_context_args) */
    lw_isa isa;                      /* a cap: the best available ISA that is not above it is used; 0: no cap */
    int32_t threads;                 /* the most tasks to start at once; 0: one */
    lw_parallel_for_fn parallel_for; /* the host's pool; needed when threads > 1 */
    void *pool;                      /* passed to parallel_for; must outlive the context */
    lw_features disabled_features;   /* not to be used, though the CPU may have them; unknown bits are ignored */
} lw_context_args;

LW_API lw_status lw_context_create(const lw_context_args *args, lw_context **context);

/* Frees a context that no call is using. NULL is ignored. */
LW_API void lw_context_destroy(lw_context *context);

/* The ISA that calls with this context run on; never LW_ISA_BEST. */
LW_API lw_isa lw_context_isa(const lw_context *context);

/* The features that calls with this context may use: those of its ISA that the CPU has and nothing has disabled. */
LW_API lw_features lw_context_features(const lw_context *context);

/* The most threads that a call with this context uses. Small calls stay on the calling thread. */
LW_API int32_t lw_context_threads(const lw_context *context);

#ifdef __cplusplus
}
#endif

#endif
