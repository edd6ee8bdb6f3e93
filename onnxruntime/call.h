/* One run of one node: its checked inputs, its outputs and its scratch memory. */
#ifndef LW_ONNX_CALL_H
#define LW_ONNX_CALL_H

#include "tensor.h"

/* Voxelize takes the most: three outputs, and a workspace for each of two calls. */
enum { MAX_SCRATCH = 5 };

struct call {
    const char *op;
    const kernel *node;
    tensor inputs[MAX_INPUTS]; /* in the schema's order */
    lw_context *context;
    OrtKernelContext *host;
    OrtAllocator *allocator;
    void *scratch[MAX_SCRATCH];
    int scratch_count;
};

/* Checks the inputs, calls the schema's function and frees what that took, whatever the outcome. */
OrtStatus *run_node(const kernel *node, OrtKernelContext *host);

/* Memory from the session's arena, which lasts until the node returns. */
OrtStatus *take_scratch(call *run, int64_t rows, int64_t row_bytes, void **data);

/* Allocates an output. *data is NULL if the node leaves it out, and may be if it is empty. */
OrtStatus *take_output(call *run, size_t index, const int64_t *shape, size_t rank, void **data);

/* For an output whose size is known only once it has been computed, in scratch. */
OrtStatus *copy_output(call *run, size_t index, const int64_t *shape, size_t rank, const void *source,
                       int64_t element_bytes);

/* The C API takes one index type for a call. If these two differ, the int32 one is widened. */
OrtStatus *match_index_types(call *run, tensor *a, tensor *b);

/* The rows that `index` leads to: the scalar `size` if it is given, or else one more than the greatest. */
OrtStatus *count_targets(const call *run, const tensor *size, const tensor *index, int64_t *count);

/* Checks that `indices` is [rows, 1 + ndim] for the node's grid. */
OrtStatus *check_site_columns(const call *run, const tensor *indices);

/* The `shape` and `rank` arguments of the functions above. */
#define SHAPE(...) (const int64_t[]){__VA_ARGS__}, COUNT(((const int64_t[]){__VA_ARGS__}))

#define TRY_WITH_WORKSPACE(function, run, args)                                                    \
    do {                                                                                           \
        TRY(checked(function##_workspace_size((run)->context, &(args), &(args).workspace_bytes))); \
        TRY(take_scratch((run), (args).workspace_bytes, 1, &(args).workspace));                    \
        TRY(checked(function((run)->context, &(args))));                                           \
    } while (0)

#endif
