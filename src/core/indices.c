#include "core/indices.h"

int64_t lw_lower_bound(lw_indices indices, int64_t count, int64_t value)
{
    int64_t first = 0;
    while (count > 0) {
        const int64_t half = count / 2;
        first += lw_index(indices, first + half) < value ? count - half : 0;
        count = half;
    }
    return first;
}

/* No early exit and no mixed widths, so that the compiler vectorises both loops. The OR of all the values has the sign
 * bit of any negative one. */
static bool summarize(lw_indices indices, int64_t count, lw_index_summary *summary)
{
    if (indices.type == LW_INDEX_INT32) {
        const int32_t *values = indices.data;
        int32_t any = values[0], max = values[0], falls = 0;
        for (int64_t i = 1; i < count; i++) {
            any |= values[i];
            max = values[i] > max ? values[i] : max;
            falls |= -(values[i] < values[i - 1]);
        }
        *summary = (lw_index_summary){max, !falls};
        return any >= 0;
    }
    const int64_t *values = indices.data;
    int64_t any = values[0], max = values[0];
    uint64_t steps = 0;
    for (int64_t i = 1; i < count; i++) {
        any |= values[i];
        max = lw_max(max, values[i]);
        steps |= (uint64_t)values[i] - (uint64_t)values[i - 1];
    }
    *summary = (lw_index_summary){max, !(steps >> 63)};
    return any >= 0;
}

/* With no summary to make, a third of the work: a value that is out of range makes one of two numbers negative. */
static bool all_within(const int32_t *values, int64_t count, int32_t max)
{
    uint32_t any = 0;
    for (int64_t i = 0; i < count; i++)
        any |= (uint32_t)values[i] | ((uint32_t)max - (uint32_t)values[i]);
    return !(any >> 31);
}

lw_status lw_check_indices(const lw_call *call, lw_index_rule rule, lw_indices indices, int64_t count,
                           lw_index_summary *summary)
{
    if (!summary && indices.type == LW_INDEX_INT32 &&
        all_within(indices.data, count, (int32_t)lw_min(rule.max, INT32_MAX)))
        return LW_OK;
    lw_index_summary found = {-1, true};
    const bool good = !count || (summarize(indices, count, &found) && found.max <= rule.max);
    for (int64_t i = 0; !good && i < count; i++) {
        const int64_t value = lw_index(indices, i);
        if (value < 0)
            return lw_fail(call, LW_ERROR_INDEX, "%s[%" PRId64 "] is %" PRId64 ", but may not be negative", rule.name,
                           i, value);
        if (value > rule.max)
            return lw_fail(call, LW_ERROR_INDEX, "%s[%" PRId64 "] is %" PRId64 ", but %s is %" PRId64, rule.name, i,
                           value, rule.bound_name, rule.bound);
    }
    if (summary)
        *summary = found;
    return LW_OK;
}

lw_status lw_check_offsets(const lw_call *call, const char *name, lw_indices offsets, int64_t count,
                           const char *total_name, int64_t total)
{
    lw_index_summary summary;
    LW_TRY(lw_check_indices(call, (lw_index_rule){name, total, total_name, total}, offsets, count, &summary));
    for (int64_t i = 1; !summary.ascending && i < count; i++)
        if (lw_index(offsets, i) < lw_index(offsets, i - 1))
            return lw_fail(call, LW_ERROR_INDEX,
                           "%s[%" PRId64 "] is %" PRId64 ", but may not fall below the %" PRId64 " before it", name, i,
                           lw_index(offsets, i), lw_index(offsets, i - 1));
    return LW_OK;
}

lw_status lw_check_ptr(const lw_call *call, const char *name, lw_indices ptr, int64_t groups, const char *total_name,
                       int64_t total)
{
    const int64_t first = lw_index(ptr, 0), last = lw_index(ptr, groups);
    if (first != 0)
        return lw_fail(call, LW_ERROR_INDEX, "%s[0] is %" PRId64 ", but must be 0", name, first);
    LW_TRY(lw_check_offsets(call, name, ptr, groups + 1, total_name, total));
    if (last != total)
        return lw_fail(call, LW_ERROR_INDEX, "%s[%" PRId64 "] is %" PRId64 ", but must end at %s, %" PRId64, name,
                       groups, last, total_name, total);
    return LW_OK;
}

int32_t *lw_take_narrow(lw_call *call, lw_index_type type, int64_t count)
{
    return lw_take(call, type == LW_INDEX_INT64 ? count : 0, sizeof(int32_t));
}

const int32_t *lw_narrow(lw_indices indices, int64_t count, int32_t *room)
{
    if (indices.type == LW_INDEX_INT32)
        return indices.data;
    for (int64_t i = 0; i < count; i++)
        room[i] = (int32_t)lw_index(indices, i);
    return room;
}

int32_t lw_sizes_to_starts(int32_t *sizes, int64_t count)
{
    int32_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        const int32_t size = sizes[i];
        sizes[i] = total;
        total += size;
    }
    return total;
}
