/* What the softmax and its gradient share: reducing a run of edges into a table with one row for each group.
 *
 * Real groups are a few edges long, so a loop over each would spend its time on mispredicted branches. Every pass here
 * is one flat loop over the edges instead. When they are sorted, the running value stays in registers, restarts under a
 * mask where the group changes, and is stored after every edge: a group's last store is its result. Otherwise the value
 * goes through the table, which is prefetched. Either way a group's edges are taken in order. */
#ifndef LW_KERNELS_EDGES_H
#define LW_KERNELS_EDGES_H

#include "kernels/template.h"

typedef struct edge_pass {
    lw_edge_job job;
    int64_t table_stride;
    bool sorted;
    bool whole; /* LW_EDGES_ALL */
} edge_pass;

LW_INLINE int64_t edge_row(const edge_pass *pass, int64_t e)
{
    return pass->sorted ? e : pass->job.edges[e];
}

LW_INLINE float *table_row(const edge_pass *pass, int64_t e)
{
    return pass->job.table + pass->job.groups[e] * pass->table_stride;
}

LW_INLINE void prefetch_table(const edge_pass *pass, int64_t e, int64_t column, span s)
{
    if (!pass->sorted)
        span_prefetch(pass->job.table,
                      (uint64_t)(pass->job.groups[e + LW_EDGE_LOOKAHEAD] * pass->table_stride + column), sizeof(float),
                      s);
}

/* One column of the table being reduced, by sum or by maximum. */
typedef struct reduction {
    vec running[REPEAT_VECS];
    vec group, identity;
    int64_t column;
    bool is_max;
} reduction;

/* Unless the run is whole groups, its first group may have begun in an earlier run. */
LW_INLINE void reduction_begin(reduction *r, const edge_pass *pass, int64_t column, bool is_max, span s)
{
    r->group = vec_int_set((uint32_t)pass->job.groups[0]);
    r->identity = vec_set(is_max ? -__builtin_inff() : 0);
    r->column = column;
    r->is_max = is_max;
    FOR_EACH_VEC(v, s)
        r->running[v] = pass->whole ? r->identity : span_load_f32(table_row(pass, 0) + column, s, v);
}

LW_INLINE void reduction_add(reduction *r, const edge_pass *pass, int64_t e, const vec *values, span s)
{
    float *row = table_row(pass, e) + r->column;
    const vec group = vec_int_set((uint32_t)pass->job.groups[e]);
    const vec_mask same = vec_int_equal(group, r->group);
    r->group = group;
    FOR_EACH_VEC(v, s) {
        const vec before = pass->sorted ? vec_select(same, r->running[v], r->identity) : span_load_f32(row, s, v);
        r->running[v] = r->is_max ? vec_max_fast(before, values[v]) : vec_add(before, values[v]);
        span_store_f32(row, s, v, r->running[v]);
    }
}

LW_INLINE void fill_table(const edge_pass *pass, int64_t column, float value, span s)
{
    for (int64_t g = 0; g < pass->job.count; g++)
        FOR_EACH_VEC(v, s)
            span_store_f32(pass->job.table + g * pass->table_stride + column, s, v, vec_set(value));
}

/* FOR_EACH_SPAN for heads. One head is common enough for a copy of its own, and since a run stays in the cache, blocks
 * gain nothing from going several at a time. */
#define FOR_EACH_HEAD_SPAN(heads, function, ...)                                                                      \
    do {                                                                                                              \
        const int64_t heads_ = (heads);                                                                               \
        for (int64_t first_ = 0; first_ + LW_REPEAT_LANES <= heads_; first_ += LW_REPEAT_LANES)                       \
            function(__VA_ARGS__, whole_span(first_, LW_REPEAT_LANES));                                               \
        for (int64_t first_ = heads_ & -LW_REPEAT_LANES; first_ + LW_BLOCK_LANES <= heads_; first_ += LW_BLOCK_LANES) \
            function(__VA_ARGS__, whole_span(first_, LW_BLOCK_LANES));                                                \
        if (heads_ == 1)                                                                                              \
            function(__VA_ARGS__, whole_span(0, 1));                                                                  \
        else if (heads_ % LW_BLOCK_LANES)                                                                             \
            function(__VA_ARGS__, partial_span(heads_ & -LW_BLOCK_LANES, heads_));                                    \
    } while (0)

/* The pass of a whole run over one span: the arrays start at that span's column, and the table is as narrow as it. */
LW_INLINE edge_pass whole_pass(const lw_edge_job *job, int columns, span *s)
{
    edge_pass pass = {*job, (int64_t)columns * s->lanes, true, true};
    pass.job.src = (const elem *)job->src + s->first;
    pass.job.grad = job->grad ? (const elem *)job->grad + s->first : NULL;
    pass.job.out = (elem *)job->out + s->first;
    pass.job.heads = s->lanes;
    s->first = 0;
    return pass;
}

#endif
