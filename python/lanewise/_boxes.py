"""Rotated boxes: (x, y, z, dx, dy, dz, heading) with z at the centre, or (x, y, dx, dy, heading)."""

from ctypes import c_float, c_int32, c_int64

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import FLOAT32, INT32, INT64, Array, empty
from ._checks import Checks
from ._operator import Operator
from ._points import xyz
from ._structs import IN, INDEX, OUT

_overlap = Operator(
    "box_overlap",
    (c_int64, "num_a num_b columns"),
    (IN, "a b"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes a_stride b_stride"),
    (c_int32, "measure aligned"),
)
_nms = Operator(
    "box_nms",
    (c_int64, "num_boxes columns max_keep"),
    (IN, "boxes scores"),
    (INDEX, "labels"),
    (OUT, "keep num_kept workspace"),
    (c_int64, "workspace_bytes boxes_stride"),
    (c_float, "threshold"),
    (c_int32, "index_type"),
)
_inside = Operator(
    "points_in_boxes",
    (c_int64, "num_points num_boxes columns"),
    (IN, "points boxes"),
    (OUT, "indices mask workspace"),
    (c_int64, "workspace_bytes points_stride boxes_stride"),
)
_MEASURES = "iou_bev", "iou_3d", "area"


def _boxes(check: Checks, name: str, value: ArrayLike) -> Array:
    boxes = check.values(name, value, ("boxes", "5 or 7"), (FLOAT32,))
    if boxes.shape[1] not in (5, 7):
        raise check.error(f"{name} has {boxes.shape[1]} columns, but must have 5 or 7")
    return boxes


def box_overlap(a: ArrayLike, b: ArrayLike, *, measure: str = "iou_bev", aligned: bool = False) -> Array:
    """The "iou_bev", "iou_3d" or "area" of each box of `a` with each of `b`: [N, M], or row by row [N] if `aligned`."""
    check = Checks("box_overlap")
    a = _boxes(check, "a", a)
    b = check.shaped("b", _boxes(check, "b", b), (len(a) if aligned else "boxes", a.shape[1]))
    code = check.choice("measure", measure, _MEASURES)
    out = empty((len(a),) if aligned else (len(a), len(b)), FLOAT32)
    sizes = {"num_a": len(a), "num_b": len(b), "columns": a.shape[1]}
    _overlap(a=a, b=b, out=out, measure=code, aligned=bool(aligned), **sizes)
    return out


def box_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float,
    *,
    labels: ArrayLike | None = None,
    max_keep: int | None = None,
) -> Array:
    """The int32 rows that greedy suppression keeps, best first. Equal scores go by row, and NaN comes last.

    A box is dropped when its "iou_bev" with a kept box of its label is above the threshold.
    """
    check = Checks("box_nms")
    boxes = _boxes(check, "boxes", boxes)
    scores = check.values("scores", scores, boxes.shape[:1], (FLOAT32,))
    labels = None if labels is None else check.indices("labels", labels, boxes.shape[:1])
    threshold = check.real("threshold", threshold)
    most = len(boxes) if max_keep is None else min(check.integer("max_keep", max_keep), len(boxes))
    keep, found = empty((most,), INT32), empty((1,), INT64)
    sizes = {"num_boxes": len(boxes) if most else 0, "columns": boxes.shape[1], "max_keep": most}
    _nms(boxes=boxes, scores=scores, labels=labels, threshold=threshold, keep=keep, num_kept=found, **sizes)
    return keep[: found.item()].copy()


def points_in_boxes(points: ArrayLike, boxes: ArrayLike, *, mask: bool = False) -> Array:
    """The first box that holds each of points [N, 3 or more], or -1, as int32 [N]. With `mask`, all: bool [N, M]."""
    check = Checks("points_in_boxes")
    points, boxes = xyz(check, "points", points), _boxes(check, "boxes", boxes)
    out = empty((len(points), len(boxes)), np.dtype(bool)) if mask else empty((len(points),), INT32)
    sizes = {"num_points": len(points), "num_boxes": len(boxes), "columns": boxes.shape[1]}
    _inside(points=points, boxes=boxes, **{"mask" if mask else "indices": out}, **sizes)
    return out
