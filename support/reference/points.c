/* The plain loops. Their distances are in fp32, because those bits decide the result. */
#include "internal.h"

static bool is_finite(const float *point)
{
    return isfinite(point[0]) && isfinite(point[1]) && isfinite(point[2]);
}

static float squared_distance(const float *a, const float *b)
{
    const float dx = a[0] - b[0], dy = a[1] - b[1], dz = a[2] - b[2];
    return (dx * dx + dy * dy) + dz * dz;
}

typedef struct run {
    int64_t first, end;
} run;

/* The points of the query's cloud. */
static run cloud_of(int64_t query, const void *ptr, const void *queries_ptr, lw_index_type type, int64_t num_points)
{
    int64_t cloud = 0;
    while (ptr && ref_load_index(queries_ptr, type, cloud + 1) <= query)
        cloud++;
    return ptr ? (run){ref_load_index(ptr, type, cloud), ref_load_index(ptr, type, cloud + 1)} : (run){0, num_points};
}

static void find_nearest(const lw_knn_args *args, const float *query, run cloud, double *rows, double *distances)
{
    int64_t found = 0;
    for (int64_t row = cloud.first; row < cloud.end && is_finite(query); row++) {
        const float *point = args->points + row * ref_or(args->points_stride, 3);
        const float distance = squared_distance(point, query);
        if (!is_finite(point) || (found == args->k && distance >= distances[found - 1]))
            continue;
        found += found < args->k;
        int64_t place = found - 1;
        for (; place > 0 && distances[place - 1] > distance; place--) {
            rows[place] = rows[place - 1];
            distances[place] = distances[place - 1];
        }
        rows[place] = (double)row;
        distances[place] = distance;
    }
    for (; found < args->k; found++) {
        rows[found] = -1;
        distances[found] = INFINITY;
    }
}

ref_neighbours ref_knn(const lw_knn_args *args)
{
    const int64_t k = args->k;
    const ref_neighbours out = {ref_exact(args->num_queries, k, LW_INT32), ref_exact(args->num_queries, k, LW_FLOAT32)};
    for (int64_t query = 0; query < args->num_queries && k; query++)
        find_nearest(args, args->queries + query * ref_or(args->queries_stride, 3),
                     cloud_of(query, args->ptr, args->queries_ptr, args->index_type, args->num_points),
                     out.indices.value + query * k, out.distances.value + query * k);
    return out;
}

ref_array ref_ball_query(const lw_ball_query_args *args)
{
    const ref_array out = ref_exact(args->num_queries, args->k, LW_INT32);
    for (int64_t query = 0; query < args->num_queries && args->k; query++) {
        const run cloud = cloud_of(query, args->ptr, args->queries_ptr, args->index_type, args->num_points);
        double *rows = out.value + query * args->k, *end = rows + args->k;
        for (int64_t row = cloud.first; row < cloud.end && rows < end; row++) {
            const float distance = squared_distance(args->points + row * ref_or(args->points_stride, 3),
                                                    args->queries + query * ref_or(args->queries_stride, 3));
            if (distance >= args->min_radius * args->min_radius && distance < args->radius * args->radius)
                *rows++ = (double)row;
        }
        while (rows < end)
            *rows++ = -1;
    }
    return out;
}

ref_array ref_farthest_points(const lw_farthest_points_args *args)
{
    const int64_t stride = ref_or(args->points_stride, 3);
    const ref_array out = ref_exact(args->ptr ? args->num_clouds : 1, args->count, LW_INT32);
    float *nearest = ref_alloc(args->num_points, sizeof *nearest);
    for (int64_t i = 0, best = -1; i < out.rows * out.cols; i++) {
        const int64_t cloud = i / out.cols, last = i % out.cols ? best : -1;
        const int64_t end = args->ptr ? ref_load_index(args->ptr, args->index_type, cloud + 1) : args->num_points;
        best = -1;
        for (int64_t row = args->ptr ? ref_load_index(args->ptr, args->index_type, cloud) : 0; row < end; row++) {
            const float *point = args->points + row * stride;
            nearest[row] =
                last < 0 ? INFINITY : fminf(nearest[row], squared_distance(point, args->points + last * stride));
            if (is_finite(point) && (best < 0 || nearest[row] > nearest[best]))
                best = row;
        }
        out.value[i] = (double)best;
    }
    free(nearest);
    return out;
}
