/* grad_src = output * (grad_out - the group's sum of output * grad_out): one pass for the sums and one to write. */
#include "ops/graph/kernels/edges.h"

LW_INLINE void load_products(const edge_pass *pass)
{
    const lw_edge_job *job = &pass->job;
    const span s = pass->s;
    for (int64_t e = 0; e < job->count; e++) {
        const elem *output = edge_row(pass, job->src, job->src_stride, e),
                   *grad = edge_row(pass, job->grad, job->grad_stride, e);
        FOR_EACH_VEC(v, s)
            span_store_f32(term_row(pass, e), s, v, vec_mul(span_load(output, s, v), span_load(grad, s, v)));
    }
}

LW_INLINE void write_gradients(const edge_pass *pass)
{
    const lw_edge_job *job = &pass->job;
    const span s = pass->s;
    int64_t group = -1;
    for (int64_t e = 0; e < job->count; e++) {
        const float *sums = table_row(pass, job->sums, e, &group);
        const elem *output = edge_row(pass, job->src, job->src_stride, e),
                   *grad = edge_row(pass, job->grad, job->grad_stride, e);
        elem *out = edge_row(pass, job->out, job->out_stride, e);
        FOR_EACH_VEC(v, s)
            span_store(out, s, v,
                       vec_mul(span_load(output, s, v), vec_sub(span_load(grad, s, v), span_load_f32(sums, s, v))));
    }
}

LW_INLINE void whole_groups(const lw_edge_job *job, span s)
{
    const edge_pass pass = begin_pass(job, true, s);
    load_products(&pass);
    reduce_terms(&pass, job->sums, false);
    write_gradients(&pass);
}

LW_INLINE void one_step(const lw_edge_job *job, lw_edge_step step, span s)
{
    const edge_pass pass = begin_pass(job, false, s);
    if (step == LW_EDGES_SUM) {
        load_products(&pass);
        sum_terms(&pass);
    } else {
        write_gradients(&pass);
    }
}

bool KERNEL(softmax_backward)(const lw_edge_job *job, lw_edge_step step)
{
    if (step == LW_EDGES_ALL)
        FOR_EACH_HEAD_SPAN(job->heads, whole_groups, job);
    else if (step == LW_EDGES_CLEAR)
        clear_tables(job);
    else if (step != LW_EDGES_CLOSE)
        FOR_EACH_HEAD_SPAN(job->heads, one_step, job, step);
    return true;
}
