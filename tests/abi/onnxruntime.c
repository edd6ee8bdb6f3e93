/* This compiles only if onnxruntime/abi.h agrees with ONNX Runtime's own header. */
#include <onnxruntime_c_api.h>

#include "../../onnxruntime/abi.h"

#define SAME_PLACE(ours, theirs, name) _Static_assert(offsetof(ours, name) == offsetof(theirs, name), #name " moved");
#define SAME_MEMBER(ours, theirs, name) \
    SAME_PLACE(ours, theirs, name)      \
    _Static_assert(_Generic(((ours *)0)->name, __typeof__(((theirs *)0)->name) : 1, default : 0), #name "'s type");

#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
#define ENUM(name) _Static_assert(sizeof(name) == sizeof(int), #name);
#define FUNCTION(slot, result, name, ...) SAME_MEMBER(union abi_api, OrtApi, name)
#define CALLBACK(result, name, ...) SAME_MEMBER(struct abi_custom_op, OrtCustomOp, name)
#define UNUSED(name) SAME_PLACE(struct abi_custom_op, OrtCustomOp, name)

ABI_CONSTANTS(CONSTANT)
ABI_ENUMS(ENUM)
ABI_FUNCTIONS(FUNCTION)
ABI_CALLBACKS(CALLBACK, UNUSED)
SAME_MEMBER(struct abi_custom_op, OrtCustomOp, version)
SAME_MEMBER(struct abi_base, OrtApiBase, GetApi)
