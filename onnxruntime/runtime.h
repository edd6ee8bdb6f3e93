/* ONNX Runtime's C API, and errors in its form. No function of that API lets an exception out. */
#ifndef LW_ONNX_RUNTIME_H
#define LW_ONNX_RUNTIME_H

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include <lanewise/lanewise.h>

#include "abi.h"

/* The first version that lends its thread pool. Asking for no more lets one binary load in every later runtime. */
enum { API_VERSION = 17 };

/* Set by the first registration, before anything else here runs. */
extern const OrtApi *ort;

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define TRY(expression)                    \
    do {                                   \
        OrtStatus *failure = (expression); \
        if (failure)                       \
            return failure;                \
    } while (0)

/* An error that reads "<subject>: <message>". */
__attribute__((format(printf, 2, 3), returns_nonnull)) OrtStatus *refuse(const char *subject, const char *format, ...);

/* NULL for LW_OK; otherwise an error that carries lw_last_error(). */
OrtStatus *checked(lw_status status);

/* A context on the session's intra-op pool, valid for one run of one node. */
OrtStatus *borrow_pool(OrtKernelContext *node, lw_context **context);

/* system.c */
int64_t count_cpus(void);
bool draw_random(void *to, size_t bytes);

#endif
