/* The library's entry point. Domains must outlive every session that uses them and the runtime never says when that is,
 * so they are made once, and the library is linked to stay loaded. */
#include <pthread.h>

#include "map.h"

static const schema *const SCHEMAS[] = {
    &aggregation_schema,
    &conv_map_schema,
    &dynamic_scatter_schema,
    &dynamic_voxelize_schema,
    &ger_schema,
    &graph_softmax_schema,
    &group_points_schema,
    &im2col_schema,
    &max_pool_schema,
    &sparse_conv_schema,
    &to_dense_schema,
    &voxelize_schema,
    &attention_schema,
    &gather_sum_schema,
    &scatter_schema,
    &quantized_sparse_conv_schema,
    &palette_map_schema,
    &palette_conv_schema,
    &quantized_palette_conv_schema,
    &box_nms_schema,
};
enum { NUM_SCHEMAS = COUNT(SCHEMAS) }; /* NOLINT(bugprone-sizeof-expression): the elements are pointers */

/* Every operator is offered for each of these lead inputs, so that a likely mistake, such as double, gets our message
 * and not the runtime's "invalid graph". */
static const ONNXTensorElementDataType TYPES[] = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,  ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
};

static OrtCustomOpDomain *own_domain, *sparse4d_domain;

static OrtStatus *add_variants(OrtCustomOpDomain *domain, const char *name, const schema *definition, custom_op *ops)
{
    for (size_t i = 0; i < COUNT(TYPES); i++) {
        ops[i] = make_custom_op(name, definition, TYPES[i]);
        TRY(ort->CustomOpDomain_Add(domain, &ops[i].base));
    }
    return NULL;
}

static OrtStatus *make_domains(void)
{
    static custom_op own_ops[NUM_SCHEMAS][COUNT(TYPES)], sparse4d_ops[COUNT(TYPES)];
    TRY(ort->CreateCustomOpDomain("ai.lanewise", &own_domain));
    for (size_t i = 0; i < NUM_SCHEMAS; i++)
        TRY(add_variants(own_domain, SCHEMAS[i]->name, SCHEMAS[i], own_ops[i]));
    TRY(ort->CreateCustomOpDomain("custom", &sparse4d_domain));
    return add_variants(sparse4d_domain, "DeformableAttentionAggrPlugin", &aggregation_schema, sparse4d_ops);
}

static OrtStatus *start(const OrtApi *api)
{
    ort = api;
    OrtStatus *status = draw_seal_key();
    if (!status)
        status = make_domains();
    if (status) {
        ort->ReleaseCustomOpDomain(own_domain);
        ort->ReleaseCustomOpDomain(sparse4d_domain);
        own_domain = sparse4d_domain = NULL;
        ort = NULL;
    }
    return status;
}

/* The runtime refuses a session that has one domain twice, and does not list those of its options. So a session is
 * tried on a copy of them, with no model: it fails either way, but on the domains first. */
static bool is_taken(const OrtSessionOptions *options, OrtCustomOpDomain *domain)
{
    OrtEnv *env = NULL;
    OrtSessionOptions *copy = NULL;
    OrtSession *session = NULL;
    OrtStatus *status = ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "lanewise", &env);
    status = status ? status : ort->CloneSessionOptions(options, &copy);
    status = status ? status : ort->SetIntraOpNumThreads(copy, 1);
    status = status ? status : ort->DisableProfiling(copy);
    status = status ? status : ort->SetSessionLogSeverityLevel(copy, ORT_LOGGING_LEVEL_FATAL);
    status = status ? status : ort->AddCustomOpDomain(copy, domain);
    status = status ? status : ort->CreateSessionFromArray(env, "?", 1, copy, &session);
    const bool taken = status && strstr(ort->GetErrorMessage(status), "Domain already set");
    ort->ReleaseStatus(status);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(copy);
    if (env)
        ort->ReleaseEnv(env);
    return taken;
}

LW_API OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base)
{
    const OrtApi *api = base->GetApi(API_VERSION);
    if (!api)
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "lanewise: ONNX Runtime 1.17 or later is needed");

    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    OrtStatus *status = ort ? NULL : start(api);
    pthread_mutex_unlock(&lock);
    TRY(status);
    if (api != ort)
        return api->CreateStatus(ORT_FAIL, "lanewise: another copy of ONNX Runtime in this process uses the library");
    int unwanted = 0;
    TRY(ort->HasSessionConfigEntry(options, "lanewise.own_domain_only", &unwanted));
    if (!unwanted && !is_taken(options, sparse4d_domain))
        TRY(ort->AddCustomOpDomain(options, sparse4d_domain));
    return ort->AddCustomOpDomain(options, own_domain);
}
