"""The CUDA extensions of LiDAR and camera models, each found by the end of its name, so that forks are served too."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._arrays import Array
from .._aggregation import deformable_aggregation
from .._boxes import box_overlap
from .._imports import module_of, serve
from . import _boxes, _camera, _openpcdet, _pointgroup, _pointnet, _pointops
from ._tensors import fill, ranks


def _after(sizes: int, function: Any) -> Any:
    """For an entry point whose first arguments only repeat its tensors' sizes."""
    return lambda *arguments: function(*arguments[sizes:])


def _voxel_query(m: int, depth: int, height: int, width: int, k: int, radius: float, *rest: Any) -> None:
    _pointnet.voxel_query(radius, rest[:3], *rest[3:])


def _stack_farthest(xyz: Tensor, _temp: Tensor, counts: Tensor, idx: Tensor, samples: Tensor) -> None:
    fill("idx", idx, _pointnet.stack_farthest(xyz, counts, samples))


def _rank_in_group(group_inds: Tensor, out_inds: Tensor) -> None:
    groups, order = group_inds.sort(stable=True)
    out_inds[order] = ranks(groups)


def _evaluation_iou(boxes: Array, query_boxes: Array, criterion: int = -1, device_id: int = 0) -> Array:
    """Its headings are clockwise. The shared area is over the union (-1), the query box (0), the box (1), or 1."""
    a, b = (torch.from_numpy((each * [1, 1, 1, 1, -1]).astype(np.float32)) for each in (boxes, query_boxes))
    out = box_overlap(a, b, measure="iou_bev" if criterion == -1 else "area")
    return (_boxes.share_of(out, a[:, None] if criterion else b) if criterion in (0, 1) else out).numpy()


_INSIDE = _boxes.Inside(margin=1e-5)
_EVALUATION = {"rotate_iou_gpu_eval": _evaluation_iou}
# Older forks have the second spelling.
_FARTHEST = {f"{word}_point_sampling_wrapper": _pointnet.batch_farthest for word in ("farthest", "furthest")}
_EXTENSIONS: dict[str, dict[str, Any]] = {
    "*.iou3d_nms_cuda": {
        **dict.fromkeys(["boxes_iou_bev_gpu", "boxes_iou_bev_cpu"], partial(_boxes.overlap, "iou_bev", False)),
        **dict.fromkeys(
            ["boxes_aligned_overlap_bev_gpu", "paired_boxes_overlap_bev_gpu"], partial(_boxes.overlap, "area", True)
        ),
        "boxes_overlap_bev_gpu": partial(_boxes.overlap, "area", False),
        "boxes_aligned_iou_bev_cpu": partial(_boxes.overlap, "iou_bev", True),
        "nms_gpu": partial(_boxes.suppress, False),
        "nms_normal_gpu": partial(_boxes.suppress, True),
    },
    "*.roiaware_pool3d_cuda": {
        "forward": _INSIDE.pool_cells,
        "backward": _boxes.cells_gradient,
        "points_in_boxes_gpu": _INSIDE.first,
        "points_in_boxes_cpu": _boxes.Inside(margin=1e-2).by_box,
    },
    "*.roipoint_pool3d_cuda": {"forward": _INSIDE.pool_points},
    "*.pointnet2_batch_cuda": {
        "ball_query_wrapper": _pointnet.batch_ball_query,
        **_FARTHEST,
        "gather_points_wrapper": _after(4, _pointnet.batch_gather),
        "gather_points_grad_wrapper": _after(4, _pointnet.batch_gather_gradient),
        "group_points_wrapper": _after(5, _pointnet.batch_gather),
        "group_points_grad_wrapper": _after(5, _pointnet.batch_gather_gradient),
        "three_nn_wrapper": lambda b, n, m, *tensors: _pointnet.batch_knn(b, m, n, 3, *tensors),
        "three_interpolate_wrapper": _after(4, _pointnet.batch_interpolate),
        "three_interpolate_grad_wrapper": _after(4, _pointnet.batch_gradient),
    },
    "*.pointnet2_stack_cuda": {
        "ball_query_wrapper": _after(2, _pointnet.stack_ball_query),
        "voxel_query_wrapper": _voxel_query,
        **_FARTHEST,
        "stack_farthest_point_sampling_wrapper": _stack_farthest,
        "group_points_wrapper": _after(4, _pointnet.stack_group),
        "group_points_grad_wrapper": _after(5, _pointnet.stack_group_gradient),
        "three_nn_wrapper": _pointnet.stack_three_nn,
        "three_interpolate_wrapper": _pointnet.stack_interpolate,
        "three_interpolate_grad_wrapper": _pointnet.stack_interpolate_gradient,
    },
    "*.ingroup_inds_cuda": {"forward": _rank_in_group},
    "*.bev_pool_ext": {"bev_pool_forward": _camera.bev_pool, "bev_pool_backward": _camera.bev_pool_gradient},
    "*.bev_pool_v2_ext": {
        "bev_pool_v2_forward": _camera.bev_pool_v2,
        "bev_pool_v2_backward": _camera.bev_pool_v2_gradients,
    },
    ".MultiScaleDeformableAttention": {
        "ms_deform_attn_forward": _camera.attention,
        "ms_deform_attn_backward": _camera.attention_gradients,
    },
    "*.deformable_aggregation_ext": {
        "deformable_aggregation_forward": deformable_aggregation,
        "deformable_aggregation_backward": partial(_camera.add_gradients, "deformable_aggregation"),
    },
    "*.kitti_object_eval_python.rotate_iou": _EVALUATION,
    "*.kitti_utils.rotate_iou": _EVALUATION,
    "*.once_eval.iou_utils": _EVALUATION,
    ".pointops": _pointops.ENTRY_POINTS,
    ".pointgroup_ops": _pointgroup.ENTRY_POINTS,
}


def enable() -> None:
    for pattern, entry_points in _EXTENSIONS.items():
        serve(pattern, partial(module_of, entry_points=entry_points))
    _openpcdet.enable()
