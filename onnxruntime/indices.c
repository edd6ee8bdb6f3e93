/* Index inputs, made fit for the C API. */
#include "call.h"

OrtStatus *match_index_types(call *run, tensor *a, tensor *b)
{
    if (a->index_type == b->index_type)
        return NULL;
    tensor *narrow = a->index_type == LW_INDEX_INT32 ? a : b;
    void *wide = NULL;
    TRY(take_scratch(run, (int64_t)narrow->count, sizeof(int64_t), &wide));
    for (size_t i = 0; i < narrow->count; i++)
        ((int64_t *)wide)[i] = ((const int32_t *)narrow->data)[i];
    narrow->data = wide;
    narrow->index_type = LW_INDEX_INT64;
    return NULL;
}

OrtStatus *check_site_columns(const call *run, const tensor *indices)
{
    if (indices->shape[1] != 1 + run->node->ndim)
        return refuse(run->op,
                      "indices.shape[1] is %" PRId64 ", but must be %" PRId64 ": the batch, then spatial_shape's axes",
                      indices->shape[1], 1 + run->node->ndim);
    return NULL;
}
