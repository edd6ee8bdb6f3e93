/* Long sums. The rounding errors of like terms pile up in proportion to their number, so a long sum is taken in pieces,
 * and the pieces are added in order. */
#ifndef LW_CORE_SUMS_H
#define LW_CORE_SUMS_H

#include "core/base.h"

enum { LW_MIN_PIECE = 512, LW_MAX_PIECES = 8192 };

/* The terms in each piece. Of equal terms, a piece may lose a unit for every four, and their total likewise. */
LW_INLINE int64_t lw_piece_terms(int64_t terms)
{
    return lw_max(LW_MIN_PIECE, lw_ceil_div(terms, LW_MAX_PIECES));
}

/* The same for a sum in registers, where a piece costs little: the error stays below 8 + 2 sqrt(terms) units. */
LW_INLINE int64_t lw_short_piece_terms(int64_t terms)
{
    return terms < 8 * LW_MIN_PIECE ? LW_MIN_PIECE / 4 : lw_piece_terms(terms);
}

/* Moves a row's piece into the total of its earlier ones. */
LW_INLINE void lw_end_piece(float *restrict piece, float *restrict earlier, bool has_earlier, int64_t channels)
{
    for (int64_t c = 0; c < channels; c++) {
        earlier[c] = has_earlier ? earlier[c] + piece[c] : piece[c];
        piece[c] = 0;
    }
}

/* A row of sums in memory, to which a kernel adds terms. */
typedef struct lw_sums {
    float *piece; /* [2, channels]; the second row holds the earlier pieces, once there are any */
    int64_t channels, piece_terms, terms;
    bool has_earlier;
} lw_sums;

LW_INLINE int64_t lw_sums_room(int64_t channels)
{
    return 2 * channels * (int64_t)sizeof(float);
}

LW_INLINE lw_sums lw_open_sums(void *room, int64_t channels, int64_t most_terms)
{
    return (lw_sums){memset(room, 0, (size_t)channels * sizeof(float)), channels, lw_piece_terms(most_terms), 0, false};
}

/* The row that the next `terms`, a piece's at most, are to be added to. */
LW_INLINE float *lw_sums_for(lw_sums *sums, int64_t terms)
{
    sums->terms += terms;
    if (sums->terms > sums->piece_terms) {
        lw_end_piece(sums->piece, sums->piece + sums->channels, sums->has_earlier, sums->channels);
        sums->terms = terms;
        sums->has_earlier = true;
    }
    return sums->piece;
}

LW_INLINE const float *lw_close_sums(const lw_sums *sums)
{
    for (int64_t c = 0; sums->has_earlier && c < sums->channels; c++)
        sums->piece[c] += sums->piece[sums->channels + c];
    return sums->piece;
}

#endif
