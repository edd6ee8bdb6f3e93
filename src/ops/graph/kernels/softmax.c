/* Graph softmax over a run of edges. The scores are taken as one flat array, so that the exp works on full vectors
 * whatever the number of heads. A run of whole groups keeps its exps for the last pass. Any other run computes them
 * again, which costs less than a trip through memory and rounds a 16-bit result only once.
 *
 * Subtracting a group's maximum changes no quotient; it only keeps exp in range. Trained models' scores are in range as
 * they are, so that pass is left out until a score needs it. Values that are not finite never do: -inf gives 0, a group
 * of only those gives 0 / 0, and NaN or +inf gives a NaN sum. So the maximum may lose a NaN, too.
 *
 * Measured from its maximum, a group's sum is at least 1, so the definition's 1e-16 would change no bit. */
#include "ops/graph/kernels/edges.h"
#include "vector/convert.h"
#include "vector/exp.h"

/* Within this, a quotient of two exps is a normal float and no sum of them overflows. */
static const float MAX_PLAIN_SCORE = 40;

/* The run's scores side by side: where they are if they are so already, or else copied into `room`. */
LW_INLINE const elem *pack_scores(const edge_pass *pass, elem *room)
{
    const lw_edge_job *job = &pass->job;
    const span s = pass->s;
    const bool consecutive = pass->whole || job->edges[job->count - 1] - job->edges[0] == job->count - 1;
    if (consecutive && job->src_stride == s.lanes)
        return edge_row(pass, job->src, job->src_stride, 0);
    for (int64_t e = 0; e < job->count; e++) {
        const elem *scores = edge_row(pass, job->src, job->src_stride, e);
        FOR_EACH_VEC(v, s)
            span_store(room + e * s.lanes, s, v, span_load(scores, s, v));
    }
    return room;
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

enum { EXP_LANES = EXP_VECS * VEC_LANES };
_Static_assert((int)EXP_LANES <= (int)LW_REPEAT_LANES, "terms has one spare repeat");

LW_INLINE bool in_range(const elem *scores, int lanes)
{
    vec largest = vec_zero();
    FOR_UNROLLED(v, EXP_VECS) {
        const vec size = vec_and(elem_load(scores + v * VEC_LANES, lanes - v * VEC_LANES), vec_int_set(INT32_MAX));
        largest = vec_max_fast(largest, vec_select(vec_less(size, vec_set(__builtin_inff())), size, vec_zero()));
    }
    return !vec_mask_to_bits(vec_less(vec_set(MAX_PLAIN_SCORE), largest));
}

/* A small sum of squares shows at a quarter of the cost that scores are in range. From 1, it is never subnormal. */
LW_INLINE bool exp_piece(float *terms, const elem *scores, int lanes)
{
    vec values[EXP_VECS], squares = vec_set(1);
    FOR_UNROLLED(v, EXP_VECS) {
        values[v] = elem_load(scores + v * VEC_LANES, lanes - v * VEC_LANES);
        squares = vec_fma(values[v], values[v], squares);
    }
    exp_into(terms, values);
    const vec_mask small = vec_less(squares, vec_set(MAX_PLAIN_SCORE * MAX_PLAIN_SCORE));
    return vec_mask_to_bits(small) == (1U << VEC_LANES) - 1 || in_range(scores, lanes);
}

/* Stops at a score that is out of range. This pass mostly computes, which leaves memory free to fetch what comes next:
 * the scores after these, and `out` unless it is NULL. */
LW_NOINLINE bool exp_scores(float *terms, const elem *scores, int64_t lanes, const elem *out)
{
    int64_t i = 0;
    for (; i + EXP_LANES <= lanes; i += EXP_LANES) {
        span_prefetch(scores, (uint64_t)(lanes + i), sizeof(elem), whole_span(0, EXP_LANES));
        if (out)
            span_prefetch(out, (uint64_t)i, sizeof(elem), whole_span(0, EXP_LANES));
        if (!exp_piece(terms + i, scores + i, EXP_LANES))
            return false;
    }
    return exp_piece(terms + i, scores + i, (int)(lanes - i));
}

LW_NOINLINE void exp_terms(float *terms, int64_t lanes)
{
    memset(terms + lanes, 0, EXP_LANES * sizeof *terms);
    for (int64_t i = 0; i < lanes; i += EXP_LANES) {
        vec values[EXP_VECS];
        FOR_UNROLLED(v, EXP_VECS)
            values[v] = vec_load(terms + i + v * VEC_LANES, VEC_LANES);
        exp_into(terms + i, values);
    }
}

LW_INLINE void invert_sums(float *sums, int64_t lanes)
{
    for (int64_t i = 0; i < lanes; i += VEC_LANES) {
        const int left = (int)lw_min(lanes - i, VEC_LANES);
        vec_store(sums + i, vec_div(vec_set(1), vec_load(sums + i, left)), left);
    }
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
    const elem *scores = pack_scores(&pass, job->scores);
    const int64_t lanes = job->count * s.lanes;
    if (!exp_scores(job->terms, scores, lanes, NULL)) {
        KERNEL(to_float)(job->terms, scores, lanes);
        reduce_terms(&pass, job->maxima, true);
        subtract_maxima(&pass);
        exp_terms(job->terms, lanes);
    }
    invert_sums(job->sums, reduce_terms(&pass, job->sums, false) * s.lanes);
    write_quotients(&pass);
}

LW_INLINE void one_step(const lw_edge_job *job, lw_edge_step step, bool *done, span s)
{
    const edge_pass pass = begin_pass(job, false, s);
    const elem *scores = pack_scores(&pass, job->scores);
    const int64_t lanes = job->count * s.lanes;
    if (job->maxima) {
        KERNEL(to_float)(job->terms, scores, lanes);
        if (step == LW_EDGES_MAX) {
            reduce_terms(&pass, pass.job.maxima, true);
            return;
        }
        subtract_maxima(&pass);
        exp_terms(job->terms, lanes);
    } else if (!exp_scores(job->terms, scores, lanes,
                           step == LW_EDGES_SUM ? NULL : edge_row(&pass, pass.job.out, job->out_stride, 0))) {
        *done = false;
        return;
    }
    if (step == LW_EDGES_SUM)
        sum_terms(&pass);
    else
        write_quotients(&pass);
}

bool KERNEL(softmax)(const lw_edge_job *job, lw_edge_step step)
{
    bool done = true;
    if (step == LW_EDGES_ALL)
        FOR_EACH_HEAD_SPAN(job->heads, whole_groups, job);
    else if (step == LW_EDGES_CLEAR)
        clear_tables(job);
    else if (step == LW_EDGES_CLOSE)
        invert_sums(job->sums, job->count * job->heads);
    else
        FOR_EACH_HEAD_SPAN(job->heads, one_step, job, step, &done);
    return done;
}
