"""Rotated boxes. None of these has a gradient."""

import torch
from torch import Tensor

from .. import _boxes as numpy_layer
from .._arrays import Array
from ._bridge import check, check_coordinates, fake, operator


@operator("box_overlap(Tensor a, Tensor b, str measure, bool aligned) -> Tensor")
def _overlap(a: Array, b: Array, measure: str, aligned: bool) -> Array:
    return numpy_layer.box_overlap(a, b, measure=measure, aligned=aligned)


@fake(_overlap)
def _(a: Tensor, b: Tensor, _measure: str, aligned: bool) -> Tensor:
    return a.new_empty(a.shape[:1] if aligned else (a.shape[0], b.shape[0]))


@operator("box_nms(Tensor boxes, Tensor scores, float threshold, Tensor? labels, SymInt? max_keep) -> Tensor")
def _nms(boxes: Array, scores: Array, threshold: float, labels: Array | None, max_keep: int | None) -> Array:
    return numpy_layer.box_nms(boxes, scores, threshold, labels=labels, max_keep=max_keep)


@fake(_nms)
def _(boxes: Tensor, *_rest: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int32)


@operator("points_in_boxes(Tensor points, Tensor boxes, bool mask) -> Tensor")
def _inside(points: Array, boxes: Array, mask: bool) -> Array:
    return numpy_layer.points_in_boxes(points, boxes, mask=mask)


@fake(_inside)
def _(points: Tensor, boxes: Tensor, mask: bool) -> Tensor:
    shape = (points.shape[0], boxes.shape[0]) if mask else points.shape[:1]
    return points.new_empty(shape, dtype=torch.bool if mask else torch.int32)


def box_overlap(a: Tensor, b: Tensor, *, measure: str = "iou_bev", aligned: bool = False) -> Tensor:
    """`lanewise.box_overlap`."""
    check_coordinates("box_overlap", a=a, b=b)
    out: Tensor = _overlap(a.detach(), b.detach(), measure, aligned)
    return out


def box_nms(
    boxes: Tensor, scores: Tensor, threshold: float, *, labels: Tensor | None = None, max_keep: int | None = None
) -> Tensor:
    """`lanewise.box_nms`."""
    check_coordinates("box_nms", boxes=boxes, scores=scores)
    check("box_nms", labels=labels)
    keep: Tensor = _nms(boxes.detach(), scores.detach(), threshold, labels, max_keep)
    return keep


def points_in_boxes(points: Tensor, boxes: Tensor, *, mask: bool = False) -> Tensor:
    """`lanewise.points_in_boxes`."""
    check_coordinates("points_in_boxes", points=points, boxes=boxes)
    out: Tensor = _inside(points.detach(), boxes.detach(), mask)
    return out
