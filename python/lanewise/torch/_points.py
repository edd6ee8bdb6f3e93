"""Searches among clouds of points."""

from typing import Any

import torch
from torch import Tensor

from .. import _points as numpy_layer
from .._arrays import Array
from ._bridge import check, operator


@operator("knn(Tensor points, Tensor queries, SymInt k, Tensor? ptr, Tensor? queries_ptr) -> (Tensor, Tensor)")
def _knn(points: Array, queries: Array, k: int, ptr: Array | None, queries_ptr: Array | None) -> tuple[Array, Array]:
    """The distances come first: `torch.library.opcheck` adds the results up in the type of the first."""
    return numpy_layer.knn(points, queries, k, ptr=ptr, queries_ptr=queries_ptr)[::-1]


@_knn.register_fake
def _(points: Tensor, queries: Tensor, k: int, *_ptrs: object) -> tuple[Tensor, Tensor]:
    shape = queries.shape[0], k
    return points.new_empty(shape), points.new_empty(shape, dtype=torch.int32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2], output[1])


def _gradients(ctx: Any, grad: Tensor, _indices: None) -> tuple[Tensor | None, ...]:
    points, queries, indices = ctx.saved_tensors
    # A row of padding stands for the missing neighbours, so that an empty cloud has one too.
    padded, rows = torch.nn.functional.pad(points[:, :3], (0, 0, 1, 0)), indices.long() + 1
    found = rows[..., None] > 0
    pulls = 2 * grad[..., None].where(found, 0) * (queries[:, None, :3] - padded[rows]).where(found, 0)
    to_points = torch.zeros_like(padded).index_add(0, rows.flatten(), pulls.flatten(0, 1), alpha=-1)[1:]
    grads = (
        torch.nn.functional.pad(xyz, (0, like.shape[1] - 3))
        for xyz, like in ((to_points, points), (pulls.sum(1), queries))
    )
    return *grads, None, None, None


_knn.register_autograd(_gradients, setup_context=_save)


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
