/* Winograd's F(4x4, 3x3). A 6x6 window and the 3x3 taps are each read as a polynomial in two variables and evaluated at
 * 6x6 points. There the convolution is one product for each point, and the 4x4 outputs are interpolated from those.
 * Each transform runs down the columns and then along the lines, on a vector of channels. */
#include "ops/conv/kernels/multiply.h"

enum { SIDE = LW_WINOGRAD_SIDE, WINDOW = SIDE + 2, POINTS = LW_WINOGRAD_POINTS };

/* The points are 0, A, -A, B, -B and infinity. These have a fourth of the rounding error of the textbook's 1 and 2,
 * and their cubes are exact. */
static const float A = 0.625F, B = 1.5F;

void KERNEL(winograd_weights)(float *points, const float *taps, int64_t words)
{
    const double a = A, b = B, at_a = 2 * a * a * (a * a - b * b), at_b = 2 * b * b * (b * b - a * a);
    const double g[WINDOW][3] = {{1 / (a * a * b * b), 0, 0},         {1 / at_a, a / at_a, a * a / at_a},
                                 {1 / at_a, -a / at_a, a * a / at_a}, {1 / at_b, b / at_b, b * b / at_b},
                                 {1 / at_b, -b / at_b, b * b / at_b}, {0, 0, 1}};
    for (int point = 0; point < POINTS; point++) {
        for (int64_t i = 0; i < words; i++) {
            double sum = 0;
            FOR_UNROLLED(tap, 9)
                sum += g[point / WINDOW][tap / 3] * g[point % WINDOW][tap % 3] * taps[tap * words + i];
            points[point * words + i] = (float)sum;
        }
    }
}

LW_INLINE vec scaled_add(float factor, vec x, vec y)
{
    return vec_fma(vec_set(factor), x, y);
}

LW_INLINE void evaluate(vec d[WINDOW])
{
    const vec even_a = scaled_add(-B * B, d[2], d[4]), odd_a = scaled_add(-B * B, d[1], d[3]);
    const vec even_b = scaled_add(-A * A, d[2], d[4]), odd_b = scaled_add(-A * A, d[1], d[3]);
    d[0] = scaled_add(-B * B, scaled_add(-A * A, d[0], d[2]), even_b);
    d[5] = scaled_add(-B * B, odd_b, scaled_add(-A * A, d[3], d[5]));
    d[1] = scaled_add(A, odd_a, even_a);
    d[2] = scaled_add(-A, odd_a, even_a);
    d[3] = scaled_add(B, odd_b, even_b);
    d[4] = scaled_add(-B, odd_b, even_b);
}

/* The results are the first SIDE. */
LW_INLINE void interpolate(vec m[WINDOW])
{
    const vec even_a = vec_add(m[1], m[2]), odd_a = vec_mul(vec_set(A), vec_sub(m[1], m[2]));
    const vec even_b = vec_add(m[3], m[4]), odd_b = vec_mul(vec_set(B), vec_sub(m[3], m[4]));
    m[0] = vec_add(m[0], vec_add(even_a, even_b));
    m[1] = vec_add(odd_a, odd_b);
    m[2] = scaled_add(A * A, even_a, vec_mul(vec_set(B * B), even_b));
    m[3] = scaled_add(A * A, odd_a, scaled_add(B * B, odd_b, m[5]));
}

LW_INLINE void transform_window(float *points, int64_t plane, const float *const *window, int64_t channel, int lanes)
{
    vec columns[WINDOW][WINDOW];
    for (int x = 0; x < WINDOW; x++) {
        FOR_UNROLLED(y, WINDOW) {
            __builtin_prefetch(window[POINTS + y * WINDOW + x] + channel, 0, 2);
            columns[x][y] = vec_load(window[y * WINDOW + x] + channel, lanes);
        }
        evaluate(columns[x]);
    }
    points += channel;
    for (int y = 0; y < WINDOW; y++) {
        vec line[WINDOW];
        FOR_UNROLLED(x, WINDOW)
            line[x] = columns[x][y];
        evaluate(line);
        FOR_UNROLLED(x, WINDOW) {
            lw_prefetch(points, 2 * LW_CACHE_LINE);
            vec_store(points, line[x], VEC_LANES);
            points += plane;
        }
    }
}

