/* out = a + (alpha * y) * x. A panel of alpha * y is prepared once, whatever y's stride, and the rows then stream past
 * it in memory order. Several rows go at once: they share the panel's loads and keep more cache misses in flight. */
#include "ops/ger/table.h"
#include "vector/template.h"

enum {
    PANEL_COLS = 4096, /* 16 KiB: half of a small first-level cache */
    ROWS_AT_ONCE = 4,
};

#ifdef LW_ELEM_IS_INTEGER

LW_INLINE vec scaled(vec y, double alpha)
{
    return vec_int_mul(y, vec_int_set((uint32_t)(int32_t)alpha));
}

LW_INLINE vec broadcast(const elem *x)
{
    return vec_int_set(*x);
}

LW_INLINE vec product(vec y, vec x)
{
    return vec_int_mul(y, x);
}

LW_INLINE vec update(vec y, vec x, vec a)
{
    return vec_int_add(vec_int_mul(y, x), a);
}

#else

LW_INLINE vec scaled(vec y, double alpha)
{
    return vec_mul(y, vec_set((float)alpha));
}

LW_INLINE vec broadcast(const elem *x)
{
    return vec_set(elem_get(x));
}

LW_INLINE vec product(vec y, vec x)
{
    return vec_mul(y, x);
}

LW_INLINE vec update(vec y, vec x, vec a)
{
    return vec_fma(y, x, a);
}

#endif

LW_INLINE void scale_span(float *panel, const elem *y, int64_t stride, double alpha, span s)
{
    elem packed[LW_REPEAT_LANES];
    const elem *from = y + s.first * stride;
    if (stride != 1) {
        for (int i = 0; i < s.lanes; i++)
            packed[i] = from[i * stride];
        from = packed;
    }
    FOR_EACH_VEC(v, s)
        span_store_f32(panel, s, v, scaled(elem_load(from + (int64_t)v * VEC_LANES, span_left(s, v)), alpha));
}

typedef struct strip {
    vec x[ROWS_AT_ONCE];
    const elem *a[ROWS_AT_ONCE];
    elem *out[ROWS_AT_ONCE];
} strip;

LW_INLINE void update_span(const strip *rows, int count, bool has_a, const float *panel, span s)
{
    vec y[REPEAT_VECS];
    FOR_EACH_VEC(v, s)
        y[v] = span_load_f32(panel, s, v);
    FOR_UNROLLED(r, count)
        FOR_EACH_VEC(v, s)
            span_store(rows->out[r], s, v,
                       has_a ? update(y[v], rows->x[r], span_load(rows->a[r], s, v)) : product(y[v], rows->x[r]));
}

LW_INLINE void update_strip(const lw_ger_job *job, int64_t row, int count, bool has_a, const float *panel, int64_t col,
                            int64_t cols)
{
    strip rows;
    FOR_UNROLLED(r, count) {
        rows.x[r] = broadcast((const elem *)job->x + (row + r) * job->x_stride);
        rows.a[r] = has_a ? (const elem *)job->a + (row + r) * job->a_stride + col : NULL;
        rows.out[r] = (elem *)job->out + (row + r) * job->out_stride + col;
    }
    FOR_EACH_SPAN(cols, update_span, &rows, count, has_a, panel);
}

void KERNEL(ger)(const lw_ger_job *shared)
{
    const lw_ger_job job = *shared;
    _Alignas(LW_CACHE_LINE) float panel[PANEL_COLS];
    for (int64_t col = 0; col < job.cols; col += PANEL_COLS) {
        const int64_t cols = lw_min(PANEL_COLS, job.cols - col);
        FOR_EACH_SPAN(cols, scale_span, panel, (const elem *)job.y + col * job.y_stride, job.y_stride, job.alpha);

        int64_t row = 0;
        if (!job.a)
            for (; row < job.rows; row++)
                update_strip(&job, row, 1, false, panel, col, cols);
        for (; row + ROWS_AT_ONCE <= job.rows; row += ROWS_AT_ONCE)
            update_strip(&job, row, ROWS_AT_ONCE, true, panel, col, cols);
        for (; row < job.rows; row++)
            update_strip(&job, row, 1, true, panel, col, cols);
    }
}
