/* The kernel table, and the job that each kernel takes. A kernel allocates nothing, checks nothing and keeps no state:
 * it computes the part of the output that it is given. Strides count elements and are never the shorthand 0. */
#ifndef LW_KERNELS_KERNELS_H
#define LW_KERNELS_KERNELS_H

#include "core/base.h"
#include "lanewise/scatter.h"

/* fp32 lanes in the NPU's 32-byte block and 256-byte repeat. */
enum { LW_BLOCK_LANES = 8, LW_REPEAT_LANES = 64 };

/* convert.c */

typedef void lw_to_float_fn(float *to, const void *from, int64_t count);
typedef void lw_from_float_fn(void *to, const float *from, int64_t count);

/* gather.c */

typedef struct lw_gather_job {
    const void *from;
    int64_t from_step_bytes;
    const int32_t *rows; /* [count] which row of `from`, or -1 for zeros */
    int64_t count;
    void *to; /* [count, row_bytes] */
    int64_t row_bytes;
    bool stream; /* the whole output is too large to stay in the cache */
} lw_gather_job;

typedef void lw_gather_fn(const lw_gather_job *job);

/* ger.c */

typedef struct lw_ger_job {
    int64_t rows, cols;
    const void *x, *y, *a;
    void *out;
    int64_t x_stride, y_stride, a_stride, out_stride;
    double alpha;
} lw_ger_job;

typedef void lw_ger_fn(const lw_ger_job *job);

/* softmax.c and softmax_backward.c */

/* Edges in one job: their terms and their groups' statistics stay in the first-level cache at 8 heads. */
enum { LW_EDGE_RUN = 256 };
/* How many edges ahead the tables are prefetched; `labels` has that many spare entries. */
enum { LW_EDGE_LOOKAHEAD = 32 };

typedef enum lw_edge_step {
    LW_EDGES_ALL,   /* every step at once, for consecutive edges that make up whole groups */
    LW_EDGES_CLEAR, /* on `count` rows of the tables */
    LW_EDGES_MAX,   /* only with maxima */
    LW_EDGES_SUM,
    LW_EDGES_CLOSE, /* on `count` rows of the tables */
    LW_EDGES_WRITE,
} lw_edge_step;

typedef struct lw_edge_job {
    const void *src;  /* backward: the forward's output */
    const void *grad; /* forward: src again, and unused */
    void *out;
    int64_t src_stride, grad_stride, out_stride;
    int64_t heads;
    int64_t count;
    /* [count] for LW_EDGES_ALL, 0 where a group opens and -1 elsewhere; otherwise each edge's row of the tables */
    const int32_t *labels;
    const int32_t *edges; /* [count] each edge's row of the arrays; not for LW_EDGES_ALL */
    /* Tables of [groups, heads]. LW_EDGES_ALL needs sums and maxima, as scratch the size of `terms`. */
    float *sums;
    float *maxima;  /* NULL: try without */
    float *carries; /* NULL: no group is long */
    float *terms;   /* scratch: [count, min(heads, LW_REPEAT_LANES)], and a spare repeat */
    void *scores;   /* forward only; scratch the size of `terms` */
} lw_edge_job;

/* Returns false if it met a score that needs maxima, and the job has none. */
typedef bool lw_edge_fn(const lw_edge_job *job, lw_edge_step step);

/* scatter.c and scatter_backward.c */

/* Group g is the rows members[starts[g] .. starts[g + 1]), and the last group ends at num_members. */
typedef struct lw_groups {
    const int32_t *starts, *members;
    int64_t num_groups, num_members;
} lw_groups;

LW_INLINE int64_t lw_group_end(const lw_groups *groups, int64_t g)
{
    return g + 1 < groups->num_groups ? groups->starts[g + 1] : groups->num_members;
}

typedef struct lw_reduce_job {
    lw_groups groups;
    const void *rows;
    void *reduced; /* [num_groups, channels] */
    int64_t rows_stride, reduced_stride, channels;
    uint8_t *mask;            /* [rows, ceil(channels / 8)]; optional */
    const int32_t *mask_rows; /* `collect` only: the row of the mask for each entry of `members` */
    bool mask_by_position;    /* `reduce` only: the mask has a row for each entry of `members`, not for each row */
    lw_reduce reduce;
} lw_reduce_job;

/* `reduce` writes `reduced` from `rows`, and `spread` writes `rows` from `reduced`. `collect` is a masked sum. */
typedef void lw_reduce_fn(const lw_reduce_job *job, int64_t first_group, int64_t count);

