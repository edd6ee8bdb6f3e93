"""The operators of lanewise for PyTorch, with drop-ins for mmcv's and PyTorch Geometric's.

Importing this registers them in `torch.ops.lanewise`. `lanewise.torch.spconv` stands in for `spconv.pytorch`.
"""

from . import spconv
from ._aggregation import deformable_aggregation
from ._attention import deformable_attention
from ._boxes import box_nms, box_overlap, points_in_boxes
from ._frozen import quantize, sparsify
from ._gather import gather_sum
from ._ger import ger
from ._im2col import subm_conv_grad_im2col
from ._index_scatter import scatter
from ._patch import patch
from ._points import ball_query, farthest_points, knn
from ._scatter import DynamicScatter, dynamic_scatter, group_points, reduce_groups
from ._softmax import graph_softmax, softmax
from ._voxelize import Voxelization, dynamic_voxelize, voxelize
from ._weights import export_weights

__all__ = [
    "DynamicScatter",
    "Voxelization",
    "ball_query",
    "box_nms",
    "box_overlap",
    "deformable_aggregation",
    "deformable_attention",
    "dynamic_scatter",
    "dynamic_voxelize",
    "export_weights",
    "farthest_points",
    "gather_sum",
    "ger",
    "graph_softmax",
    "group_points",
    "knn",
    "patch",
    "points_in_boxes",
    "quantize",
    "reduce_groups",
    "scatter",
    "softmax",
    "sparsify",
    "spconv",
    "subm_conv_grad_im2col",
    "voxelize",
]
