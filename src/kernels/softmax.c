/* Graph softmax over a run of edges. The scores are packed into `terms`, so that the exp works on full vectors whatever
 * the number of heads. A run of whole groups keeps its exps for the last pass. Any other run computes them again, which
 * costs less than a trip through memory and rounds a 16-bit result only once.
 *
 * Subtracting a group's maximum changes no quotient; it only keeps exp in range. Trained models' scores are in range as
 * they are, so that pass is left out until a score needs it. Values that are not finite never do: -inf gives 0, a group
 * of only those gives 0 / 0, and NaN or +inf gives a NaN sum. So the maximum may lose a NaN, too.
 *
 * Measured from its maximum, a group's sum is at least 1, so the definition's 1e-16 would change no bit. */
#include "kernels/edges.h"
#include "kernels/exp.h"

/* Within this, a quotient of two exps is a normal float and no sum of them overflows. */
static const float MAX_PLAIN_SCORE = 40;

/* Returns whether every finite score is in range. */
LW_INLINE bool load_scores(const edge_pass *pass)
{
    const span s = pass->s;
    vec largest = vec_zero();
    for (int64_t e = 0; e < pass->job.count; e++) {
        const elem *scores = edge_row(pass, pass->job.src, pass->job.src_stride, e);
        FOR_EACH_VEC(v, s) {
            const vec score = span_load(scores, s, v), size = vec_and(score, vec_int_set(INT32_MAX));
            span_store_f32(term_row(pass, e), s, v, score);
            largest = vec_max_fast(largest, vec_select(vec_less(size, vec_set(__builtin_inff())), size, vec_zero()));
        }
    }
    return !vec_mask_to_bits(vec_less(vec_set(MAX_PLAIN_SCORE), largest));
}

LW_INLINE void subtract_maxima(const edge_pass *pass)
{
    const span s = pass->s;
    int64_t group = -1;
    for (int64_t e = 0; e < pass->job.count; e++) {
        const float *maxima = table_row(pass, pass->job.maxima, e, &group);
        float *terms = term_row(pass, e);
        FOR_EACH_VEC(v, s)
            span_store_f32(terms, s, v, vec_sub(span_load_f32(terms, s, v), span_load_f32(maxima, s, v)));
    }
}

/* This pass only computes, which leaves memory free to fetch what comes next: as many elements of each of `upcoming`.
 */
LW_NOINLINE void exp_terms(float *terms, int64_t lanes, const uintptr_t upcoming[2])
{
    enum { STEP = EXP_VECS * VEC_LANES };
    _Static_assert((int)STEP <= (int)LW_REPEAT_LANES, "terms has one spare repeat");
    const uintptr_t first = upcoming[0], second = upcoming[1];
    memset(terms + lanes, 0, STEP * sizeof *terms);
    for (int64_t i = 0; i < lanes; i += STEP) {
        span_prefetch((const void *)first, (uint64_t)i, sizeof(elem), whole_span(0, STEP));
        span_prefetch((const void *)second, (uint64_t)i, sizeof(elem), whole_span(0, STEP));
        exp_in_place(terms + i);
    }
}

LW_INLINE void exponentiate(const edge_pass *pass, bool writes)
{
    const lw_edge_job *job = &pass->job;
    const uintptr_t last = (uintptr_t)edge_row(pass, job->src, job->src_stride, job->count - 1);
    const uintptr_t out = (uintptr_t)edge_row(pass, job->out, job->out_stride, 0);
    exp_terms(job->terms, job->count * pass->s.lanes, (const uintptr_t[]){last, writes ? out : last});
}

LW_INLINE void write_quotients(const edge_pass *pass)
{
    const span s = pass->s;
    int64_t group = -1;
    for (int64_t e = 0; e < pass->job.count; e++) {
        const float *inverses = table_row(pass, pass->job.sums, e, &group);
        elem *out = edge_row(pass, pass->job.out, pass->job.out_stride, e);
        FOR_EACH_VEC(v, s)
            span_store(out, s, v, vec_mul(span_load_f32(term_row(pass, e), s, v), span_load_f32(inverses, s, v)));
    }
}

LW_INLINE void whole_groups(const lw_edge_job *job, span s)
{
    const edge_pass pass = begin_pass(job, true, s);
    if (!load_scores(&pass)) {
        reduce_terms(&pass, job->maxima, true);
        subtract_maxima(&pass);
    }
    exponentiate(&pass, true);
    close_sums(job->sums, NULL, reduce_terms(&pass, job->sums, false) * s.lanes, true);
    write_quotients(&pass);
}

LW_INLINE void one_step(const lw_edge_job *job, lw_edge_step step, bool *done, span s)
{
    const edge_pass pass = begin_pass(job, false, s);
    if (!load_scores(&pass) && !job->maxima) {
        *done = false;
    } else if (step == LW_EDGES_MAX) {
        reduce_terms(&pass, pass.job.maxima, true);
    } else {
        if (job->maxima)
            subtract_maxima(&pass);
        exponentiate(&pass, step == LW_EDGES_WRITE);
        if (step == LW_EDGES_SUM)
            sum_terms(&pass);
        else
            write_quotients(&pass);
    }
}

bool KERNEL(softmax)(const lw_edge_job *job, lw_edge_step step)
{
    bool done = true;
    if (step == LW_EDGES_ALL)
        FOR_EACH_HEAD_SPAN(job->heads, whole_groups, job);
    else if (step == LW_EDGES_CLEAR)
        clear_tables(job);
    else if (step == LW_EDGES_CLOSE)
        close_sums(job->sums, job->carries, job->count * job->heads, true);
    else
        FOR_EACH_HEAD_SPAN(job->heads, one_step, job, step, &done);
    return done;
}
