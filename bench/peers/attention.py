"""Deformable attention at BEVFormer's size."""

import sys
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from lanewise.torch import deformable_attention

from . import installed
from .figures import Figure, against_peers, gradients, tenfold

SHAPES = torch.tensor([[116, 200], [58, 100], [29, 50], [15, 25]])


def _inputs(queries: int = 10_000) -> tuple[Tensor, ...]:
    """Each query's points lie a few pixels around a reference point, which may be anywhere."""
    torch.manual_seed(0)
    areas, samples = SHAPES.prod(1), (1, queries, 8, len(SHAPES), 8)
    locations = torch.rand(1, queries, 1, 1, 1, 2) + 3 * torch.randn(*samples, 2) / SHAPES.flip(1)[:, None]
    return torch.randn(1, int(areas.sum()), 8, 32), SHAPES, areas.cumsum(0) - areas, locations, torch.rand(samples)


def _by_mmcv(value: Tensor, shapes: Tensor, _starts: Tensor, *samples: Tensor) -> Tensor:
    return sys.modules["mmcv.ops.multi_scale_deform_attn"].multi_scale_deformable_attn_pytorch(value, shapes, *samples)


def attention() -> Iterator[Figure]:
    work, inputs, peers = "deformable attention", _inputs(), {"mmcv": _by_mmcv} if installed.mmcv else {}
    ours = partial(deformable_attention, *inputs)
    yield against_peers(work, ours, {name: partial(peer, *inputs) for name, peer in peers.items()}, 20)
    yield tenfold(work, ours, partial(deformable_attention, *_inputs(100_000)))

    # A location's gradient jumps at each pixel's centre, so rounding may put a sample on either side.
    size = SHAPES.flip(1)[:, None]
    position = inputs[3] * size - 0.5
    inputs[3].copy_((position.floor() + 0.5 + (position % 1).clamp(1e-3, 1 - 1e-3)) / size)
    work, ours = f"{work} backward", gradients(deformable_attention, *inputs)
    yield against_peers(work, ours, {name: gradients(peer, *inputs) for name, peer in peers.items()}, 10)
    yield tenfold(work, ours, gradients(deformable_attention, *_inputs(100_000)))
