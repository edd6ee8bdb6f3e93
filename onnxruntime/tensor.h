/* A view of one of the runtime's tensors. */
#ifndef LW_ONNX_TENSOR_H
#define LW_ONNX_TENSOR_H

#include "schema.h"

enum { MAX_RANK = 8 };

typedef struct tensor {
    bool given; /* all else is zero for an optional input that the node leaves out */
    const char *name;
    const void *data; /* may be NULL if it is empty */
    ONNXTensorElementDataType type;
    lw_dtype dtype;           /* if it holds values */
    lw_index_type index_type; /* if it holds indices */
    int64_t element_bytes;
    size_t rank;
    int64_t shape[MAX_RANK];
    size_t count;
} tensor;

/* Views `value` as that input of operator `op`, and checks its type. `lead` is needed for VALUES. */
OrtStatus *view_tensor(const char *op, const port *input, const OrtValue *value, const tensor *lead, tensor *view);

/* Checks the inputs' shapes against the schema and each other. */
OrtStatus *check_shapes(const schema *definition, const tensor *inputs);

static inline ONNXTensorElementDataType sums_type(ONNXTensorElementDataType lead)
{
    return lead == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT : lead;
}

#endif
