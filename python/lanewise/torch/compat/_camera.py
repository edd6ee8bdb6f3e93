"""Deformable attention and BEV pooling, as the extensions and the Python of camera models define them."""

import math
from typing import Any

import torch
from torch import Tensor

from .._attention import deformable_attention
from .._gather import gather_sum
from . import needs_plain_operators
from ._tensors import check_indices, check_shape, fill, ranks

_OPS = torch.ops.lanewise


def attend(value: Tensor, value_spatial_shapes: Any, sampling_locations: Tensor, attention_weights: Tensor) -> Any:
    """In place of the loop over `grid_sample`, which is left the samples that are not finite."""
    if needs_plain_operators(value):
        return NotImplemented
    if torch.is_autocast_enabled("cpu"):
        value = value.float()
    elif not value.dtype == sampling_locations.dtype == attention_weights.dtype:
        return NotImplemented
    sides = sampling_locations, attention_weights
    if not torch.compiler.is_compiling() and not all(math.isfinite(each.detach().float().sum()) for each in sides):
        return NotImplemented
    shapes = torch.as_tensor(value_spatial_shapes, device="cpu")
    areas = shapes.prod(1)
    # The original refuses pixels that no map holds, where the kernel would ignore them.
    if not torch.compiler.is_compiling() and areas.sum() != value.shape[1]:
        return NotImplemented
    return deformable_attention(value, shapes, areas.cumsum(0) - areas, *sides)


def attention(*inputs: Any, im2col_step: int = 0) -> Tensor:
    """The step, which may also come sixth, only splits the batch."""
    return deformable_attention(*inputs[:5])


def attention_gradients(*arguments: Any) -> Any:
    return list(_OPS.deformable_attention_backward(arguments[5], *arguments[:5], [True] * 3))


def add_gradients(op: str, *arguments: Tensor, im2col_step: int = 0) -> None:
    """After the five inputs comes the result's gradient, and then room for theirs."""
    gradients = getattr(_OPS, f"{op}_backward")(arguments[5], *arguments[:5], [True] * 3)
    for room, gradient in zip(arguments[6:9], gradients, strict=True):
        fill("a gradient's tensor", room, room.view_as(gradient) + gradient)


def _interval_rows(lengths: Tensor, starts: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row of the intervals, and the first row of its own."""
    check_shape("interval_lengths", lengths, "intervals")
    check_shape("interval_starts", starts, len(lengths))
    check_indices("interval_lengths", lengths, count + 1)
    interval = torch.repeat_interleave(lengths.long())
    first = starts[interval].long()
    check_indices("the intervals' rows", rows := first + ranks(interval), count)
    return rows, first


def _bev_cells(geom_feats: Tensor, lengths: Tensor, starts: Tensor, *shape: int) -> tuple[Tensor, Tensor]:
    """Each row, and its cell. The columns of `geom_feats` are (h, w, d, b)."""
    check_shape("geom_feats", geom_feats, "points", 4)
    rows, first = _interval_rows(lengths, starts, len(geom_feats))
    cells = torch.zeros_like(rows)
    for column, size in zip((3, 2, 0, 1), shape, strict=True):
        check_indices(f"geom_feats[:, {column}]", at := geom_feats[first, column], size)
        cells = cells * size + at
    return rows, cells


def bev_pool(x: Tensor, geom_feats: Tensor, lengths: Tensor, starts: Tensor, *shape: Any) -> Tensor:
    check_shape("x", x, len(geom_feats), "channels")
    grid = torch.Size(map(int, shape))
    out = gather_sum(x, *_bev_cells(geom_feats, lengths, starts, *grid), num_targets=grid.numel())
    return torch.unflatten(out, 0, grid)


def bev_pool_gradient(grad: Tensor, geom_feats: Tensor, lengths: Tensor, starts: Tensor, *shape: Any) -> Tensor:
    check_shape("out_grad", grad, *map(int, shape), "channels")
    rows, cells = _bev_cells(geom_feats, lengths, starts, *grad.shape[:4])
    return gather_sum(grad.flatten(0, 3), cells, rows, num_targets=len(geom_feats))


def check_ranks(
    depth: Tensor | None, feat: Tensor, ranks_depth: Any, ranks_feat: Any, ranks_bev: Tensor, cells: int
) -> None:
    check_shape("ranks_bev", ranks_bev, "points")
    check_indices("ranks_bev", ranks_bev, cells)
    if depth is None:
        return
    for name, each, rows in ("ranks_depth", ranks_depth, depth.shape), ("ranks_feat", ranks_feat, feat.shape[:-1]):
        if each is None:
            raise ValueError(f"{name} is None, but depth is given")
        check_shape(name, each, len(ranks_bev))
        check_indices(name, each, rows.numel())


def bev_pool_v2(depth: Tensor, feat: Tensor, out: Tensor, *lists: Tensor) -> None:
    """Each interval is one cell's."""
    ranks_depth, ranks_feat, ranks_bev, lengths, starts = lists
    check_ranks(depth, feat, ranks_depth, ranks_feat, ranks_bev, out.shape[:-1].numel())
    rows, first = _interval_rows(lengths, starts, len(ranks_bev))
    edges = ranks_feat[rows], ranks_bev[first], depth.detach().flatten()[ranks_depth[rows]]
    fill("out", out, gather_sum(feat.detach().flatten(0, -2), *edges, num_targets=out.shape[:-1].numel()))


def pool_gradients(
    grad: Tensor, depth: Tensor, feat: Tensor, ranks_depth: Tensor, ranks_feat: Tensor, ranks_bev: Tensor
) -> tuple[Tensor, Tensor]:
    """Those of depth and feat, from checked ranks."""
    edges = ranks_feat, ranks_bev, depth.detach().flatten()[ranks_depth], None
    to_feat, to_depth = _OPS.gather_sum_backward(grad.flatten(0, -2), feat.detach().flatten(0, -2), *edges, [True] * 2)
    return depth.new_zeros(depth.numel()).index_add_(0, ranks_depth, to_depth).view_as(depth), to_feat.view_as(feat)


def bev_pool_v2_gradients(
    grad: Tensor, grad_depth: Tensor, grad_feat: Tensor, depth: Tensor, feat: Tensor, *lists: Tensor
) -> None:
    """BEVDet makes new intervals, one for each pixel. Some forks keep those of the cells."""
    ranks_depth, ranks_feat, ranks_bev, lengths, starts = lists
    check_ranks(depth, feat, ranks_depth, ranks_feat, ranks_bev, grad.shape[:-1].numel())
    rows, _ = _interval_rows(lengths, starts, len(ranks_bev))
    to_depth, to_feat = pool_gradients(grad, depth, feat, ranks_depth[rows], ranks_feat[rows], ranks_bev[rows])
    fill("feat_grad", grad_feat, to_feat)
    fill("depth_grad", grad_depth, grad_depth.view_as(to_depth) + to_depth)
