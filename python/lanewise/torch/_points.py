"""Searches among clouds of points."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _points as numpy_layer
from .._arrays import Array
from ._bridge import check, fake, operator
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
    check("knn", points=points, queries=queries, ptr=ptr, queries_ptr=queries_ptr)
    for name, rows in (("points", points), ("queries", queries)):
        if rows.dtype != torch.float32:
            raise TypeError(f"knn: {name} is {rows.dtype}; convert it with {name}.float()")
    distances, indices = _knn(points, queries, k, ptr, queries_ptr)
    return indices, distances
