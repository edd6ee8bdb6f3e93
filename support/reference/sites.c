/* Grouping rows by their coordinates. */
#include "internal.h"

int ref_compare_places(const void *a, const void *b)
{
    const ref_site *left = a, *right = b;
    for (int axis = 0; axis <= LW_MAX_DIMS; axis++)
        if (left->at[axis] != right->at[axis])
            return left->at[axis] < right->at[axis] ? -1 : 1;
    return 0;
}

static int compare_sites(const void *a, const void *b)
{
    const ref_site *left = a, *right = b;
    return (int)ref_or(ref_compare_places(a, b), ref_or(left->tap - right->tap, left->row - right->row));
}

void ref_sort_sites(ref_site *sites, int64_t count)
{
    qsort(sites, (size_t)count, sizeof *sites, compare_sites);
}

int64_t ref_run_end(const ref_site *sites, int64_t count, int64_t begin)
{
    int64_t end = begin + 1;
    while (end < count && ref_compare_places(&sites[begin], &sites[end]) == 0)
        end++;
    return end;
}

ref_site *ref_load_sites(const void *array, lw_index_type type, int64_t rows, int64_t cols, int64_t stride)
{
    ref_site *sites = ref_alloc(rows, sizeof *sites);
    for (int32_t row = 0; row < rows; row++) {
        sites[row].row = row;
        for (int64_t col = 0; col < cols; col++)
            sites[row].at[col] = ref_load_index(array, type, row * ref_or(stride, cols) + col);
    }
    return sites;
}
