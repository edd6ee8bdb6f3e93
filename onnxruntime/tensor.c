#include "tensor.h"

#define TYPE(name) ONNX_TENSOR_ELEMENT_DATA_TYPE_##name

typedef struct element_type {
    const char *name;
    ONNXTensorElementDataType type;
    unsigned kinds; /* a bit for each element_kind that allows it */
    int bytes;
    lw_dtype dtype;
} element_type;

enum { FLOATING = 1 << ANY_FLOAT | 1 << NUMBERS | 1 << CONVOLVED };

static const element_type *describe(ONNXTensorElementDataType type)
{
    static const element_type other = {.name = "of another type"};
    static const element_type known[] = {
        {"float", TYPE(FLOAT), FLOATING | 1 << FLOAT32, 4, LW_FLOAT32},
        {"float16", TYPE(FLOAT16), FLOATING, 2, LW_FLOAT16},
        {"bfloat16", TYPE(BFLOAT16), FLOATING, 2, LW_BFLOAT16},
        {"int8", TYPE(INT8), 1 << CONVOLVED | 1 << INT8, 1, LW_INT8},
        {"int16", TYPE(INT16), 1 << NUMBERS, 2, LW_INT16},
        {"int32", TYPE(INT32), 1 << NUMBERS | 1 << INDICES | 1 << INT32, 4, LW_INT32},
        {"int64", TYPE(INT64), 1 << INDICES, 8, 0},
        {"uint8", TYPE(UINT8), 1 << BYTES, 1, 0},
        {"double", TYPE(DOUBLE), 0, 8, 0},
    };
    for (size_t i = 0; i < COUNT(known); i++)
        if (known[i].type == type)
            return &known[i];
    return &other;
}

static OrtStatus *check_type(const char *op, const port *input, const tensor *lead, const element_type *found)
{
    static const char *const allowed[] = {
        [ANY_FLOAT] = "float, float16 or bfloat16",
        [NUMBERS] = "float, float16, bfloat16, int32 or int16",
        [CONVOLVED] = "float, float16, bfloat16 or int8",
        [FLOAT32] = "float",
        [INT8] = "int8",
        [INT32] = "int32",
        [INDICES] = "int32 or int64",
        [BYTES] = "uint8",
    };
    if (input->kind == VALUES && found->type != lead->type)
        return refuse(op, "%s is %s, but must be %s like %s", input->name, found->name, describe(lead->type)->name,
                      lead->name);
    if (input->kind == SUMS && found->type != sums_type(lead->type))
        return refuse(op, "%s is %s, but must be %s like out", input->name, found->name,
                      describe(sums_type(lead->type))->name);
    if (input->kind > SUMS && !(found->kinds >> input->kind & 1))
        return refuse(op, "%s is %s, but must be %s", input->name, found->name, allowed[input->kind]);
    return NULL;
}

static OrtStatus *read_layout(const OrtTensorTypeAndShapeInfo *layout, tensor *view)
{
    TRY(ort->GetTensorElementType(layout, &view->type));
    TRY(ort->GetDimensionsCount(layout, &view->rank));
    TRY(ort->GetDimensions(layout, view->shape, view->rank < MAX_RANK ? view->rank : MAX_RANK));
    return ort->GetTensorShapeElementCount(layout, &view->count);
}

OrtStatus *view_tensor(const char *op, const port *input, const OrtValue *value, const tensor *lead, tensor *view)
{
    OrtTensorTypeAndShapeInfo *layout = NULL;
    TRY(ort->GetTensorTypeAndShape(value, &layout));
    OrtStatus *status = read_layout(layout, view);
    ort->ReleaseTensorTypeAndShapeInfo(layout);
    TRY(status);
    if (view->rank > MAX_RANK)
        return refuse(op, "%s has %zu axes, but may have at most %d", input->name, view->rank, MAX_RANK);

    const element_type *found = describe(view->type);
    TRY(check_type(op, input, lead, found));
    void *data = NULL;
    TRY(ort->GetTensorMutableData((OrtValue *)value, &data));
    view->given = true;
    view->name = input->name;
    view->data = data;
    view->dtype = found->dtype;
    view->index_type = view->type == TYPE(INT64) ? LW_INDEX_INT64 : LW_INDEX_INT32;
    view->element_bytes = found->bytes;
    return NULL;
}

/* Where a capital of the schema's shapes was first met. */
typedef struct binding {
    const char *input;
    size_t axis;
    int64_t size;
} binding;

static OrtStatus *check_shape(const char *op, const port *input, const tensor *view, binding *bindings)
{
    const size_t rank = strcspn(input->shape, "*");
    const bool open = input->shape[rank] == '*';
    if (open ? view->rank < rank : view->rank != rank)
        return refuse(op, "%s has %zu axes, but must have %s%zu", input->name, view->rank, open ? "at least " : "",
                      rank);

    for (size_t axis = 0; axis < rank; axis++) {
        const char symbol = input->shape[axis];
        const int64_t size = view->shape[axis];
        if (symbol <= '9') {
            if (size != symbol - '0')
                return refuse(op, "%s.shape[%zu] is %" PRId64 ", but must be %c", input->name, axis, size, symbol);
            continue;
        }
        binding *bound = &bindings[symbol - 'A'];
        if (!bound->input)
            *bound = (binding){input->name, axis, size};
        if (size != bound->size)
            return refuse(op, "%s.shape[%zu] is %" PRId64 ", but %s.shape[%zu] is %" PRId64, input->name, axis, size,
                          bound->input, bound->axis, bound->size);
    }
    return NULL;
}

OrtStatus *check_shapes(const schema *definition, const tensor *inputs)
{
    binding bindings['Z' - 'A' + 1] = {0};
    for (int i = 0; i < MAX_INPUTS; i++)
        if (inputs[i].given)
            TRY(check_shape(definition->name, &definition->inputs[i], &inputs[i], bindings));
    return NULL;
}
