/* How a kernel walks a row: whole 256-byte repeats, then whole 32-byte blocks (four, two and one at a time), then one
 * partial block. Each piece is a span. A kernel writes one inline function of a span; every span's width but the last
 * one's is a constant there, so its vectors unroll into registers. */
#ifndef LW_VECTOR_SPAN_H
#define LW_VECTOR_SPAN_H

enum { REPEAT_VECS = LW_REPEAT_LANES / VEC_LANES };

typedef struct span {
    int64_t first; /* column */
    int lanes;     /* columns */
    int vecs;      /* always a constant; the last vectors of a partial block may be empty */
} span;

LW_INLINE span whole_span(int64_t first, int lanes)
{
    return (span){first, lanes, (lanes + VEC_LANES - 1) / VEC_LANES};
}

LW_INLINE span partial_span(int64_t first, int64_t lanes)
{
    return (span){first, (int)lanes & (LW_BLOCK_LANES - 1), whole_span(0, LW_BLOCK_LANES).vecs};
}

/* Calls function(..., span) over `cols` columns. */
#define FOR_EACH_SPAN(cols, function, ...)                                                     \
    do {                                                                                       \
        const int64_t cols_ = (cols);                                                          \
        for (int64_t first_ = 0; first_ + LW_REPEAT_LANES <= cols_; first_ += LW_REPEAT_LANES) \
            function(__VA_ARGS__, whole_span(first_, LW_REPEAT_LANES));                        \
        if (cols_ & 32)                                                                        \
            function(__VA_ARGS__, whole_span(cols_ & -64, 32));                                \
        if (cols_ & 16)                                                                        \
            function(__VA_ARGS__, whole_span(cols_ & -32, 16));                                \
        if (cols_ & 8)                                                                         \
            function(__VA_ARGS__, whole_span(cols_ & -16, 8));                                 \
        if (cols_ & 7)                                                                         \
            function(__VA_ARGS__, partial_span(cols_ & -8, cols_));                            \
    } while (0)

#if defined(LW_DEBUG_BUILD)
#define LW_UNROLL
#elif defined(__clang__)
#define LW_UNROLL _Pragma("clang loop unroll(full)")
#else
#define LW_UNROLL _Pragma("GCC unroll 32")
#endif

/* `count` must fold to a constant. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name that is declared
#define FOR_UNROLLED(i, count) LW_UNROLL for (int i = 0; i < (count); i++)
#define FOR_EACH_VEC(v, s) FOR_UNROLLED(v, (s).vecs)

/* Vector `v` of a span: its first column, and how many columns are left from there. */
LW_INLINE int64_t span_col(span s, int v)
{
    return s.first + (int64_t)v * VEC_LANES;
}

LW_INLINE int span_left(span s, int v)
{
    return s.lanes - v * VEC_LANES;
}

LW_INLINE vec span_load(const elem *row, span s, int v)
{
    return elem_load(row + span_col(s, v), span_left(s, v));
}

LW_INLINE void span_store(elem *row, span s, int v, vec value)
{
    elem_store(row + span_col(s, v), value, span_left(s, v));
}

LW_INLINE vec span_load_f32(const float *row, span s, int v)
{
    return vec_load(row + span_col(s, v), span_left(s, v));
}

LW_INLINE void span_store_f32(float *row, span s, int v, vec value)
{
    vec_store(row + span_col(s, v), value, span_left(s, v));
}

/* Prefetches the span's columns of a row that need not exist. */
LW_INLINE void span_prefetch(const void *base, uint64_t row_offset, size_t element_bytes, span s)
{
    FOR_UNROLLED(line, (s.vecs * VEC_LANES * (int)element_bytes + LW_CACHE_LINE - 1) / LW_CACHE_LINE)
        lw_prefetch(base, (row_offset + (uint64_t)s.first) * element_bytes + (uint64_t)line * LW_CACHE_LINE);
}

#endif
