/* Someone else's operators, in the domain that Sparse4D's files use too. */
#include <onnxruntime_c_api.h>

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base)
{
    const OrtApi *ort = base->GetApi(17);
    OrtCustomOpDomain *domain = NULL;
    OrtStatus *status = ort->CreateCustomOpDomain("custom", &domain);
    return status ? status : ort->AddCustomOpDomain(options, domain);
}
