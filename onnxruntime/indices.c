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

static int64_t index_at(const tensor *indices, size_t i)
{
    return indices->index_type == LW_INDEX_INT64 ? ((const int64_t *)indices->data)[i]
                                                 : ((const int32_t *)indices->data)[i];
}

OrtStatus *count_targets(const call *run, const tensor *size, const tensor *index, int64_t *count)
{
    if (size->given) {
        *count = index_at(size, 0);
        if (*count < 0 || *count > LW_MAX_ROWS)
            return refuse(run->op, "%s is %" PRId64 ", but must be from 0 to %d", size->name, *count, INT32_MAX);
        return NULL;
    }
    /* The operator refuses an index that is passed over here. */
    *count = 0;
    for (size_t i = 0; i < index->count; i++)
        if (index_at(index, i) >= *count && index_at(index, i) < LW_MAX_ROWS)
            *count = index_at(index, i) + 1;
    return NULL;
}