/* aggregation.c */

/* One bilinear sample of one map. Corners run top left, top right, bottom left, bottom right. */
typedef struct lw_sample {
    const void *corners[4]; /* rows of features; a corner outside the map is a row of zeros */
    float shares[4];
    const float *weights; /* [groups] */
} lw_sample;

/* Adds the weighted samples to sums [groups * group_channels]. samples[count] is prefetched, so it must exist. */
typedef void lw_aggregate_fn(float *sums, const lw_sample *samples, int64_t count, int64_t groups,
                             int64_t group_channels);

/* aggregation_backward.c */

/* For samples[0], with `grad` the anchor's gradient: the gradients of its weights [groups], and for each corner the dot
 * product of its row with the weighted gradient. samples[1] is prefetched. */
typedef void lw_sample_gradient_fn(float *grad_weights, float corner_dots[4], const float *grad,
                                   const lw_sample *samples, int64_t groups, int64_t group_channels);

/* A pixel was one corner of this sample, with this share. */
typedef struct lw_visit {
    int32_t anchor, sample;
    float share;
} lw_visit;

typedef struct lw_pixel_job {
    const void *grad_out; /* [anchors, groups * group_channels] */
    const void *weights;  /* [samples, groups] */
    int64_t groups, group_channels;
    bool weights_are_f32;
} lw_pixel_job;

/* Adds one pixel's visits to its gradient. */
typedef void lw_pixel_gradient_fn(float *sums, const lw_pixel_job *job, const lw_visit *visits, int64_t count);

/* conv.c, conv_pack.c, conv_epilogue.c and conv_backward.c. Their sums are fp32, in rows that are padded to whole
 * vectors, and have a spare row before the first. */

/* An output reads row `input` at some tap. ops/map.h says what a rank is. */
typedef struct lw_pair {
    int32_t input, rank;
} lw_pair;

/* One tap's weights as a [depth, columns] matrix. Here and in lw_tap_job, depth counts the words of multiply.h. */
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
    int64_t features_step_bytes, depth;
    const float *weights; /* packed */
    float *sums;          /* row 0 is first_rank's */
    int64_t sums_stride, first_rank;
} lw_tap_job;

typedef void lw_convolve_fn(const lw_tap_job *job);

/* A layout of weights, and the kernel that reads it. */
typedef struct lw_multiplier {
    lw_pack_fn *pack;
    lw_convolve_fn *convolve;
    int64_t per_word; /* 1: the features must be fp32; 2: they must be bf16, and an even number */
} lw_multiplier;

typedef struct lw_epilogue_job {
    const float *sums; /* row 0 is first_rank's */
    int64_t sums_stride, first_rank, count, channels;
    const int32_t *row_of_rank; /* NULL: a rank is a row */
    const float *scale, *bias;  /* optional */
    const void *residual;       /* optional */
    void *out;
    int64_t residual_stride, out_stride;
    bool relu;
} lw_epilogue_job;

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

/* voxelize.c */

enum { LW_CELL_RUN = 256 };

/* Each axis as x, y, z. */
typedef struct lw_grid {
    float min[3], voxel_size[3], cells[3];
} lw_grid;

/* The cells of up to LW_CELL_RUN points, axis by axis. A cell outside the grid is -1 on that axis. */
typedef void lw_cells_fn(int32_t cells[3][LW_CELL_RUN], const lw_grid *grid, const void *points, int64_t stride,
                         int64_t count);

/* One table for each ISA and storage type. The integer types have only `ger`. */
typedef struct lw_kernels {
    int64_t lanes; /* in a vector */
    lw_ger_fn *ger;
    lw_to_float_fn *to_float;
    lw_from_float_fn *from_float;
    lw_gather_fn *gather;
    lw_edge_fn *softmax;
    lw_reduce_fn *reduce;
    lw_aggregate_fn *aggregate;
    lw_cells_fn *cells;
    lw_edge_fn *softmax_backward;
    lw_reduce_fn *spread;
    lw_reduce_fn *collect;
    lw_sample_gradient_fn *sample_gradient;
    lw_pixel_gradient_fn *pixel_gradient;
    lw_multiplier multiplier;
    lw_epilogue_fn *epilogue;
    lw_outer_fn *outer;
    lw_sum_rows_fn *sum_rows;
} lw_kernels;

#endif
