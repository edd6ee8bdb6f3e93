"""SIMD kernels for the irregular operators of 3D perception and graph networks, on NumPy arrays.

`lanewise.torch` has the same operators for PyTorch.
"""

from ._aggregation import deformable_aggregation, deformable_aggregation_backward
from ._attention import deformable_attention, deformable_attention_backward
from ._boxes import box_nms, box_overlap, points_in_boxes
from ._conv import PackedWeight, pack_weight, sparse_conv, sparse_conv_backward
from ._dense import to_dense, to_dense_backward
from ._gather import gather_sum, gather_sum_backward
from ._ger import ger
from ._im2col import subm_conv_grad_im2col
from ._index_scatter import scatter, scatter_backward
from ._map import ConvMap, conv_map, conv_out_shape
from ._palette import palette_conv, palette_map
from ._points import ball_query, farthest_points, knn
from ._pool import sparse_max_pool, sparse_max_pool_backward
from ._runtime import info, set_isa, set_num_threads
from ._scatter import dynamic_scatter, group_points, reduce_groups, reduce_groups_backward
from ._softmax import graph_softmax, graph_softmax_backward
from ._voxelize import dynamic_voxelize, voxel_grid_shape, voxelize

__version__ = info()["version"]

__all__ = [
    "ConvMap",
    "PackedWeight",
    "ball_query",
    "box_nms",
    "box_overlap",
    "conv_map",
    "conv_out_shape",
    "deformable_aggregation",
    "deformable_aggregation_backward",
    "deformable_attention",
    "deformable_attention_backward",
    "dynamic_scatter",
    "dynamic_voxelize",
    "farthest_points",
    "gather_sum",
    "gather_sum_backward",
    "ger",
    "graph_softmax",
    "graph_softmax_backward",
    "group_points",
    "info",
    "knn",
    "pack_weight",
    "palette_conv",
    "palette_map",
    "points_in_boxes",
    "reduce_groups",
    "reduce_groups_backward",
    "scatter",
    "scatter_backward",
    "set_isa",
    "set_num_threads",
    "sparse_conv",
    "sparse_conv_backward",
    "sparse_max_pool",
    "sparse_max_pool_backward",
    "subm_conv_grad_im2col",
    "to_dense",
    "to_dense_backward",
    "voxel_grid_shape",
    "voxelize",
]
