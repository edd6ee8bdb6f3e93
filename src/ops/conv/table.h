/* The kernels of the convolution, and the jobs that they take. */
#ifndef LW_OPS_CONV_TABLE_H
#define LW_OPS_CONV_TABLE_H

#include "vector/convert.h"

/* im2col.c */

typedef struct lw_im2col_job {
    const void *inputs, *places; /* [num_pairs] a voxel of `to`, and a row of `from` * taps + a tap */
    lw_index_type index_type;
    int64_t num_pairs, taps;
    const void *from;
    void *to; /* [voxels, taps, row_bytes] */
    int64_t from_step_bytes, row_bytes;
    bool stream; /* the whole output is too large to stay in the cache */
} lw_im2col_job;

typedef void lw_im2col_fn(const lw_im2col_job *job, int64_t first_voxel, int64_t voxels);

/* conv.c, conv_pack.c, the epilogues and conv_backward.c. Their sums are fp32, or int32 for int8 layers, in rows that
 * are padded to whole vectors, and have a spare row before the first. */

/* The length of a row of sums. */
typedef int64_t lw_padded_fn(int64_t columns);

/* An output reads row `input` at some tap. map.h says what a rank is. */
typedef struct lw_pair {
    int32_t input, rank;
} lw_pair;

/* One tap's weights as a [depth, columns] matrix. */
typedef struct lw_pack_job {
    const void *weights;
    int64_t depth, columns, depth_stride, column_stride;
} lw_pack_job;

typedef void lw_pack_fn(float *packed, const lw_pack_job *job);

typedef struct lw_tap_job {
    const lw_pair *pairs;
    int64_t count;
    int64_t readable; /* pairs, at least `count`; those past it are only prefetched for */
    const char *features;
    int64_t features_step_bytes;
    int64_t depth;        /* in the words of word.h */
    const float *weights; /* packed */
    float *sums;          /* row 0 is first_rank's */
    int64_t sums_stride, first_rank;
} lw_tap_job;

typedef void lw_convolve_fn(const lw_tap_job *job);

typedef struct lw_epilogue_job {
    const float *sums; /* row 0 is first_rank's */
    int64_t sums_stride, first_rank, count, channels;
    const int32_t *row_of_rank; /* NULL: a rank is a row */
    const float *scale, *bias;  /* optional */
    const void *residual;       /* optional */
    void *out;
    int64_t residual_stride, out_stride;
    bool relu;
    lw_dtype out_dtype;   /* for int8 layers only */
    float residual_scale; /* likewise */
} lw_epilogue_job;

LW_INLINE int64_t lw_output_row(const lw_epilogue_job *job, int64_t i)
{
    return job->row_of_rank ? job->row_of_rank[job->first_rank + i] : job->first_rank + i;
}

typedef void lw_epilogue_fn(const lw_epilogue_job *job);

/* Pairs in one job of the weight gradient: deep enough to repay a tile's trip to its sums. */
enum { LW_PAIR_RUN = 96 };

/* The rows at one end of the pairs. */
typedef struct lw_pair_side {
    const float *rows;
    int64_t stride, channels;
    const int32_t *row_of_rank; /* NULL: a rank is a row */
    bool by_rank;               /* or by input */
} lw_pair_side;

typedef struct lw_outer_job {
    const lw_pair *pairs;
    int64_t count, readable; /* as in lw_tap_job */
    lw_pair_side grad, features;
    float *gathered_grad;     /* scratch: [count, gathered_grad_stride], with a block of zeros past the channels */
    float *gathered_features; /* scratch: [count, sums_stride] */
    int64_t gathered_grad_stride;
    float *sums; /* [grad.channels, sums_stride] */
    int64_t sums_stride;
} lw_outer_job;

typedef void lw_outer_fn(const lw_outer_job *job);

/* `sums` may be the first row. */
typedef void lw_sum_rows_fn(float *sums, const float *rows, int64_t stride, int64_t count, int64_t channels);

/* winograd.c. Each of a tile's points has a matrix of its own, `plane` floats after the one before. */

enum { LW_WINOGRAD_SIDE = 4, LW_WINOGRAD_POINTS = 36 };

/* From 9 packed taps of `words` each. */
typedef void lw_winograd_weights_fn(float *points, const float *taps, int64_t words);

/* From the 6x6 rows of a window; those of the next follow, and are prefetched. Whole vectors are stored. */
typedef void lw_winograd_in_fn(float *points, int64_t plane, const float *const *window, int64_t channels);

typedef struct lw_winograd_job {
    const float *inputs; /* [count, inputs_stride] */
    float *products;     /* [count, columns] */
    int64_t plane, count, depth, inputs_stride, columns;
    const float *weights;
} lw_winograd_job;

typedef void lw_winograd_multiply_fn(const lw_winograd_job *job);

/* Into a row of sums for each bit of `wanted`. Returns whether the tile is finite. */
typedef bool lw_winograd_out_fn(float *sums, uint32_t wanted, const float *points, int64_t plane, int64_t columns);

lw_winograd_weights_fn LW_VARIANTS(winograd_weights, LW_F32);
lw_winograd_in_fn LW_VARIANTS(winograd_in, LW_F32);
lw_winograd_multiply_fn LW_VARIANTS(winograd_multiply, LW_F32);
lw_winograd_out_fn LW_VARIANTS(winograd_out, LW_F32);
lw_im2col_fn LW_VARIANTS(im2col, LW_F32);
lw_padded_fn LW_VARIANTS(padded, LW_F32);
lw_outer_fn LW_VARIANTS(outer, LW_F32);
lw_sum_rows_fn LW_VARIANTS(sum_rows, LW_F32);

/* These are reached through multipliers.h. An extension's variants have its name where others have a type. */
#define LW_I8(X, ...) X(__VA_ARGS__, i8, LW_INT8)
#define LW_INT8S(X, ...) LW_I8(X, __VA_ARGS__), X(__VA_ARGS__, vnni, ), X(__VA_ARGS__, sdot, ), X(__VA_ARGS__, i8mm, )
#define LW_EXTENSIONS(X, ...) LW_INT8S(X, __VA_ARGS__), X(__VA_ARGS__, bf16_dot, ), X(__VA_ARGS__, bf16_mmla, )
lw_to_float_fn LW_VARIANTS(stage, LW_INT8S);
lw_pack_fn LW_VARIANTS(pack, LW_FLOATS), LW_VARIANTS(pack, LW_EXTENSIONS);
lw_convolve_fn LW_VARIANTS(convolve, LW_F32), LW_VARIANTS(convolve, LW_EXTENSIONS);
lw_epilogue_fn LW_VARIANTS(epilogue, LW_FLOATS), LW_VARIANTS(epilogue, LW_I8);

typedef struct lw_conv_kernels {
    lw_im2col_fn *im2col;
    lw_padded_fn *padded;
    lw_outer_fn *outer;
    lw_sum_rows_fn *sum_rows;
    lw_to_float_fn *to_float;
    lw_from_float_fn *from_float;
    lw_winograd_weights_fn *winograd_weights;
    lw_winograd_in_fn *winograd_in;
    lw_winograd_multiply_fn *winograd_multiply;
    lw_winograd_out_fn *winograd_out;
} lw_conv_kernels;

extern const lw_conv_kernels lw_conv_table[LW_NUM_ISAS][LW_NUM_FLOATS];

#endif
