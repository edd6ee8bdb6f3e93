/* Graph softmax in three passes over a run of edges: the groups' maxima, their sums of exps, and the quotients. A row
 * of the table is [maxima | sums]. A run of whole groups keeps its exps for the last pass. Any other run computes them
 * again, which costs less than a trip through memory and rounds a 16-bit result only once.
 *
 * The maximum may lose a NaN. That edge's own exp is still NaN, and so the group's sum is. */
#include "kernels/edges.h"
#include "kernels/exp.h"

LW_INLINE const elem *scores(const edge_pass *pass, int64_t e)
{
    return (const elem *)pass->job.src + edge_row(pass, e) * pass->job.src_stride;
}

LW_INLINE void find_maxima(const edge_pass *pass, span s)
{
    reduction maxima;
    reduction_begin(&maxima, pass, 0, true, s);
    for (int64_t e = 0; e < pass->job.count; e++) {
        prefetch_table(pass, e, 0, s);
        vec values[REPEAT_VECS];
        FOR_EACH_VEC(v, s)
            values[v] = span_load(scores(pass, e), s, v);
        reduction_add(&maxima, pass, e, values, s);
    }
}

LW_INLINE vec below_max(const edge_pass *pass, int64_t e, span s, int v)
{
    return vec_sub(span_load(scores(pass, e), s, v), span_load_f32(table_row(pass, e), s, v));
}

LW_INLINE float *kept_terms(const edge_pass *pass, int64_t e, span s, int v)
{
    return pass->job.terms + e * s.lanes + (int64_t)v * VEC_LANES;
}

/* Rows that fill half a vector or less are packed side by side first, so that the exp works on full vectors. */
LW_INLINE bool is_narrow(span s)
{
    return s.lanes * 2 <= VEC_LANES;
}

LW_INLINE void pack_terms(const edge_pass *pass, span s)
{
    const int64_t lanes = pass->job.count * s.lanes;
    float *terms = pass->job.terms;
    for (int64_t e = 0; e < pass->job.count; e++) {
        prefetch_table(pass, e, 0, s);
        vec_store(kept_terms(pass, e, s, 0), below_max(pass, e, s, 0), s.lanes);
    }
    vec_store(terms + lanes, vec_zero(), VEC_LANES);
    for (int64_t i = 0; i < lanes; i += VEC_LANES)
        vec_store(terms + i, vec_exp_nonpositive(vec_load(terms + i, VEC_LANES)), VEC_LANES);
}

LW_INLINE vec term(const edge_pass *pass, int64_t e, bool kept, span s, int v)
{
    return kept ? vec_load(kept_terms(pass, e, s, v), span_left(s, v)) : vec_exp_nonpositive(below_max(pass, e, s, v));
}

LW_INLINE void sum_terms(const edge_pass *pass, span s)
{
    const lw_edge_job *job = &pass->job;
    if (is_narrow(s))
        pack_terms(pass, s);
    reduction sums;
    reduction_begin(&sums, pass, job->heads, false, s);
    for (int64_t e = 0; e < job->count; e++) {
        prefetch_table(pass, e, 0, s);
        if (pass->whole) {
            /* This pass only computes, so memory is free to fetch what the next two will need. */
            span_prefetch(job->src, (uint64_t)(e + job->count) * (uint64_t)job->src_stride, sizeof(elem), s);
            span_prefetch(job->out, (uint64_t)(e * job->out_stride), sizeof(elem), s);
        }
        vec terms[REPEAT_VECS];
        FOR_EACH_VEC(v, s) {
            terms[v] = term(pass, e, is_narrow(s), s, v);
            if (pass->whole && !is_narrow(s))
                vec_store(kept_terms(pass, e, s, v), terms[v], span_left(s, v));
        }
        reduction_add(&sums, pass, e, terms, s);
    }
}

/* A group's sum is at least 1, the exp of its maximum, so adding the definition's 1e-16 would change no bit. */
LW_INLINE void invert_sums(const edge_pass *pass, int64_t groups, span s)
{
    for (int64_t g = 0; g < groups; g++) {
        float *sums = pass->job.table + g * pass->table_stride + pass->job.heads;
        FOR_EACH_VEC(v, s)
            span_store_f32(sums, s, v, vec_div(vec_set(1), span_load_f32(sums, s, v)));
    }
}

LW_INLINE void write_quotients(const edge_pass *pass, span s)
{
    const lw_edge_job *job = &pass->job;
    if (is_narrow(s) && !pass->whole)
        pack_terms(pass, s);
    for (int64_t e = 0; e < job->count; e++) {
        prefetch_table(pass, e, 0, s);
        elem *out = (elem *)job->out + edge_row(pass, e) * job->out_stride;
        const float *inverses = table_row(pass, e) + job->heads;
        FOR_EACH_VEC(v, s)
            span_store(out, s, v,
                       vec_mul(term(pass, e, pass->whole || is_narrow(s), s, v), span_load_f32(inverses, s, v)));
    }
}

LW_INLINE void all_steps(const lw_edge_job *job, span s)
{
    const edge_pass pass = whole_pass(job, 2, &s);
    find_maxima(&pass, s);
    sum_terms(&pass, s);
    invert_sums(&pass, job->groups[job->count - 1] + 1, s);
    write_quotients(&pass, s);
}

LW_INLINE void one_step(const lw_edge_job *job, lw_edge_step step, bool sorted, span s)
{
    const edge_pass pass = {*job, 2 * job->heads, sorted, false};
    if (step == LW_EDGES_MAX)
        find_maxima(&pass, s);
    else if (step == LW_EDGES_SUM)
        sum_terms(&pass, s);
    else
        write_quotients(&pass, s);
}

LW_INLINE void table_step(const lw_edge_job *job, lw_edge_step step, span s)
{
    const edge_pass pass = {*job, 2 * job->heads, false, false};
    if (step == LW_EDGES_INVERT) {
        invert_sums(&pass, job->count, s);
    } else {
        fill_table(&pass, 0, -__builtin_inff(), s);
        fill_table(&pass, job->heads, 0, s);
    }
}

void KERNEL(softmax)(const lw_edge_job *job, lw_edge_step step)
{
    if (step == LW_EDGES_ALL)
        FOR_EACH_HEAD_SPAN(job->heads, all_steps, job);
    else if (step == LW_EDGES_CLEAR || step == LW_EDGES_INVERT)
        FOR_EACH_HEAD_SPAN(job->heads, table_step, job, step);
    else if (job->edges)
        FOR_EACH_HEAD_SPAN(job->heads, one_step, job, step, false);
    else
        FOR_EACH_HEAD_SPAN(job->heads, one_step, job, step, true);
}
