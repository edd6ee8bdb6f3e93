#include "ops/conv/sites.h"

lw_status lw_grid_sites(const lw_call *call, int64_t batch_size, const int64_t *extents, int64_t ndim, int64_t *sites)
{
    int64_t product = lw_max(batch_size, 1);
    double estimate = (double)product;
    for (int64_t axis = 0; axis < ndim; axis++) {
        product = lw_mul(product, extents[axis]);
        estimate *= (double)extents[axis];
    }
    if (product == INT64_MAX)
        return lw_fail(call, LW_ERROR_LIMIT,
                       "batch_size and spatial_shape give a grid of %.3g sites, too large for 64-bit keys", estimate);
    *sites = product;
    return LW_OK;
}

static lw_status refuse_row(const lw_call *call, const lw_sites *sites, int64_t row, int64_t batch_limit)
{
    int column = 0;
    int64_t limit = batch_limit;
    while ((uint64_t)lw_site_coordinate(sites, row, column) < (uint64_t)limit)
        limit = sites->shape[column++];
    const int64_t value = lw_site_coordinate(sites, row, column);

#define PLACE "indices[%" PRId64 "][%d] is %" PRId64
    if (value < 0)
        return lw_fail(call, LW_ERROR_INDEX, PLACE ", but may not be negative", row, column, value);
    if (column)
        return lw_fail(call, LW_ERROR_INDEX, PLACE ", but spatial_shape[%d] is %" PRId64, row, column, value,
                       column - 1, limit);
    return lw_fail(call, LW_ERROR_INDEX, PLACE ", but batch_size is %s%" PRId64, row, column, value,
                   sites->batch_size == LW_ANY_BATCH ? "at most " : "", limit);
#undef PLACE
}

/* Each task takes one piece of the rows, and there is room for so many. */
enum { MAX_PIECES = 64 };

typedef struct key_job {
    const lw_sites *sites;
    const int64_t *extents;
    int64_t *keys;
    int64_t batch_limit, pieces;
    int64_t *last_batches, *refused_rows; /* [pieces], each -1 if there is none */
} key_job;

static void make_keys(const void *shared, int64_t piece, int32_t slot)
{
    (void)slot;
    const key_job job = *(const key_job *)shared;
    const lw_sites sites = *job.sites;
    const int64_t end = sites.count * (piece + 1) / job.pieces;
    int64_t last_batch = -1, row = sites.count * piece / job.pieces;
    for (; row < end; row++) {
        /* A key may wrap here; a grid that large is refused afterwards. */
        uint64_t key = (uint64_t)lw_site_coordinate(&sites, row, 0);
        bool inside = key < (uint64_t)job.batch_limit;
        last_batch = lw_max(last_batch, (int64_t)key);
        for (int64_t axis = 0; axis < sites.ndim; axis++) {
            const uint64_t value = (uint64_t)lw_site_coordinate(&sites, row, 1 + axis);
            inside &= value < (uint64_t)sites.shape[axis];
            key = key * (uint64_t)job.extents[axis] + value;
        }
        if (!inside)
            break;
        job.keys[row] = (int64_t)key;
    }
    job.last_batches[piece] = last_batch;
    job.refused_rows[piece] = row < end ? row : -1;
}

lw_status lw_sort_sites(const lw_call *call, lw_sites *given, const int64_t *extents, const lw_sort *sort)
{
    const lw_sites sites = *given;
    const int64_t batch_limit = sites.batch_size == LW_ANY_BATCH ? LW_MAX_ROWS : sites.batch_size;
    const int32_t pieces = lw_slots(call, MAX_PIECES, sites.count * 64);
    int64_t last_batches[MAX_PIECES], refused_rows[MAX_PIECES], last_batch = -1;
    const key_job job = {&sites, extents, sort->keys, batch_limit, pieces, last_batches, refused_rows};
    lw_run_tiles(call, pieces, pieces, make_keys, &job);
    for (int piece = 0; piece < pieces; piece++) {
        if (refused_rows[piece] >= 0)
            return refuse_row(call, &sites, refused_rows[piece], batch_limit);
        last_batch = lw_max(last_batch, last_batches[piece]);
    }

    int64_t num_sites;
    LW_TRY(lw_grid_sites(call, last_batch + 1, extents, sites.ndim, &num_sites));
    lw_sort_keys(sort, sites.count, num_sites - 1);
    if (sites.batch_size == LW_ANY_BATCH)
        given->batch_size = last_batch + 1;
    return LW_OK;
}

/* Only a key that opens a new line is divided. */
void lw_keys_to_sites(const int64_t *shape, int64_t ndim, const int64_t *keys, int64_t count, int32_t *restrict to)
{
    const int64_t width = shape[ndim - 1];
    for (int64_t i = 0; i < count;) {
        int32_t line[LW_MAX_DIMS] = {0};
        int64_t rest = keys[i] / width;
        const int64_t line_key = rest * width;
        for (int64_t axis = ndim - 1; axis > 0; rest /= shape[--axis])
            line[axis] = (int32_t)(rest % shape[axis - 1]);
        line[0] = (int32_t)rest;
        for (; i < count && keys[i] - line_key < width; i++, to += 1 + ndim) {
            for (int axis = 0; axis < LW_MAX_DIMS; axis++)
                if (axis < ndim)
                    to[axis] = line[axis];
            to[ndim] = (int32_t)(keys[i] - line_key);
        }
    }
}
