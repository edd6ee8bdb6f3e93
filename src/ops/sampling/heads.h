/* The inputs of deformable attention, which its forward and backward passes share: their checks, and the walk over one
 * head's samples. A row here is one head of one query, and samples that head's channels alone. So a task takes one head
 * of a batch item, whose pixels then stay in the cache. */
#ifndef LW_OPS_SAMPLING_HEADS_H
#define LW_OPS_SAMPLING_HEADS_H

#include "lanewise/attention.h"
#include "ops/sampling/sampler.h"

/* In the backward pass, `args.out` is its gradient. */
typedef struct lw_heads {
    lw_deformable_attention_args args;
    void *grad_value, *grad_locations, *grad_weights;
    lw_sampler sampler;
    int64_t rows, row_samples;
    int64_t parts;         /* of each head's queries, which are a task each */
    bool packs;            /* the head's pixels first: strewn among the other heads', they use few of a cache's sets */
    lw_scratch packed;     /* [pixels, channels] */
    lw_scratch sums;       /* a row's; in the backward pass its gradient as fp32 */
    lw_scratch pixel_sums; /* [2, 1 + pixels, channels]: the current piece, and the earlier ones */
    lw_scratch pixel_visits; /* [1 + pixels] */
} lw_heads;

/* Completes a plan that has its arguments and gradients. */
lw_status lw_plan_heads(lw_call *call, lw_heads *plan, bool backward);

/* Checks the arrays and the maps, and gets the workspace ready. */
lw_status lw_check_heads(const lw_call *call, const lw_heads *plan, bool backward);

/* Hands the samples of one part of a head to `take`, in order. A run goes on from one row into the next. */
void lw_walk_head(const lw_heads *plan, int64_t tile, int32_t slot, lw_samples_fn *take, void *state);

/* The samples of a run, from `first` to `end`, that belong to one row. */
typedef struct lw_segment {
    int64_t row, first, end;
    bool opens, closes; /* the row */
} lw_segment;

LW_INLINE lw_segment lw_segment_at(const lw_heads *plan, const lw_samples *run, int64_t first)
{
    const int64_t done = run->index[first] % plan->row_samples, end = first + plan->row_samples - done;
    return (lw_segment){run->index[first] / plan->row_samples, first, lw_min(end, run->count), !done,
                        end <= run->count};
}

LW_INLINE void lw_clear(void *array, int64_t count, lw_dtype dtype)
{
    if (array && count)
        memset(array, 0, (size_t)(count * lw_dtype_bytes(dtype)));
}

#endif