void KERNEL(winograd_in)(float *points, int64_t plane, const float *const *window, int64_t channels)
{
    int64_t channel = 0;
    for (; channel + VEC_LANES <= channels; channel += VEC_LANES)
        transform_window(points, plane, window, channel, VEC_LANES);
    if (channel < channels)
        transform_window(points, plane, window, channel, (int)(channels - channel));
}

/* A tile with rows to spare repeats the last. The tiles also fetch the next panel, a share each. */
LW_INLINE void multiply_rows(const lw_winograd_job *job, int64_t column, int vecs, int64_t share, int64_t first,
                             int rows)
{
    const char *left[TILE_MAX_ROWS];
    FOR_UNROLLED(r, rows)
        left[r] = (const char *)(job->inputs + lw_min(first + r, job->count - 1) * job->inputs_stride);
    const float *panel = job->weights + column * job->depth;
    const int64_t floats = vecs * VEC_LANES * job->depth;
    for (int64_t i = first * share; i < lw_min((first + rows) * share, floats); i += 16)
        __builtin_prefetch(panel + floats + i, 0, 2);
    vec products[TILE_MAX_ROWS][TILE_VECS];
    multiply_tile(&(tile){left, rows, vecs, .consecutive = true}, products, 1, panel, job->depth, column);
    FOR_UNROLLED(r, rows) {
        float *row = job->products + lw_min(first + r, job->count - 1) * job->columns + column;
        FOR_UNROLLED(v, vecs)
            vec_store(row + v * VEC_LANES, products[r][v], VEC_LANES);
    }
}

LW_INLINE void multiply_panels(const lw_winograd_job *job, int64_t first_column, int64_t end_column, int vecs)
{
    const int64_t share = lw_ceil_div(vecs * VEC_LANES * job->depth, job->count);
    for (int64_t column = first_column; column < end_column; column += vecs * VEC_LANES)
        FOR_EACH_TILE(job->count, vecs, multiply_rows, job, column, vecs, share);
}

void KERNEL(winograd_multiply)(const lw_winograd_job *shared)
{
    lw_winograd_job job = *shared;
    for (int point = 0; point < POINTS; point++) {
        FOR_EACH_PANEL_WIDTH(job.columns, multiply_panels, &job);
        job.inputs += job.plane;
        job.products += job.plane;
        job.weights += job.depth * job.columns;
    }
}

bool KERNEL(winograd_out)(float *sums, uint32_t wanted, const float *points, int64_t plane, int64_t columns)
{
    /* Outputs that are not wanted go to the spare row. */
    float *rows[SIDE * SIDE], *next = sums;
    for (int i = 0; i < SIDE * SIDE; i++, wanted >>= 1) {
        rows[i] = wanted & 1 ? next : sums - columns;
        next += wanted & 1 ? columns : 0;
    }
    vec poison = vec_zero();
    for (int64_t column = 0; column < columns; column += VEC_LANES) {
        vec lines[WINDOW][WINDOW];
        const float *point = points + column;
        for (int y = 0; y < WINDOW; y++) {
            FOR_UNROLLED(x, WINDOW) {
                lw_prefetch(point, 2 * LW_CACHE_LINE);
                lines[y][x] = vec_load(point, VEC_LANES);
                point += plane;
            }
            interpolate(lines[y]);
        }
        for (int x = 0; x < SIDE; x++) {
            vec m[WINDOW];
            FOR_UNROLLED(y, WINDOW)
                m[y] = lines[y][x];
            interpolate(m);
            FOR_UNROLLED(y, SIDE)
                vec_store(rows[y * SIDE + x] + column, m[y], VEC_LANES);
            poison = scaled_add(0, vec_add(vec_add(m[0], m[1]), vec_add(m[2], m[3])), poison);
        }
    }
    return vec_sum(poison) == 0;
}
