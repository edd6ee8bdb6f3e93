/* The plain loop. Its distances are in fp32, because their bits are part of the result. */
#include "internal.h"

static bool is_finite(const float *point)
{
    return isfinite(point[0]) && isfinite(point[1]) && isfinite(point[2]);
}

static void find_nearest(const lw_knn_args *args, const float *query, int64_t first, int64_t end, double *rows,
                         double *distances)
{
    int64_t found = 0;
    for (int64_t row = first; row < end && is_finite(query); row++) {
        const float *point = args->points + row * ref_or(args->points_stride, 3);
        const float dx = point[0] - query[0], dy = point[1] - query[1], dz = point[2] - query[2];
        const float distance = (dx * dx + dy * dy) + dz * dz;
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
    for (int64_t query = 0, cloud = 0; query < args->num_queries && k; query++) {
        while (args->ptr && ref_load_index(args->queries_ptr, args->index_type, cloud + 1) <= query)
            cloud++;
        find_nearest(args, args->queries + query * ref_or(args->queries_stride, 3),
                     args->ptr ? ref_load_index(args->ptr, args->index_type, cloud) : 0,
                     args->ptr ? ref_load_index(args->ptr, args->index_type, cloud + 1) : args->num_points,
                     out.indices.value + query * k, out.distances.value + query * k);
    }
    return out;
}
