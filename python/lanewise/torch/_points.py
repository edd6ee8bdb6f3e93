"""Searches among clouds of points."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _points as numpy_layer
from .._arrays import Array
from ._bridge import check, check_coordinates, fake, operator
from ._derivatives import derive


@operator("knn(Tensor points, Tensor queries, SymInt k, Tensor? ptr, Tensor? queries_ptr) -> (Tensor, Tensor)")
def _knn(points: Array, queries: Array, k: int, ptr: Array | None, queries_ptr: Array | None) -> tuple[Array, Array]:
    """The distances come first: `torch.library.opcheck` adds the results up in the type of the first."""
    return numpy_layer.knn(points, queries, k, ptr=ptr, queries_ptr=queries_ptr)[::-1]


@fake(_knn)
def _(points: Tensor, queries: Tensor, k: int, *_ptrs: object) -> tuple[Tensor, Tensor]:
    shape = queries.shape[0], k
    return points.new_empty(shape), points.new_empty(shape, dtype=torch.int32)


def _offsets(points: Tensor, queries: Tensor, indices: Tensor) -> Tensor:
    """From each neighbour to its query, or 0 for a missing one, which reads a row of padding."""
    neighbours = pad(points[:, :3], (0, 0, 1, 0))[indices.long() + 1]
    return (queries[:, None, :3] - neighbours).where(indices[..., None] >= 0, 0)


def _gradients(kept: Any, _needed: Any, grad: Tensor, _indices: None) -> tuple[Tensor, Tensor]:
    points, queries, indices = kept
    pulls = 2 * grad.where(indices >= 0, 0)[..., None] * _offsets(*kept)
    padded = pulls.new_zeros(points.shape[0] + 1, 3).index_add(0, indices.flatten() + 1, -pulls.flatten(0, 1))
    return pad(padded[1:], (0, points.shape[1] - 3)), pad(pulls.sum(1), (0, queries.shape[1] - 3))


def _tangent(kept: Any, *tangents: Tensor | None) -> tuple[Tensor, None]:
    moves = (torch.zeros_like(rows) if move is None else move for rows, move in zip(kept[:2], tangents, strict=False))
    return 2 * (_offsets(*kept) * _offsets(next(moves), next(moves), kept[2])).sum(2), None


derive(_knn, lambda results, points, queries, *_rest: (points, queries, results[1]), _gradients, _tangent)


def knn(
    points: Tensor, queries: Tensor, k: int, *, ptr: Tensor | None = None, queries_ptr: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """`lanewise.knn`: int32 rows of `points` and squared distances, [queries, k]. The distances have a gradient."""
    check_coordinates("knn", points=points, queries=queries)
    check("knn", ptr=ptr, queries_ptr=queries_ptr)
    distances, indices = _knn(points, queries, k, ptr, queries_ptr)
    return indices, distances


@operator(
    "ball_query(Tensor points, Tensor queries, float radius, SymInt k, float min_radius, Tensor? ptr, "
    "Tensor? queries_ptr) -> Tensor"
)
def _ball(
    points: Array, queries: Array, radius: float, k: int, inner: float, ptr: Array | None, queries_ptr: Array | None
) -> Array:
    return numpy_layer.ball_query(points, queries, radius, k, min_radius=inner, ptr=ptr, queries_ptr=queries_ptr)


@fake(_ball)
def _(points: Tensor, queries: Tensor, _radius: float, k: int, *_rest: object) -> Tensor:
    return points.new_empty((queries.shape[0], k), dtype=torch.int32)


def ball_query(
    points: Tensor,
    queries: Tensor,
    radius: float,
    k: int,
    *,
    min_radius: float = 0,
    ptr: Tensor | None = None,
    queries_ptr: Tensor | None = None,
) -> Tensor:
    """`lanewise.ball_query`."""
    check_coordinates("ball_query", points=points, queries=queries)
    check("ball_query", ptr=ptr, queries_ptr=queries_ptr)
    indices: Tensor = _ball(points.detach(), queries.detach(), radius, k, min_radius, ptr, queries_ptr)
    return indices


@operator("farthest_points(Tensor points, SymInt count, Tensor? ptr) -> Tensor")
def _farthest(points: Array, count: int, ptr: Array | None) -> Array:
    return numpy_layer.farthest_points(points, count, ptr=ptr)


@fake(_farthest)
def _(points: Tensor, count: int, ptr: Tensor | None) -> Tensor:
    return points.new_empty((count,) if ptr is None else (ptr.shape[0] - 1, count), dtype=torch.int32)


def farthest_points(points: Tensor, count: int, *, ptr: Tensor | None = None) -> Tensor:
    """`lanewise.farthest_points`."""
    check_coordinates("farthest_points", points=points)
    check("farthest_points", ptr=ptr)
    indices: Tensor = _farthest(points.detach(), count, ptr)
    return indices
