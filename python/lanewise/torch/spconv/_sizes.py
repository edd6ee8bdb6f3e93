"""The sizes of a grid, which a trace may hold as symbols or as tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._bridge import is_traced_size
from .._dense import to_dense
from .._map import conv_map


def as_size(value: Any) -> Any:
    """Frameworks pass NumPy integers and one-element tensors. A traced size stays what it is."""
    if isinstance(value, Tensor):
        return value.long().reshape(()) if torch.jit.is_tracing() else value.long().item()
    return value if isinstance(value, (int, torch.SymInt)) else int(value)


def stacked(sizes: Sequence[Any]) -> Tensor:
    return torch.stack([torch.zeros((), dtype=torch.int64, device="cpu") + size for size in sizes])


# `torch.jit.trace` would freeze a tensor that is passed for an integer. It keeps what a script does with one.
def _scripted_map(
    indices: Tensor, sizes: Tensor, window: Tensor, subm: bool, transposed: bool, previous: Tensor | None
) -> tuple[Tensor, Tensor]:
    n: list[int] = sizes.tolist()
    w: list[list[int]] = window.tolist()
    recipe, sites = torch.ops.lanewise.conv_map(
        indices, n[1:], w[0], w[1], w[2], w[3], w[4], n[0], subm, transposed, previous
    )
    return recipe, sites


def _scripted_dense(features: Tensor, indices: Tensor, sizes: Tensor, channels_first: bool) -> Tensor:
    n: list[int] = sizes.tolist()
    grid: Tensor = torch.ops.lanewise.to_dense(features, indices, n[1:], n[0], channels_first)
    return grid


_traced_map, _traced_dense = map(torch.jit.script_if_tracing, (_scripted_map, _scripted_dense))


def _has_tensor(sizes: Sequence[Any]) -> bool:
    return any(is_traced_size(size) for size in sizes)


def sized_map(
    indices: Tensor,
    sizes: Sequence[Any],
    window: list[list[int]],
    subm: bool,
    transposed: bool,
    previous: Tensor | None,
) -> Any:
    """`conv_map`, where `sizes` is the batch's and then the grid's."""
    if _has_tensor(sizes):
        return _traced_map(indices, stacked(sizes), torch.tensor(window), subm, transposed, previous)
    return conv_map(indices, sizes[1:], *window, sizes[0], subm, transposed, previous)


def sized_dense(features: Tensor, indices: Tensor, sizes: Sequence[Any], channels_first: bool) -> Any:
    if _has_tensor(sizes):
        return _traced_dense(features, indices, stacked(sizes), channels_first)
    return to_dense(features, indices, sizes[1:], sizes[0], channels_first)
