"""DrivingSDK's searches and gathers among points. Its Python hands some clouds over as [batch, 3, points]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._index_scatter import scatter
from .._points import ball_query
from . import _pointnet
from ._tensors import check_indices, check_shape


def _cloud(name: str, transposed: Tensor) -> Tensor:
    points = transposed.transpose(1, 2)
    check_shape(name, points, "batch", "points", 3)
    return points


def _samples(batch: int, num_points: int) -> Tensor:
    if num_points < 0:
        raise ValueError(f"num_points is {num_points}, but must be at least 0")
    return torch.empty(batch, num_points, dtype=torch.int32)


def _farthest(point_xyz: Tensor, nearest: Tensor, count: int) -> Tensor:
    points, idx = _cloud("point_xyz", point_xyz), _samples(len(point_xyz), count)
    _pointnet.batch_farthest(len(points), points.shape[1], count, points, nearest, idx)
    return idx


def _farthest_by_distances(points_dist: Tensor, nearest: Tensor, count: int) -> Tensor:
    (batch, size), idx = nearest.shape, _samples(len(nearest), count)
    check_shape("points_dist", points_dist, batch, size, size)
    _pointnet.farthest_by_distances(batch, size, count, points_dist, nearest, idx)
    return idx


def _knn(xyz: Tensor, center_xyz: Tensor, k: int, is_from_knn: bool) -> tuple[Tensor, Tensor]:
    """It also serves `three_nn`, whose arguments have other names."""
    points = _cloud("xyz" if is_from_knn else "source", xyz)
    check_shape("center_xyz" if is_from_knn else "target", center_xyz, len(points), "queries", 3)
    batch, queries, _ = center_xyz.shape
    squares, idx = center_xyz.new_empty(batch, queries, k), torch.empty(batch, queries, k, dtype=torch.int32)
    _pointnet.batch_knn(batch, points.shape[1], queries, k, center_xyz, points, squares, idx)
    return squares, idx


def _radius(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, r: float, most: int) -> tuple[Tensor, list[int]]:
    """Pairs [2, count] of a row of y and a row of x."""
    check_shape("x", x, "points", "axes")
    check_shape("y", y, "queries", x.shape[1])
    if x.shape[1] > 3:
        raise NotImplementedError(f"radius: x has {x.shape[1]} axes, but lanewise searches in at most 3")
    points, queries = (pad(each.float(), (0, 3 - x.shape[1])) for each in (x, y))
    found = ball_query(points, queries, r, most, ptr=ptr_x, queries_ptr=ptr_y)
    rows, places = (found >= 0).nonzero().T
    return torch.stack([rows.int(), found[rows, places]]), [len(rows)]


def _check_gather(features: Tensor, indices: Tensor, samples: int | str) -> None:
    check_shape("indices", indices, len(features), "queries", samples)
    check_indices("indices", indices, features.shape[2])


def _group(features: Tensor, indices: Tensor, *_sizes: int) -> Tensor:
    _check_gather(features, indices, "samples")
    out = features.new_empty(*features.shape[:2], *indices.shape[1:])
    _pointnet.batch_gather(features, indices, out)
    return out


def _interpolate(b: int, c: int, _m: int, n: int, features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    _check_gather(features, indices, 3)
    out = features.new_empty(b, c, n)
    _pointnet.batch_interpolate(features, indices, weight, out)
    return out


def _gradient(grad_out: Tensor, indices: Tensor, weight: Tensor | None, points: int) -> Tensor:
    """Of either of those two."""
    grad = torch.zeros(*grad_out.shape[:2], points, dtype=torch.float32)
    _pointnet.batch_gradient(grad_out, indices, weight, grad)
    return grad.to(grad_out.dtype)


def _select(feature: Tensor, dim: int, index: Tensor) -> Tensor:
    check_shape("feature", feature, "rows", "channels")
    check_shape("index", index, "rows")
    check_indices("index", index, len(feature))
    if dim not in (0, -2):
        raise ValueError(f"dim is {dim}, but must be 0 or -2")
    return feature.index_select(0, index)


ENTRY_POINTS: dict[str, Any] = {
    "npu_furthest_point_sampling": _farthest,
    "furthest_point_sampling_with_dist": _farthest_by_distances,
    "knn": _knn,
    "radius": _radius,
    "group_points": _group,
    "group_points_backward": lambda grad, indices, b, c, n, *_sizes: _gradient(grad, indices, None, n),
    "npu_three_interpolate": _interpolate,
    "npu_three_interpolate_backward": lambda b, c, n, m, grad, indices, weight: _gradient(grad, indices, weight, m),
    "index_select": _select,
    "index_select_backward": lambda rows, _dim, index, grad: scatter(grad, index, size=rows),
}
