"""mmcv's 3D operators, at the level of its compiled module, which mmdetection3d also calls directly."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor

from .._boxes import box_nms, box_overlap
from .._imports import module_of, serve, when_imported
from . import _boxes, _camera, _pointnet, mmcv_deform, mmcv_sparse, mmcv_voxels, rebind, with_fallback
from ._tensors import check_indices, fill
from .cuda import keep_on_cpu


def _box_iou_rotated(bboxes1: Tensor, bboxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    """Mode 1 is over the first box's area. A sixth column is a score."""
    a, b = bboxes1[:, :5].float(), bboxes2[:, :5].float()
    out = box_overlap(a, b, measure="area" if mode_flag else "iou_bev", aligned=aligned)
    fill("ious", ious, _boxes.share_of(out, a if aligned else a[:, None]) if mode_flag else out)


def _nms_rotated(dets: Tensor, scores: Tensor, _order: Tensor, _sorted: Tensor, *rest: Any) -> Tensor:
    """Labels come as a sixth column, which mmcv's own kernels pass over too."""
    threshold, _multi_label = rest[-2:]
    return box_nms(dets[:, :5].float(), scores.float(), float(threshold)).long()


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    low, high = boxes.float().split(2, 1)
    upright = torch.cat([(low + high) / 2, high - low + offset, low.new_zeros(len(low), 1)], 1)
    return box_nms(upright, scores.float(), iou_threshold).long()


def _nms3d(upright: bool, boxes: Tensor, keep: Tensor, keep_num: Tensor, nms_overlap_thresh: float) -> None:
    keep_num.fill_(_boxes.suppress(upright, boxes, keep, nms_overlap_thresh))


def _focal_loss(
    gradient: bool, input: Tensor, target: Tensor, weight: Tensor, out: Tensor, gamma: float, alpha: float
) -> None:
    """The loss of each class, or its slope."""
    sigmoid, positive = input.detach().float().sigmoid(), target[:, None] == torch.arange(input.shape[1])
    right, wrong = sigmoid.where(positive, 1 - sigmoid), (1 - sigmoid).where(positive, sigmoid)
    log = right.clamp(min=torch.finfo(torch.float32).tiny).log()
    term = torch.where(positive, 1, -1) * (wrong - gamma * right * log) if gradient else log
    result = -torch.where(positive, alpha, 1 - alpha) * wrong**gamma * term
    if weight.numel():
        check_indices("target", target, len(weight))
        result *= weight[target, None]
    fill("output", out, result)


def _ball_query(
    new_xyz: Tensor,
    xyz: Tensor,
    idx: Tensor,
    b: int,
    n: int,
    m: int,
    min_radius: float,
    max_radius: float,
    nsample: int,
) -> None:
    _pointnet.batch_ball_query(b, n, m, max_radius, nsample, new_xyz, xyz, idx, min_radius)


def _knn(xyz: Tensor, new_xyz: Tensor, idx: Tensor, dist2: Tensor, b: int, n: int, m: int, nsample: int) -> None:
    _pointnet.batch_knn(b, n, m, nsample, new_xyz, xyz, dist2, idx, 1e10)


def _sizes_aside(function: Callable[..., None]) -> Callable[..., None]:
    """For an entry point whose keywords only repeat its tensors' sizes."""
    return lambda *tensors, **_sizes: function(*tensors)


_INSIDE = _boxes.Inside(z_at_bottom=True)
# mmcv has these for a CPU too, and serves what ours refuse.
_ON_CPU: dict[str, Any] = {**mmcv_voxels.ENTRY_POINTS, "box_iou_rotated": _box_iou_rotated, "nms_rotated": _nms_rotated}
_ON_GPU: dict[str, Any] = {
    **mmcv_sparse.ENTRY_POINTS,
    "ball_query_forward": _ball_query,
    "stack_ball_query_forward": lambda *tensors, max_radius, nsample: _pointnet.stack_ball_query(
        max_radius, nsample, *tensors
    ),
    "furthest_point_sampling_forward": lambda *tensors, b, n, m: _pointnet.batch_farthest(b, n, m, *tensors),
    "furthest_point_sampling_with_dist_forward": lambda *tensors, b, n, m: _pointnet.farthest_by_distances(
        b, n, m, *tensors
    ),
    "knn_forward": _knn,
    "three_nn_forward": lambda *tensors, b, n, m: _pointnet.batch_knn(b, m, n, 3, *tensors),
    **dict.fromkeys(["gather_points_forward", "group_points_forward"], _sizes_aside(_pointnet.batch_gather)),
    **dict.fromkeys(["gather_points_backward", "group_points_backward"], _sizes_aside(_pointnet.batch_gather_gradient)),
    "stack_group_points_forward": _sizes_aside(_pointnet.stack_group),
    "stack_group_points_backward": _sizes_aside(_pointnet.stack_group_gradient),
    "three_interpolate_forward": _sizes_aside(_pointnet.batch_interpolate),
    "three_interpolate_backward": _sizes_aside(_pointnet.batch_gradient),
    "points_in_boxes_part_forward": _INSIDE.first,
    "points_in_boxes_all_forward": _INSIDE.every,
    "roiaware_pool3d_forward": _INSIDE.pool_cells,
    "roiaware_pool3d_backward": _boxes.cells_gradient,
    "roipoint_pool3d_forward": _INSIDE.pool_points,
    "iou3d_boxes_overlap_bev_forward": partial(_boxes.overlap, "area", False),
    "iou3d_nms3d_forward": partial(_nms3d, False),
    "iou3d_nms3d_normal_forward": partial(_nms3d, True),
    "ms_deform_attn_forward": _camera.attention,
    "ms_deform_attn_backward": partial(_camera.add_gradients, "deformable_attention"),
    "sigmoid_focal_loss_forward": partial(_focal_loss, False),
    "sigmoid_focal_loss_backward": partial(_focal_loss, True),
}
# mmcv-lite has no compiled module, and so not these either.
_WITHOUT_BUILD: dict[str, Any] = {
    **mmcv_deform.ENTRY_POINTS,
    "nms": _nms,
    "points_in_boxes_cpu_forward": _INSIDE.by_box,
    **dict.fromkeys(["get_compiler_version", "get_compiling_cuda_version"], lambda: "n/a"),
}


def _by_device(ours: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(original)(lambda *args, **kwargs: (ours if args[0].is_cpu else original)(*args, **kwargs))


def _patch(extension: Any) -> None:
    for route, entry_points in (with_fallback, _ON_CPU), (_by_device, _ON_GPU):
        for name, ours in entry_points.items():
            if hasattr(extension, name):
                setattr(extension, name, route(ours, getattr(extension, name)))


def _patch_attention(module: Any) -> None:
    """Its layers call this wherever there is no GPU. BEVFormer's have imported it under the same name."""
    original = module.multi_scale_deformable_attn_pytorch
    rebind(original, with_fallback(_camera.attend, original))


def enable() -> None:
    serve(".mmcv._ext", partial(module_of, entry_points=_ON_CPU | _ON_GPU | _WITHOUT_BUILD), needs_gpu=False)
    when_imported("mmcv._ext", _patch)
    when_imported("mmcv.ops.multi_scale_deform_attn", _patch_attention)
    for name in "furthest_point_sample", "knn", "points_in_boxes":
        when_imported(f"mmcv.ops.{name}", keep_on_cpu)
