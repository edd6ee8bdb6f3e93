"""DrivingSDK's overlaps, suppression and pooling in boxes."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._boxes import box_overlap
from . import _boxes
from ._tensors import check_shape

# The SDK's flags.
_XYXYR, _XYWHR, _XYZXYZR, _XYZWHDR = range(4)
_AREA, _IOU, _IOF = range(3)

_ON_BOTTOM = _boxes.Inside(z_at_bottom=True)


def _flat(name: str, boxes: Tensor, layout: int, radians_per_unit: float) -> Tensor:
    """As (x, y, dx, dy, heading)."""
    check_shape(name, boxes, "boxes", 5 if layout in (_XYXYR, _XYWHR) else 7)
    second = boxes.shape[1] // 2
    flat = boxes.detach()[:, [0, 1, second, second + 1, -1]].float()
    if layout in (_XYXYR, _XYZXYZR):
        flat[:, :2], flat[:, 2:4] = (flat[:, :2] + flat[:, 2:4]) / 2, (flat[:, 2:4] - flat[:, :2]).abs()
    flat[:, 4] *= radians_per_unit
    return flat


def _overlap(
    boxes_a: Tensor,
    boxes_b: Tensor,
    layout: int,
    degrees: int,
    clockwise: bool,
    mode: int,
    aligned: bool,
    _margin: float = 0,
) -> Tensor:
    """Clockwise is as in an image, whose y points down. An aligned box with no partner gets 0."""
    unit = (math.pi / 180 if degrees else 1) * (1 if clockwise else -1)
    a, b = _flat("boxes_a", boxes_a, layout, unit), _flat("boxes_b", boxes_b, layout, unit)
    if aligned:
        b = pad(b, (0, 0, 0, len(a) - len(b)))
    out = box_overlap(a, b, measure="iou_bev" if mode == _IOU else "area", aligned=aligned)
    return (_boxes.share_of(out, a if aligned else a[:, None]) if mode == _IOF else out).to(boxes_a.dtype)


def _batch_overlap(boxes: Tensor, query_boxes: Tensor, trans: bool, mode: int, is_cross: bool) -> Tensor:
    check_shape("boxes", boxes, "batch", "boxes", 5)
    check_shape("query_boxes", query_boxes, len(boxes), "boxes" if is_cross else boxes.shape[1], 5)
    out = boxes.new_empty(*boxes.shape[:2], *query_boxes.shape[1 : 1 + is_cross])
    for item, (a, b) in enumerate(zip(boxes, query_boxes, strict=True)):
        out[item] = _overlap(a, b, _XYXYR if trans else _XYWHR, True, True, mode, not is_cross)
    return out


def _rotated_iou(
    boxes: Tensor, query_boxes: Tensor, trans: bool = False, mode: int = 0, is_cross: bool = True, *_margins: float
) -> Tensor:
    return _batch_overlap(boxes, query_boxes, trans, _IOF if mode else _IOU, is_cross)


def _suppress(upright: bool, boxes: Tensor, threshold: float) -> tuple[Tensor, int]:
    """The upright form also drops a box whose IoU equals the threshold."""
    if upright:
        threshold = float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))
    keep = torch.zeros(len(boxes), dtype=torch.int32)
    return keep, min(len(boxes), 1) if threshold < 0 else _boxes.suppress(upright, boxes, keep, threshold)


def _check_clouds(boxes: Tensor, pts: Tensor) -> None:
    check_shape("pts", pts, "batch", "points", 3)
    check_shape("boxes", boxes, len(pts), "boxes", 7)


def _first_box(boxes: Tensor, pts: Tensor) -> Tensor:
    """z is at the centre. The sides are closed, so they move out by one float."""
    _check_clouds(boxes, pts)
    grown, out = boxes.detach().float().clone(), torch.empty(pts.shape[:2], dtype=torch.int32)
    grown[..., 3:5] = grown[..., 3:5].nextafter(torch.tensor(math.inf))
    _boxes.Inside().first(grown, pts, out)
    return out


def _every_box(boxes: Tensor, pts: Tensor) -> Tensor:
    _check_clouds(boxes, pts)
    out = torch.empty(*pts.shape[:2], boxes.shape[1], dtype=torch.int32)
    _ON_BOTTOM.every(boxes, pts, out)
    return out


class _OverBottom(_boxes.Inside):
    """Point pooling measures a height from the bottom itself, which a centre would round."""

    def _find(self, points: Tensor, boxes: Tensor, mask: bool) -> Tensor:
        heights = points[:, 2:].float() - boxes[:, 2].float()
        points, level = points.clone(), boxes.clone()
        points[:, 2], level[:, 2], level[:, 5] = 0, 0, 1
        return super()._find(points, level, mask) & (heights >= 0) & (heights <= boxes[:, 5])


def _pool_points(
    num_sampled_points: int, points: Tensor, point_features: Tensor, boxes3d: Tensor
) -> tuple[Tensor, Tensor]:
    if num_sampled_points < 1:
        raise ValueError(f"num_sampled_points is {num_sampled_points}, but must be at least 1")
    check_shape("points", points, "batch", "points", 3)
    check_shape("point_features", point_features, *points.shape[:2], "channels")
    check_shape("boxes3d", boxes3d, len(points), "boxes", 7)
    out = points.new_zeros(*boxes3d.shape[:2], num_sampled_points, 3 + point_features.shape[2])
    is_empty = torch.zeros(boxes3d.shape[:2], dtype=torch.int32)
    _OverBottom().pool_points(points, boxes3d, point_features, out, is_empty)
    return out, is_empty


def accept_cpu(module: Any) -> None:
    """Its Python refuses a tensor whose device is not called "npu"."""
    module.RoipointPool3dFunction.forward = staticmethod(lambda _ctx, *arguments: _pool_points(*arguments))


def _pool_cells(
    rois: Tensor, pts: Tensor, pts_feature: Tensor, argmax: Tensor, lists: Tensor, out: Tensor, mode: int
) -> None:
    if mode not in (0, 1):
        raise ValueError(f"mode is {mode!r}, but must be 0 for the maximum or 1 for the mean")
    check_shape("rois", rois, "boxes", 7)
    check_shape("pts", pts, "points", 3)
    check_shape("pts_feature", pts_feature, len(pts), "channels")
    _ON_BOTTOM.pool_cells(rois, pts, pts_feature, argmax, lists, out, mode)


def _cells_gradient(lists: Tensor, argmax: Tensor, grad_out: Tensor, points: int, mode: int) -> Tensor:
    grad = torch.zeros(points, grad_out.shape[-1], dtype=torch.float32)
    # The gradient of a maximum does not ask a cell's count.
    _boxes.cells_gradient(lists if mode else (argmax >= 0).any(-1, keepdim=True), argmax, grad_out, grad, mode)
    return grad.to(grad_out.dtype)


ENTRY_POINTS: dict[str, Any] = {
    "npu_boxes_overlap_bev": _overlap,
    "npu_box_iou_rotated": lambda a, b, iof, aligned: _overlap(
        a, b, _XYWHR, False, True, _IOF if iof else _IOU, aligned
    ),
    "npu_rotated_iou": _rotated_iou,
    "npu_rotated_overlaps": lambda boxes, query_boxes, trans=False: _batch_overlap(
        boxes, query_boxes, trans, _AREA, True
    ),
    "nms3d": partial(_suppress, False),
    "nms3d_normal": partial(_suppress, True),
    "npu_points_in_box": _first_box,
    "npu_points_in_box_all": _every_box,
    "npu_roipoint_pool3d_forward": _pool_points,
    "npu_roiaware_pool3d_forward": _pool_cells,
    "roiaware_pool3d_grad": _cells_gradient,
}
