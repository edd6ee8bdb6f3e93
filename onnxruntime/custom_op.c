/* The runtime's callbacks, answered from a schema. */
#include <stdlib.h>

#include "call.h"

static const custom_op *self(const OrtCustomOp *op)
{
    return (const custom_op *)op;
}

static const char *name_of(const OrtCustomOp *op)
{
    return self(op)->name;
}

static const char *provider(const OrtCustomOp *op)
{
    (void)op;
    return "CPUExecutionProvider";
}

static size_t count_ports(const port *ports, size_t room)
{
    size_t count = 0;
    while (count < room && ports[count].name)
        count++;
    return count;
}

static size_t input_count(const OrtCustomOp *op)
{
    return count_ports(self(op)->schema->inputs, MAX_INPUTS);
}

static size_t output_count(const OrtCustomOp *op)
{
    return count_ports(self(op)->schema->outputs, MAX_OUTPUTS);
}

/* The lead input selects the variant, and so the outputs' types. The others are left to view_tensor(), which spares a
 * variant for each combination and names the input that is wrong. */
static ONNXTensorElementDataType input_type(const OrtCustomOp *op, size_t index)
{
    return index == self(op)->schema->lead ? self(op)->type : ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

static ONNXTensorElementDataType output_type(const OrtCustomOp *op, size_t index)
{
    switch (self(op)->schema->outputs[index].kind) {
    case INDICES:
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
    case BYTES:
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
    case SUMS:
        return sums_type(self(op)->type);
    default:
        return self(op)->type;
    }
}

static OrtCustomOpInputOutputCharacteristic input_presence(const OrtCustomOp *op, size_t index)
{
    return self(op)->schema->inputs[index].optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

static OrtCustomOpInputOutputCharacteristic output_presence(const OrtCustomOp *op, size_t index)
{
    return self(op)->schema->outputs[index].optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

static OrtMemType input_memory(const OrtCustomOp *op, size_t index)
{
    (void)op, (void)index;
    return OrtMemTypeDefault;
}

static void destroy_kernel(void *node)
{
    if (node)
        free(((kernel *)node)->weight_room);
    free(node);
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info, void **result)
{
    (void)api;
    kernel *node = calloc(1, sizeof *node);
    if (!node)
        return refuse(name_of(op), "out of memory");
    node->schema = self(op)->schema;
    OrtStatus *status = read_attributes(node, info);
    if (!status && node->schema->prepare)
        status = node->schema->prepare(node, info);
    if (status)
        destroy_kernel(node);
    else
        *result = node;
    return status;
}

static OrtStatus *compute(void *node, OrtKernelContext *host)
{
    return run_node(node, host);
}

custom_op make_custom_op(const char *name, const schema *definition, ONNXTensorElementDataType type)
{
    const OrtCustomOp base = {
        .version = API_VERSION,
        .GetName = name_of,
        .GetExecutionProviderType = provider,
        .GetInputTypeCount = input_count,
        .GetInputType = input_type,
        .GetInputCharacteristic = input_presence,
        .GetInputMemoryType = input_memory,
        .GetOutputTypeCount = output_count,
        .GetOutputType = output_type,
        .GetOutputCharacteristic = output_presence,
        .CreateKernelV2 = create_kernel,
        .KernelComputeV2 = compute,
        .KernelDestroy = destroy_kernel,
    };
    return (custom_op){base, name, definition, type};
}
