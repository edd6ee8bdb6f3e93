/* An operator is a schema and a function. What the schema can say is checked before the function runs. */
#ifndef LW_ONNX_SCHEMA_H
#define LW_ONNX_SCHEMA_H

#include "runtime.h"

enum { MAX_INPUTS = 8, MAX_OUTPUTS = 4, MAX_ATTRIBUTES = 8, MAX_FLOATS = 6, MAX_CHOICES = 4 };

typedef enum element_kind {
    VALUES,    /* the lead input's type */
    SUMS,      /* the same, or float if that is int8 */
    ANY_FLOAT, /* float, float16 or bfloat16 */
    NUMBERS,   /* those, int32 or int16 */
    CONVOLVED, /* the floats, or int8 */
    FLOAT32,
    INT8,
    INT32,
    INDICES, /* int32 or int64 in, int32 out */
    BYTES,
} element_kind;

/* An input or an output. */
typedef struct port {
    const char *name;
    element_kind kind;
    /* Inputs only. One character for each axis: a digit is that size, and a capital is a size on which all inputs must
     * agree. A final '*' allows any further axes. */
    const char *shape;
    bool optional;
} port;

typedef enum attribute_kind { INTEGER, FLAG, AXES, REAL, REALS, CHOICE } attribute_kind;

typedef struct attribute {
    const char *name;
    attribute_kind kind;
    bool optional;                    /* if absent it is zero, or for a REAL `fallback` */
    int64_t minimum;                  /* of an INTEGER, or of each of the AXES */
    size_t length;                    /* of REALS; all of a node's AXES have one length, up to LW_MAX_DIMS */
    float fallback;                   /* of a REAL */
    const char *choices[MAX_CHOICES]; /* three or four; a CHOICE is read as its place here */
} attribute;

typedef union attribute_value {
    float reals[MAX_FLOATS];
    float real;
    int64_t axes[LW_MAX_DIMS]; /* 0 past the last */
    int64_t integer;
} attribute_value;

typedef struct schema schema;

/* One node of a graph. It never changes once the session is made, so concurrent runs share it. */
typedef struct kernel {
    const schema *schema;
    attribute_value attributes[MAX_ATTRIBUTES]; /* in the schema's order */
    int64_t ndim;                               /* the length of its AXES */
    void *weight_room;                          /* freed with the kernel */
    void *packed_weight;                        /* in that room */
    int64_t packed_weight_bytes;
} kernel;

typedef struct call call;

/* Each list ends at its first entry without a name. */
struct schema {
    const char *name;
    port inputs[MAX_INPUTS];
    size_t lead; /* the input whose type VALUES have; no VALUES input comes before it */
    port outputs[MAX_OUTPUTS];
    attribute attributes[MAX_ATTRIBUTES];
    OrtStatus *(*prepare)(kernel *node, const OrtKernelInfo *info); /* optional; runs once, as the session is made */
    OrtStatus *(*compute)(call *run);
};

extern const schema aggregation_schema, conv_map_schema, dynamic_scatter_schema, dynamic_voxelize_schema, ger_schema,
    graph_softmax_schema, group_points_schema, im2col_schema, max_pool_schema, sparse_conv_schema, to_dense_schema,
    voxelize_schema, attention_schema, gather_sum_schema, scatter_schema, quantized_sparse_conv_schema,
    palette_map_schema, palette_conv_schema, quantized_palette_conv_schema, box_nms_schema;

OrtStatus *read_attributes(kernel *node, const OrtKernelInfo *info);

/* A schema as the runtime sees it, for one type of the lead input. */
typedef struct custom_op {
    OrtCustomOp base;
    const char *name;
    const schema *schema;
    ONNXTensorElementDataType type;
} custom_op;

custom_op make_custom_op(const char *name, const schema *definition, ONNXTensorElementDataType type);

#endif
