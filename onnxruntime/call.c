#include "call.h"

static OrtStatus *read_inputs(call *run)
{
    const schema *definition = run->node->schema;
    size_t count = 0;
    TRY(ort->KernelContext_GetInputCount(run->host, &count));
    for (size_t i = 0; i < MAX_INPUTS && definition->inputs[i].name; i++) {
        const port *input = &definition->inputs[i];
        const OrtValue *value = NULL;
        if (i < count)
            TRY(ort->KernelContext_GetInput(run->host, i, &value));
        if (value)
            TRY(view_tensor(run->op, input, value, &run->inputs[definition->lead], &run->inputs[i]));
        else if (!input->optional)
            return refuse(run->op, "the input %s is missing", input->name);
    }
    return check_shapes(definition, run->inputs);
}

static OrtStatus *compute(call *run)
{
    TRY(read_inputs(run));
    TRY(borrow_pool(run->host, &run->context));
    return run->node->schema->compute(run);
}

OrtStatus *run_node(const kernel *node, OrtKernelContext *host)
{
    call run = {.op = node->schema->name, .node = node, .host = host};
    OrtStatus *status = compute(&run);
    while (run.scratch_count)
        ort->ReleaseStatus(ort->AllocatorFree(run.allocator, run.scratch[--run.scratch_count]));
    if (run.allocator)
        ort->ReleaseAllocator(run.allocator);
    lw_context_destroy(run.context);
    return status;
}

static OrtStatus *find_allocator(call *run)
{
    OrtMemoryInfo *cpu = NULL;
    TRY(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu));
    OrtStatus *status = ort->KernelContext_GetAllocator(run->host, cpu, &run->allocator);
    ort->ReleaseMemoryInfo(cpu);
    return status;
}

OrtStatus *take_scratch(call *run, int64_t rows, int64_t row_bytes, void **data)
{
    ptrdiff_t bytes = 0;
    if (__builtin_mul_overflow(rows, row_bytes, &bytes) || run->scratch_count == MAX_SCRATCH)
        return refuse(run->op, "there is no room for %" PRId64 " rows of %" PRId64 " bytes", rows, row_bytes);
    if (!run->allocator)
        TRY(find_allocator(run));
    /* Never empty, since to the C API a NULL array can mean "not wanted". */
    TRY(ort->AllocatorAlloc(run->allocator, bytes ? bytes : 1, data));
    if (!*data)
        return refuse(run->op, "out of memory for %td bytes", bytes);
    run->scratch[run->scratch_count++] = *data;
    return NULL;
}

OrtStatus *take_output(call *run, size_t index, const int64_t *shape, size_t rank, void **data)
{
    size_t count = 0;
    OrtValue *value = NULL;
    *data = NULL;
    TRY(ort->KernelContext_GetOutputCount(run->host, &count));
    if (index < count)
        TRY(ort->KernelContext_GetOutput(run->host, index, shape, rank, &value));
    return value ? ort->GetTensorMutableData(value, data) : NULL;
}

OrtStatus *copy_output(call *run, size_t index, const int64_t *shape, size_t rank, const void *source,
                       int64_t element_bytes)
{
    void *data = NULL;
    TRY(take_output(run, index, shape, rank, &data));
    size_t bytes = element_bytes;
    for (size_t axis = 0; axis < rank; axis++)
        bytes *= shape[axis];
    if (data)
        memcpy(data, source, bytes);
    return NULL;
}
