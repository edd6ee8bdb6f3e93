"""DrivingSDK's deformable sampling and BEV pooling. A pooled grid is [B, D, H, W, C]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._aggregation import deformable_aggregation
from .._gather import gather_sum
from . import _camera
from ._tensors import check_shape, rows_of


def _mapped(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """The samples of levels past the last map are ignored."""
    check_shape("sampling_locations", locations, "batch", "queries", "heads", "levels", "points", 2)
    check_shape("attention_weights", weights, *locations.shape[:5])
    return value, shapes, starts, locations[:, :, :, : len(shapes)], weights[:, :, :, : len(shapes)]


def _attention_gradients(*arguments: Tensor) -> tuple[Tensor, ...]:
    to_value, to_locations, to_weights = _camera.attention_gradients(*_mapped(*arguments[:5]), arguments[5])
    ignored = arguments[4].shape[3] - to_weights.shape[3]
    return to_value, pad(to_locations, (0, 0, 0, 0, 0, ignored)), pad(to_weights, (0, 0, 0, ignored))


def _aggregation_gradients(*arguments: Tensor) -> tuple[Tensor, ...]:
    _camera.add_gradients("deformable_aggregation", *arguments)
    return arguments[6:]


def _pool_v2(depth: Tensor, feat: Tensor, *rest: Any) -> Tensor:
    """The ranks and the intervals, then the grid."""
    out = feat.new_empty(*rest[5:], feat.shape[-1])
    _camera.bev_pool_v2(depth, feat, out, *rest[:5])
    return out


def _pool_v2_gradients(grad: Tensor, depth: Tensor, feat: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    gradients = depth.new_zeros(depth.shape), feat.new_zeros(feat.shape)
    _camera.bev_pool_v2_gradients(grad, *gradients, depth, feat, *rest[:5])
    return gradients


def _edges(depth: Tensor | None, feat: Tensor, ranks_depth: Any, ranks_feat: Any, ranks_bev: Tensor, cells: int) -> Any:
    """The arguments of `gather_sum`. With no depth, the first rows of `feat` are the points'."""
    _camera.check_ranks(depth, feat, ranks_depth, ranks_feat, ranks_bev, cells)
    if depth is None:
        return rows_of("feat", feat, len(ranks_bev), feat.shape[1]), torch.arange(len(ranks_bev)), ranks_bev, None
    return feat.detach().flatten(0, -2), ranks_feat, ranks_bev, depth.detach().flatten()[ranks_depth]


def _pool_v3(
    depth: Tensor | None, feat: Tensor, ranks_depth: Any, ranks_feat: Any, ranks_bev: Tensor, *shape: int
) -> Tensor:
    grid = torch.Size(map(int, shape))
    edges = _edges(depth, feat, ranks_depth, ranks_feat, ranks_bev, grid.numel())
    return gather_sum(*edges, num_targets=grid.numel()).view(*grid, edges[0].shape[1]).to(feat.dtype)


def _pool_v3_gradients(
    grad: Tensor, depth: Tensor | None, feat: Tensor, ranks_depth: Any, ranks_feat: Any, ranks_bev: Tensor
) -> tuple[Tensor | None, Tensor]:
    grad = grad.flatten(0, -2)
    if depth is not None:
        _camera.check_ranks(depth, feat, ranks_depth, ranks_feat, ranks_bev, len(grad))
        return _camera.pool_gradients(grad, depth, feat, ranks_depth, ranks_feat, ranks_bev)
    rows = grad[_edges(None, feat, None, None, ranks_bev, len(grad))[2]].flatten()
    return None, pad(rows, (0, feat.numel() - len(rows))).view_as(feat)


def _pillars(places: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The kept points, and their cells. A place is (b, y, x), or -1 three times."""
    places = places.flatten(0, 1).long()
    points = (places[:, 0] >= 0).nonzero()[:, 0]
    item, y, x = places[points].T
    return points, (item * height + y) * width + x


def _voxel_pool(features: Tensor, geom: Tensor, out: Tensor, places: Tensor, *sizes: Any) -> tuple[Tensor, Tensor]:
    """The last sizes are the grid's, as (x, y, z). Points outside it are dropped."""
    check_shape("geom_xyz", geom, *features.shape[:2], 3)
    if geom.is_floating_point():
        raise TypeError(f"geom_xyz is {geom.dtype}, but must hold integers")
    inside = ((geom >= 0) & (geom < torch.tensor([int(size) for size in sizes[3:]]))).all(2, keepdim=True)
    items = torch.arange(len(geom))[:, None].expand(geom.shape[:2])
    places = torch.stack([items, geom[..., 1], geom[..., 0]], 2).where(inside, -1).to(places.dtype)
    sums = gather_sum(features.flatten(0, 1), *_pillars(places, *out.shape[1:3]), num_targets=out.shape[:3].numel())
    return places, sums.view_as(out)


def _voxel_pool_gradient(grad: Tensor, places: Tensor, *_sizes: int) -> Tensor:
    points, cells = _pillars(places, *grad.shape[2:])
    return gather_sum(grad.movedim(1, 3).flatten(0, 2), cells, points, num_targets=places.shape[:2].numel())


ENTRY_POINTS: dict[str, Any] = {
    "multi_scale_deformable_attn": lambda *inputs: _camera.attention(*_mapped(*inputs)),
    "multi_scale_deformable_attn_backward": _attention_gradients,
    "npu_deformable_aggregation": deformable_aggregation,
    "npu_deformable_aggregation_backward": _aggregation_gradients,
    "npu_bev_pool": _camera.bev_pool,
    "npu_bev_pool_backward": _camera.bev_pool_gradient,
    "npu_bev_pool_v2": _pool_v2,
    "npu_bev_pool_v2_backward": _pool_v2_gradients,
    "npu_bev_pool_v3": _pool_v3,
    "npu_bev_pool_v3_backward": _pool_v3_gradients,
    "voxel_pooling_train": _voxel_pool,
    "voxel_pool_train_backward": _voxel_pool_gradient,
}
