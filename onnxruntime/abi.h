/* The part of ONNX Runtime's C ABI that the library uses, so that it builds with nothing installed. The runtime only
 * ever appends to its tables. tests/abi/onnxruntime.c holds these lists to the real header. */
#ifndef LW_ONNX_ABI_H
#define LW_ONNX_ABI_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define ABI_CONSTANTS(X) \
    X(ORT_FAIL, 1) \
    X(ORT_INVALID_ARGUMENT, 2) \
    X(ORT_LOGGING_LEVEL_FATAL, 4) \
    X(OrtArenaAllocator, 1) \
    X(OrtMemTypeDefault, 0) \
    X(INPUT_OUTPUT_REQUIRED, 0) \
    X(INPUT_OUTPUT_OPTIONAL, 1) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, 0) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 1) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 2) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, 3) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, 5) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, 6) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, 7) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, 10) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, 11) \
    X(ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 16)

#define ABI_ENUMS(X) \
    X(OrtErrorCode) X(OrtLoggingLevel) X(OrtAllocatorType) X(OrtMemType) X(OrtCustomOpInputOutputCharacteristic) \
    X(ONNXTensorElementDataType)

/* Of OrtApi: the slot, the result, the name and the parameters. */
#define ABI_FUNCTIONS(X) \
    X(0, OrtStatus *, CreateStatus, OrtErrorCode, const char *) \
    X(2, const char *, GetErrorMessage, const OrtStatus *) \
    X(3, OrtStatus *, CreateEnv, OrtLoggingLevel, const char *, OrtEnv **) \
    X(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t, const OrtSessionOptions *, \
      OrtSession **) \
    X(12, OrtStatus *, CloneSessionOptions, const OrtSessionOptions *, OrtSessionOptions **) \
    X(15, OrtStatus *, DisableProfiling, OrtSessionOptions *) \
    X(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int) \
    X(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
    X(26, OrtStatus *, CreateCustomOpDomain, const char *, OrtCustomOpDomain **) \
    X(27, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *) \
    X(28, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *) \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, ONNXTensorElementDataType *) \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(64, OrtStatus *, GetTensorShapeElementCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(69, OrtStatus *, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType, OrtMemoryInfo **) \
    X(75, OrtStatus *, AllocatorAlloc, OrtAllocator *, size_t, void **) \
    X(76, OrtStatus *, AllocatorFree, OrtAllocator *, void *) \
    X(85, OrtStatus *, KernelInfoGetAttribute_float, const OrtKernelInfo *, const char *, float *) \
    X(86, OrtStatus *, KernelInfoGetAttribute_int64, const OrtKernelInfo *, const char *, int64_t *) \
    X(87, OrtStatus *, KernelInfoGetAttribute_string, const OrtKernelInfo *, const char *, char *, size_t *) \
    X(88, OrtStatus *, KernelContext_GetInputCount, const OrtKernelContext *, size_t *) \
    X(89, OrtStatus *, KernelContext_GetOutputCount, const OrtKernelContext *, size_t *) \
    X(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, const OrtValue **) \
    X(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **) \
    X(92, void, ReleaseEnv, OrtEnv *) \
    X(93, void, ReleaseStatus, OrtStatus *) \
    X(94, void, ReleaseMemoryInfo, OrtMemoryInfo *) \
    X(95, void, ReleaseSession, OrtSession *) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
    X(101, void, ReleaseCustomOpDomain, OrtCustomOpDomain *) \
    X(132, void, ReleaseAllocator, OrtAllocator *) \
    X(162, OrtStatus *, KernelInfoGetAttributeArray_float, const OrtKernelInfo *, const char *, float *, size_t *) \
    X(163, OrtStatus *, KernelInfoGetAttributeArray_int64, const OrtKernelInfo *, const char *, int64_t *, size_t *) \
    X(237, OrtStatus *, HasSessionConfigEntry, const OrtSessionOptions *, const char *, int *) \
    X(249, OrtStatus *, KernelInfoGetConstantInput_tensor, const OrtKernelInfo *, size_t, int *, const OrtValue **) \
    X(253, OrtStatus *, KernelContext_GetAllocator, const OrtKernelContext *, const OrtMemoryInfo *, OrtAllocator **) \
    X(274, OrtStatus *, KernelContext_ParallelFor, const OrtKernelContext *, void (*)(void *, size_t), size_t, size_t, \
      void *)

/* All of OrtCustomOp after its version, as of version 17. The UNUSED ones stay NULL. */
#define ABI_CALLBACKS(X, UNUSED) \
    UNUSED(CreateKernel) \
    X(const char *, GetName, const OrtCustomOp *) \
    X(const char *, GetExecutionProviderType, const OrtCustomOp *) \
    X(ONNXTensorElementDataType, GetInputType, const OrtCustomOp *, size_t) \
    X(size_t, GetInputTypeCount, const OrtCustomOp *) \
    X(ONNXTensorElementDataType, GetOutputType, const OrtCustomOp *, size_t) \
    X(size_t, GetOutputTypeCount, const OrtCustomOp *) \
    UNUSED(KernelCompute) \
    X(void, KernelDestroy, void *) \
    X(OrtCustomOpInputOutputCharacteristic, GetInputCharacteristic, const OrtCustomOp *, size_t) \
    X(OrtCustomOpInputOutputCharacteristic, GetOutputCharacteristic, const OrtCustomOp *, size_t) \
    X(OrtMemType, GetInputMemoryType, const OrtCustomOp *, size_t) \
    UNUSED(GetVariadicInputMinArity) \
    UNUSED(GetVariadicInputHomogeneity) \
    UNUSED(GetVariadicOutputMinArity) \
    UNUSED(GetVariadicOutputHomogeneity) \
    X(OrtStatus *, CreateKernelV2, const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *, void **) \
    X(OrtStatus *, KernelComputeV2, void *, OrtKernelContext *) \
    UNUSED(InferOutputShapeFn) \
    UNUSED(GetStartVersion) \
    UNUSED(GetEndVersion)
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define ABI_CONSTANT(name, value) name = value,
#define ABI_ENUM(name) typedef int name;
#define ABI_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
#define ABI_UNUSED(name) void *name;
#define ABI_SLOT(slot, result, name, ...)        \
    struct {                                     \
        __extension__ void *before_##name[slot]; \
        ABI_POINTER(result, name, __VA_ARGS__)   \
    };
/* NOLINTEND(bugprone-macro-parentheses) */

#ifndef ORT_API_VERSION
enum { ABI_CONSTANTS(ABI_CONSTANT) };
ABI_ENUMS(ABI_ENUM)

typedef union abi_api OrtApi;
typedef struct abi_base OrtApiBase;
typedef struct abi_custom_op OrtCustomOp;
typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtEnv OrtEnv;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtValue OrtValue;
#endif

/* The tests build these beside the real ones, and so they have tags of their own. */
union abi_api {
    ABI_FUNCTIONS(ABI_SLOT)
};

struct abi_base {
    const OrtApi *(*GetApi)(uint32_t version);
};

struct abi_custom_op {
    uint32_t version;
    ABI_CALLBACKS(ABI_POINTER, ABI_UNUSED)
};

#endif
