/* What the reference operators share. */
#ifndef LANEWISE_REFERENCE_INTERNAL_H
#define LANEWISE_REFERENCE_INTERNAL_H

#include "reference.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* For the arguments in which 0 selects a default. */
static inline int64_t ref_or(int64_t value, int64_t fallback)
{
    return value ? value : fallback;
}

/* These three are zero-filled. */
void *ref_alloc(int64_t count, size_t item_bytes);
ref_array ref_exact(int64_t rows, int64_t cols, lw_dtype dtype);
ref_array ref_inexact(int64_t rows, int64_t cols, lw_dtype dtype);

/* Sets element i. `bound` is what fp32 may lose; a 16-bit type's one rounding is added here. */
void ref_set(ref_array *array, int64_t i, double value, double bound);

typedef struct ref_sum {
    double value, magnitude;
    int64_t terms;
} ref_sum;

static inline void ref_add(ref_sum *sum, double term)
{
    sum->value += term;
    sum->magnitude += fabs(term);
    sum->terms++;
}

/* How far the same sum in fp32 may be off. */
static inline double ref_sum_bound(const ref_sum *sum)
{
    return (8 + 2 * sqrt((double)sum->terms)) * 0x1p-23 * sum->magnitude;
}

/* The array of these sums, which are then freed. */
ref_array ref_from_sums(ref_sum *sums, int64_t rows, int64_t cols, lw_dtype dtype);

/* Sets an element from its sum, by the epilogue of these arguments. */
void ref_finish_conv(const lw_sparse_conv_args *args, int64_t row, int64_t col, ref_sum sum, ref_array *out);

/* A contiguous copy. */
double *ref_load_rows(const void *array, lw_dtype dtype, int64_t rows, int64_t cols, int64_t stride);

/* Whether `value` takes the place of an earlier maximum. NaN wins, and of equals the first does. */
static inline bool ref_beats(double value, double max)
{
    return value > max || (isnan(value) && !isnan(max));
}

typedef struct ref_pair {
    int64_t input, output, tap;
} ref_pair;

typedef struct ref_pairs {
    ref_pair *at;
    int64_t count, taps;
} ref_pairs;

/* A map's pairs by output, tap and input; then, if `swapped`, with input and output exchanged. */
ref_pairs ref_list_pairs(const lw_conv_map_args *geometry, bool swapped);

/* A row at a place. Places are compared axis by axis, so there is no packed key to overflow. */
typedef struct ref_site {
    int64_t at[1 + LW_MAX_DIMS]; /* unused axes are 0 */
    int32_t tap, row;
} ref_site;

int ref_compare_places(const void *a, const void *b);

/* By place, then tap, then row. */
void ref_sort_sites(ref_site *sites, int64_t count);

/* Where the run of sorted sites that share the place of sites[begin] ends. */
int64_t ref_run_end(const ref_site *sites, int64_t count, int64_t begin);

/* The site's number in a row-major batch of grids. */
int64_t ref_flat_site(const ref_site *site, int64_t ndim, const int64_t *shape);

/* One site for each row of an index array, unsorted. */
ref_site *ref_load_sites(const void *array, lw_index_type type, int64_t rows, int64_t cols, int64_t stride);

#endif
