"""The argument structs of the C headers, member for member."""

from ctypes import Structure, c_double, c_float, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

MAX_ROWS = (1 << 31) - 1
MAX_CHANNELS = 1 << 20
MAX_TAPS = 1 << 15
MAX_DIMS = 4
MAX_THREADS = 4096

Axes = c_int64 * MAX_DIMS

# Each run of members that share a type: (type, "name name ...").
_Run = tuple[Any, str]


def _struct(name: str, *runs: _Run) -> type[Structure]:
    fields = [(member, kind) for kind, members in ((c_uint64, "size"), *runs) for member in members.split()]
    return type(name, (Structure,), {"_fields_": fields, "__slots__": ()})


deformable_aggregation_args = _struct(
    "lw_deformable_aggregation_args",
    (c_int64, "batch_size pixels channels anchors points cameras levels groups"),
    (c_void_p, "features spatial_shape scale_start_index sampling_location weights out workspace"),
    (c_int64, "workspace_bytes features_stride"),
    (c_int32, "dtype location_dtype weights_dtype index_type"),
)
deformable_aggregation_backward_args = _struct(
    "lw_deformable_aggregation_backward_args",
    (c_int64, "batch_size pixels channels anchors points cameras levels groups"),
    (
        c_void_p,
        "grad_out features spatial_shape scale_start_index sampling_location weights "
        "grad_features grad_location grad_weights workspace",
    ),
    (c_int64, "workspace_bytes features_stride"),
    (c_int32, "dtype location_dtype weights_dtype index_type"),
)
pack_weight_args = _struct(
    "lw_pack_weight_args",
    (c_int64, "in_channels out_channels"),
    (Axes, "kernel_size"),
    (c_void_p, "weight packed_weight"),
    (c_int64, "packed_weight_bytes"),
    (c_int32, "dtype reserved"),
)
sparse_conv_args = _struct(
    "lw_sparse_conv_args",
    (c_int64, "num_inputs num_outputs in_channels out_channels"),
    (Axes, "kernel_size"),
    (c_void_p, "map"),
    (c_int64, "map_bytes"),
    (c_void_p, "features weight packed_weight"),
    (c_int64, "packed_weight_bytes"),
    (c_void_p, "out workspace"),
    (c_int64, "workspace_bytes"),
    (c_void_p, "scale bias residual"),
    (c_int64, "features_stride residual_stride out_stride"),
    (c_int32, "dtype relu inverse reserved"),
)
sparse_conv_backward_args = _struct(
    "lw_sparse_conv_backward_args",
    (c_int64, "num_inputs num_outputs in_channels out_channels"),
    (Axes, "kernel_size"),
    (c_void_p, "map"),
    (c_int64, "map_bytes"),
    (c_void_p, "grad_out features weight grad_features grad_weight grad_bias workspace"),
    (c_int64, "workspace_bytes grad_out_stride features_stride grad_features_stride"),
    (c_int32, "dtype inverse"),
)
conv_map_args = _struct(
    "lw_conv_map_args",
    (c_int64, "num_inputs ndim batch_size"),
    (Axes, "spatial_shape kernel_size stride padding dilation output_padding"),
    (c_void_p, "indices map"),
    (c_int64, "map_bytes"),
    (c_void_p, "workspace"),
    (c_int64, "workspace_bytes indices_stride"),
    (c_int32, "kind index_type"),
)
conv_map_info = _struct(
    "lw_conv_map_info",
    (c_int64, "map_bytes num_inputs num_outputs num_pairs num_duplicates taps ndim batch_size"),
    (Axes, "kernel_size out_shape"),
    (c_void_p, "out_indices"),
    (c_int32, "kind reserved"),
)
conv_map_export_args = _struct(
    "lw_conv_map_export_args",
    (c_void_p, "map"),
    (c_int64, "map_bytes"),
    (c_void_p, "outidx_offset valid_indices workspace"),
    (c_int64, "workspace_bytes"),
    (c_int32, "index_type reserved"),
)
to_dense_args = _struct(
    "lw_to_dense_args",
    (c_int64, "num_voxels channels ndim batch_size"),
    (Axes, "spatial_shape"),
    (c_void_p, "features indices out workspace"),
    (c_int64, "workspace_bytes features_stride indices_stride"),
    (c_int32, "dtype index_type channels_last reserved"),
)
to_dense_backward_args = _struct(
    "lw_to_dense_backward_args",
    (c_int64, "num_voxels channels ndim batch_size"),
    (Axes, "spatial_shape"),
    (c_void_p, "grad_out indices grad_features workspace"),
    (c_int64, "workspace_bytes grad_features_stride indices_stride"),
    (c_int32, "dtype index_type channels_last reserved"),
)
ger_args = _struct(
    "lw_ger_args",
    (c_int64, "rows cols"),
    (c_double, "alpha"),
    (c_void_p, "x y a out"),
    (c_int64, "x_stride y_stride a_stride out_stride"),
    (c_int32, "dtype reserved"),
)
subm_conv_grad_im2col_args = _struct(
    "lw_subm_conv_grad_im2col_args",
    (c_int64, "num_voxels num_pairs taps channels"),
    (c_void_p, "outidx_offset valid_indices grad_out out workspace"),
    (c_int64, "workspace_bytes grad_out_stride"),
    (c_int32, "dtype index_type"),
)
sparse_max_pool_args = _struct(
    "lw_sparse_max_pool_args",
    (c_int64, "num_inputs num_outputs channels"),
    (c_void_p, "map"),
    (c_int64, "map_bytes"),
    (c_void_p, "features out workspace"),
    (c_int64, "workspace_bytes features_stride out_stride"),
    (c_int32, "dtype reserved"),
)
sparse_max_pool_backward_args = _struct(
    "lw_sparse_max_pool_backward_args",
    (c_int64, "num_inputs num_outputs channels"),
    (c_void_p, "map"),
    (c_int64, "map_bytes"),
    (c_void_p, "grad_out features grad_features workspace"),
    (c_int64, "workspace_bytes grad_out_stride features_stride grad_features_stride"),
    (c_int32, "dtype reserved"),
)
group_points_args = _struct(
    "lw_group_points_args",
    (c_int64, "num_points ndim"),
    (c_void_p, "coors prefix_sum argsort voxel_coors num_voxels workspace"),
    (c_int64, "workspace_bytes coors_stride"),
    (c_int32, "index_type reserved"),
)
dynamic_scatter_args = _struct(
    "lw_dynamic_scatter_args",
    (c_int64, "num_points num_voxels channels"),
    (c_void_p, "feats prefix_sum argsort voxel_feats compare_mask workspace"),
    (c_int64, "workspace_bytes feats_stride voxel_feats_stride"),
    (c_int32, "reduce dtype index_type reserved"),
)
dynamic_scatter_backward_args = _struct(
    "lw_dynamic_scatter_backward_args",
    (c_int64, "num_points num_voxels channels"),
    (c_void_p, "grad_out prefix_sum argsort compare_mask grad_feats workspace"),
    (c_int64, "workspace_bytes grad_out_stride grad_feats_stride"),
    (c_int32, "reduce dtype index_type reserved"),
)
graph_softmax_args = _struct(
    "lw_graph_softmax_args",
    (c_int64, "num_edges heads num_nodes"),
    (c_void_p, "src index ptr out workspace"),
    (c_int64, "workspace_bytes src_stride out_stride"),
    (c_int32, "dtype index_type"),
)
graph_softmax_backward_args = _struct(
    "lw_graph_softmax_backward_args",
    (c_int64, "num_edges heads num_nodes"),
    (c_void_p, "grad_out output index ptr grad_src workspace"),
    (c_int64, "workspace_bytes grad_out_stride output_stride grad_src_stride"),
    (c_int32, "dtype index_type"),
)
dynamic_voxelize_args = _struct(
    "lw_dynamic_voxelize_args",
    (c_int64, "num_points channels"),
    (c_void_p, "points coors"),
    (c_float * 3, "voxel_size"),
    (c_float * 6, "point_range"),
    (c_int32, "dtype"),
    (c_int64, "points_stride coors_stride"),
)
voxelize_args = _struct(
    "lw_voxelize_args",
    (c_int64, "num_points channels max_points max_voxels"),
    (c_void_p, "points voxels means coors counts num_voxels workspace"),
    (c_int64, "workspace_bytes"),
    (c_float * 3, "voxel_size"),
    (c_float * 6, "point_range"),
    (c_int32, "dtype"),
    (c_int64, "points_stride coors_stride"),
)
context_args = _struct(
    "lw_context_args",
    (c_int32, "isa threads"),
    (c_void_p, "parallel_for pool"),
)
