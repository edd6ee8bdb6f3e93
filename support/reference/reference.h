/* What each operator should give, in scalar double precision, and how far from it a result may be.
 *
 * Each function takes the operator's own arguments, which must be valid, and reads only the inputs. Results are
 * allocated, and running out of memory ends the program. */
#ifndef LANEWISE_REFERENCE_H
#define LANEWISE_REFERENCE_H

#include <lanewise/lanewise.h>

/* Element types, beside those of lw_dtype, that only indices and masks have. */
enum { REF_INT64 = 100, REF_UINT8 };

lw_dtype ref_index_dtype(lw_index_type type);
int64_t ref_dtype_bytes(lw_dtype dtype);
double ref_load(const void *array, lw_dtype dtype, int64_t i);
int64_t ref_load_index(const void *array, lw_index_type type, int64_t i);

/* Floats are rounded to nearest even; integers wrap. */
void ref_store(void *array, lw_dtype dtype, int64_t i, double value);

/* One output, contiguous, with its leading axes flattened into rows. */
typedef struct ref_array {
    int64_t rows, cols;
    lw_dtype dtype; /* in which the library stores it */
    double *value;
    double *bound; /* each element's allowed error; NULL: exact */
} ref_array;

void ref_free(ref_array *array);

typedef struct ref_error {
    double share;     /* the worst error as a share of its bound: up to 1 passes, and a wrong exact value is infinite */
    int64_t row, col; /* where it is */
    double got, want;
} ref_error;

/* `stride` counts elements from one row of `got` to the next; 0: contiguous. NaN matches only NaN. */
ref_error ref_compare(const ref_array *want, const void *got, int64_t stride);

ref_array ref_ger(const lw_ger_args *args);
ref_array ref_graph_softmax(const lw_graph_softmax_args *args);
ref_array ref_deformable_aggregation(const lw_deformable_aggregation_args *args); /* [batch * anchors, channels] */
ref_array ref_deformable_attention(const lw_deformable_attention_args *args);     /* [batch * queries, all channels] */
ref_array ref_subm_conv_grad_im2col(const lw_subm_conv_grad_im2col_args *args);   /* [voxels * taps, channels] */
ref_array ref_dynamic_voxelize(const lw_dynamic_voxelize_args *args);

typedef struct ref_groups {
    int64_t num_voxels;
    ref_array prefix_sum, argsort, voxel_coors;
} ref_groups;

ref_groups ref_group_points(const lw_group_points_args *args);

/* `compare_mask` may be NULL. It is all zeros unless the reduction is max. */
ref_array ref_dynamic_scatter(const lw_dynamic_scatter_args *args, ref_array *compare_mask);

typedef struct ref_voxels {
    int64_t num_voxels;
    ref_array voxels; /* [num_voxels * max_points, channels]; empty if args->voxels is NULL */
    ref_array means, coors, counts, rows;
} ref_voxels;

ref_voxels ref_voxelize(const lw_voxelize_args *args);

typedef struct ref_neighbours {
    ref_array indices, distances;
} ref_neighbours;

ref_neighbours ref_knn(const lw_knn_args *args);
ref_array ref_ball_query(const lw_ball_query_args *args);
ref_array ref_farthest_points(const lw_farthest_points_args *args);

ref_array ref_box_overlap(const lw_box_overlap_args *args);
ref_array ref_box_nms(const lw_box_nms_args *args); /* a row for each box that is kept */
ref_array ref_points_in_boxes(const lw_points_in_boxes_args *args, ref_array *mask);

ref_array ref_scatter(const lw_scatter_args *args, ref_array *arg);
ref_array ref_scatter_backward(const lw_scatter_backward_args *args);
ref_array ref_gather_sum(const lw_gather_sum_args *args);
ref_array ref_gather_sum_backward(const lw_gather_sum_backward_args *args, ref_array *grad_weights);

typedef struct ref_map {
    lw_conv_map_info info; /* without map_bytes and out_indices */
    ref_array out_indices;
    ref_array outidx_offset, valid_indices; /* as exported in int32; set their dtype to REF_INT64 for int64 */
} ref_map;

ref_map ref_conv_map(const lw_conv_map_args *args);
void ref_free_map(ref_map *map);

static inline lw_dtype ref_out_dtype(lw_dtype dtype, lw_dtype out_dtype)
{
    return dtype == LW_INT8 ? out_dtype : dtype;
}

/* Layers take the arguments of their map as `geometry`, and read neither the map itself nor packed weights. */
ref_array ref_sparse_conv(const lw_conv_map_args *geometry, const lw_sparse_conv_args *args);
ref_array ref_sparse_max_pool(const lw_conv_map_args *geometry, const lw_sparse_max_pool_args *args);
ref_array ref_sparse_max_pool_backward(const lw_conv_map_args *geometry, const lw_sparse_max_pool_backward_args *args);

/* A gradient that the arguments do not ask for is empty. */
typedef struct ref_conv_gradients {
    ref_array features, weight, bias;
} ref_conv_gradients;

ref_conv_gradients ref_sparse_conv_backward(const lw_conv_map_args *geometry, const lw_sparse_conv_backward_args *args);

/* The same layer by a convolution of whole grids, which must be small. It takes finite values and no epilogue, and a
 * submanifold layer's coordinates may not repeat. */
ref_array ref_dense_conv(const lw_conv_map_args *geometry, const lw_sparse_conv_args *args);

int64_t ref_palette_out_size(const lw_palette_map_args *geometry, int axis);
lw_palette_map_args ref_palette_geometry(const lw_palette_conv_args *args);
ref_array ref_palette_map(const lw_palette_map_args *geometry, ref_array *firsts);
ref_array ref_palette_conv(const lw_palette_conv_args *args); /* of plain weights */

int64_t ref_grid_sites(int64_t ndim, const int64_t *shape);
ref_array ref_to_dense(const lw_to_dense_args *args); /* one row for each batch item */
ref_array ref_to_dense_backward(const lw_to_dense_backward_args *args);

ref_array ref_graph_softmax_backward(const lw_graph_softmax_backward_args *args);
ref_array ref_dynamic_scatter_backward(const lw_dynamic_scatter_backward_args *args);

/* All three, whichever the arguments ask for. */
typedef struct ref_sampling_gradients {
    ref_array features, location, weights;
} ref_sampling_gradients;

ref_sampling_gradients ref_deformable_aggregation_backward(const lw_deformable_aggregation_backward_args *args);
ref_sampling_gradients ref_deformable_attention_backward(const lw_deformable_attention_backward_args *args);

#endif
