/* What the softmax and its gradient share: reducing a run of edges into a table with one row for each group.
 *
 * Real groups are a few edges long, so a loop over each would spend its time on mispredicted branches. Every pass here
 * is one flat loop over the edges instead. In a run of whole groups the running value stays in registers, restarts
 * under a mask where a group opens, and is stored after every edge: a group's last store is its result. In any other
 * run it goes through the table, which is prefetched. Either way a group's edges are taken in order. */
#ifndef LW_OPS_GRAPH_KERNELS_EDGES_H
#define LW_OPS_GRAPH_KERNELS_EDGES_H

#include "ops/graph/table.h"
#include "vector/template.h"

/* A job narrowed to one span, which then starts at column 0. */
typedef struct edge_pass {
    lw_edge_job job;
    span s;
    int64_t table_stride;
    bool whole;
} edge_pass;

/* Whole groups are finished span by span, so their tables are only as wide as one. */
LW_INLINE edge_pass begin_pass(const lw_edge_job *job, bool whole, span s)
{
    edge_pass pass = {*job, {0, s.lanes, s.vecs}, whole ? s.lanes : job->heads, whole};
    pass.job.src = (const elem *)job->src + s.first;
    pass.job.grad = (const elem *)job->grad + s.first;
    pass.job.out = (elem *)job->out + s.first;
    if (!whole) {
        pass.job.sums += s.first;
        pass.job.maxima = job->maxima ? job->maxima + s.first : NULL;
        pass.job.carries = job->carries ? job->carries + s.first : NULL;
    }
    return pass;
}

/* Edge e's row of an array. */
LW_INLINE elem *edge_row(const edge_pass *pass, const void *array, int64_t stride, int64_t e)
{
    return (elem *)array + (pass->whole ? e : pass->job.edges[e]) * stride;
}

LW_INLINE float *term_row(const edge_pass *pass, int64_t e)
{
    return pass->job.terms + e * pass->s.lanes;
}

/* Edge e's row of a table. It is called for each edge in order, with a `group` that starts at -1. */
LW_INLINE float *table_row(const edge_pass *pass, float *table, int64_t e, int64_t *group)
{
    if (pass->whole) {
        *group += 1 + pass->job.labels[e];
    } else {
        *group = pass->job.labels[e];
        span_prefetch(table, (uint64_t)(pass->job.labels[e + LW_EDGE_LOOKAHEAD] * pass->table_stride), 4, pass->s);
    }
    return table + *group * pass->table_stride;
}

/* Reduces the terms into `table`, and returns how many groups a whole run has. */
LW_INLINE int64_t reduce_terms(const edge_pass *pass, float *table, bool is_max)
{
    const span s = pass->s;
    const vec lowest = vec_set(-__builtin_inff());
    vec running[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        running[v] = lowest;

    int64_t group = -1;
    for (int64_t e = 0; e < pass->job.count; e++) {
        float *row = table_row(pass, table, e, &group);
        const vec continues = vec_load_broadcast(&pass->job.labels[e]);
        /* This loop waits on its chain of additions, and memory has nothing else to do. */
        if (pass->whole && !is_max)
            span_prefetch(pass->job.out, (uint64_t)(e * pass->job.out_stride), sizeof(elem), s);
        FOR_EACH_VEC(v, s) {
            const vec term = span_load_f32(term_row(pass, e), s, v);
            if (!pass->whole)
                running[v] = span_load_f32(row, s, v);
            else if (is_max)
                running[v] = vec_select(vec_int_equal(continues, vec_zero()), lowest, running[v]);
            else
                running[v] = vec_and(continues, running[v]);
            running[v] = is_max ? vec_max_fast(running[v], term) : vec_add(running[v], term);
            span_store_f32(row, s, v, running[v]);
        }
    }
    return group + 1;
}

/* A long sum would lose its small terms, so what each addition rounds away is carried into the next. */
LW_INLINE void sum_with_carries(const edge_pass *pass)
{
    const span s = pass->s;
    int64_t group = -1;
    for (int64_t e = 0; e < pass->job.count; e++) {
        float *sums = table_row(pass, pass->job.sums, e, &group),
              *carries = table_row(pass, pass->job.carries, e, &group);
        FOR_EACH_VEC(v, s) {
            const vec term = vec_add(span_load_f32(term_row(pass, e), s, v), span_load_f32(carries, s, v));
            const vec before = span_load_f32(sums, s, v), after = vec_add(before, term);
            const vec_mask finite = vec_equal(vec_sub(after, after), vec_zero());
            span_store_f32(sums, s, v, after);
            span_store_f32(carries, s, v, vec_select(finite, vec_sub(term, vec_sub(after, before)), vec_zero()));
        }
    }
}

LW_INLINE void sum_terms(const edge_pass *pass)
{
    if (pass->job.carries)
        sum_with_carries(pass);
    else
        reduce_terms(pass, pass->job.sums, false);
}

/* The tables' steps treat them as flat arrays. */
LW_INLINE void clear_tables(const lw_edge_job *job)
{
    const int64_t lanes = job->count * job->heads;
    memset(job->sums, 0, (size_t)lanes * sizeof(float));
    if (job->carries)
        memset(job->carries, 0, (size_t)lanes * sizeof(float));
    for (int64_t i = 0; job->maxima && i < lanes; i += VEC_LANES)
        vec_store(job->maxima + i, vec_set(-__builtin_inff()), (int)lw_min(lanes - i, VEC_LANES));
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

#endif
