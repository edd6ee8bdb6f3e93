"""DrivingSDK's reductions by an index: scatters and the graph softmax."""

import math
from typing import Any

import torch
from torch import Tensor

from .._index_scatter import scatter
from .._softmax import softmax
from ._tensors import check_indices, check_shape, fill


def _trimmed(index: Tensor, dim: int) -> tuple[Tensor, int]:
    """An index covers the first axes of its values. Its last axes of size 1 broadcast."""
    if not -index.dim() <= dim < index.dim():
        raise ValueError(f"dim is {dim}, but index has {index.dim()} axes")
    dim %= index.dim()
    while index.dim() > dim + 1 and index.shape[-1] == 1:
        index = index[..., 0]
    return index, dim


def _targets(index: Tensor, dim: int, size: int) -> Tensor:
    """Each element's row in a result whose first axes are taken as one."""
    check_indices("index", index, size)
    before, after = index.shape[:dim].numel(), index.shape[dim + 1 :].numel()
    rows = torch.arange(before)[:, None, None] * size + index.reshape(before, index.shape[dim], after)
    return (rows * after + torch.arange(after)).flatten()


def _as_rows(values: Tensor, axes: int) -> Tensor:
    return values.reshape(values.shape[:axes].numel(), values.shape[axes:].numel())


def _layout(src: Tensor, index: Tensor, out: Tensor | None, dim: int, size: Any) -> tuple[Tensor, int, torch.Size]:
    """The targets, the number of axes that they stand for, and the result's shape."""
    index, dim = _trimmed(index, dim)
    if index.shape != src.shape[: index.dim()]:
        raise ValueError(f"index has shape {list(index.shape)}, which is not how {list(src.shape)} begins")
    if out is not None:
        check_shape("out", out, *src.shape[:dim], "rows", *src.shape[dim + 1 :])
        size = out.shape[dim]
    elif size is None:
        size = max(int(index.max()) + 1, 0) if index.numel() else 0
    elif size < 0:
        raise ValueError(f"dim_size is {size}, but must be at least 0")
    shape = torch.Size([*src.shape[:dim], int(size), *src.shape[dim + 1 :]])
    return _targets(index, dim, int(size)), index.dim(), shape


def _stored(result: Tensor, out: Tensor | None) -> Tensor:
    if out is not None:
        fill("out", out, result)
    return result


def _sums(src: Tensor, out: Tensor | None, targets: Tensor, axes: int, shape: torch.Size) -> Tensor:
    sums: Tensor = scatter(_as_rows(src, axes), targets, size=shape[:axes].numel()).view(shape)
    return sums if out is None else sums + out


def _add(src: Tensor, index: Tensor, out: Tensor | None, dim: int, dim_size: Any) -> Tensor:
    return _stored(_sums(src, out, *_layout(src, index, out, dim, dim_size)), out)


def _mean(src: Tensor, index: Tensor, out: Tensor | None, dim: int, dim_size: Any) -> tuple[Tensor, Tensor]:
    """What `out` held is part of the sum, but not of the count."""
    targets, axes, shape = _layout(src, index, out, dim, dim_size)
    counts = targets.bincount(minlength=shape[:axes].numel()).clamp(min=1).view(*shape[:axes], *[1] * len(shape[axes:]))
    return _stored((_sums(src.float(), out, targets, axes, shape) / counts).to(src.dtype), out), counts


def _add_gradient(grad: Tensor, index: Tensor, dim: int) -> Tensor:
    index, dim = _trimmed(index, dim)
    rows = _as_rows(grad, index.dim()).index_select(0, _targets(index, dim, grad.shape[dim]))
    return rows.view(*index.shape, *grad.shape[index.dim() :])


def _max(updates: Tensor, indices: Tensor, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """-inf becomes 0. The arg is the last row that equals the result, or the number of rows."""
    if indices.shape[:1] != (len(updates),) or indices.numel() != len(updates):
        raise ValueError(f"indices has shape {list(indices.shape)}, but must have one value for each row of updates")
    targets, _, shape = _layout(updates, indices, out, 0, None)
    best, arg = scatter(_as_rows(updates, 1).flip(0), targets.flip(0), "max", size=shape[0], return_arg=True)
    rows, best, arg = len(updates), best.view(shape), arg.view(shape)
    result = best if out is None else best.maximum(out).where(arg < rows, out)
    result = result.where(result != -math.inf, 0)
    return _stored(result, out), (rows - 1 - arg).where((arg < rows) & (best == result), rows)


def _segment_sums(values: Tensor, segments: Tensor, count: Tensor) -> Any:
    """A segment past the last is dropped."""
    return scatter(values.reshape(-1, 1), segments.flatten().clamp(max=int(count)), size=int(count) + 1)[:-1, 0]


ENTRY_POINTS: dict[str, Any] = {
    "npu_scatter_add": _add,
    "npu_scatter_add_grad": _add_gradient,
    "npu_scatter_mean": _mean,
    "npu_scatter_mean_grad": lambda grad, index, counts, dim: _add_gradient(grad / counts, index, dim),
    "scatter_max": _max,
    "scatter_max_backward": _segment_sums,
    "graph_softmax": lambda src, index, nodes: softmax(src, index, num_nodes=nodes),
    "graph_softmax_grad": lambda index, out, grad, *_hints: torch.ops.lanewise.graph_softmax_backward(
        grad, out, index, None
    ),
}
