"""DrivingSDK's voxelization and dynamic scatter.

A voxel's code is its coordinates in the bits of an int32, which travels as a float32. A dropped point's is -1.0.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._scatter import group_points
from .._voxelize import dynamic_voxelize, voxelize
from ._tensors import check_shape

_OPS = torch.ops.lanewise
# The cells along each axis of a code, from its highest bits down.
_GRIDS = {"XYZ": (2048, 2048, 256), "ZYX": (256, 2048, 2048)}


def _in_layout(zyx: Tensor, layout: str) -> Tensor:
    if layout not in _GRIDS:
        raise ValueError(f"layout is {layout!r}, but must be 'XYZ' or 'ZYX'")
    return zyx.flip(1) if layout == "XYZ" else zyx


def _integers(cells: Tensor) -> Tensor:
    """Viewed as floats, cells are subnormal or NaN. A real float is a mistake, and would be dropped without a word."""
    if not cells.is_floating_point():
        return cells
    if cells.dtype != torch.float32 or (cells.abs() >= torch.finfo(torch.float32).tiny).any():
        raise TypeError(f"coors is {cells.dtype}, but must hold integers")
    return cells.view(torch.int32)


def _encode(points: Tensor, voxel_size: Sequence[float], coors_range: Sequence[float], layout: str) -> Tensor:
    """With no voxel size, the points are (x, y, z) cells already."""
    if len(voxel_size):
        cells = dynamic_voxelize(points.float(), voxel_size, coors_range)
    else:
        check_shape("coors", points, "points", 3)
        cells = _integers(points).flip(1)
    cells, grid = _in_layout(cells, layout), _GRIDS[layout]
    codes = (cells[:, 0] * grid[1] + cells[:, 1]) * grid[2] + cells[:, 2]
    return codes.int().view(torch.float32).where(((cells >= 0) & (cells < torch.tensor(grid))).all(1), -1)


def _decode(codes: Tensor, _voxel_size: Any, _coors_range: Any, layout: str) -> Tensor:
    _, middle, last = _GRIDS[layout]
    return torch.stack([codes // (middle * last), codes // last % middle, codes % last], 1)


def _unique(voxels: Tensor) -> tuple[int, Tensor, Tensor, Tensor, Tensor]:
    """The count of the codes, the codes, where each starts in the points' order, that order, and each one's first."""
    check_shape("voxels", voxels, "points")
    starts, order, codes = group_points(
        (voxels.view(torch.int32) if voxels.dtype == torch.float32 else voxels)[:, None]
    )
    return len(codes), codes[:, 0], starts, order, order[starts]


def _hard(
    points: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int,
    max_voxels: int,
    layout: str,
) -> tuple[int, Tensor, Tensor, Tensor]:
    voxels, cells, counts = voxelize(points.detach().float(), voxel_size, coors_range, max_points, max_voxels)
    return len(voxels), voxels.to(points.dtype), _in_layout(cells, layout), counts


def _dynamic(points: Tensor, _coors: Tensor, *numbers: float) -> Tensor:
    """Gives (z, y, x) in every layout."""
    grid, size, low = numbers[:3], numbers[3:6], numbers[6:]
    high = [start + cells * step for start, cells, step in zip(low, grid, size, strict=True)]
    return dynamic_voxelize(points.float(), size, [*low, *high])


def _reduce(feats: Tensor, coors: Tensor, starts: Tensor, order: Tensor, _voxels: int, reduce_type: str) -> Any:
    check_shape("feats", feats, len(coors), "channels")
    return _OPS.reduce_groups(feats, starts, order, reduce_type, reduce_type == "max")


def _reduce_gradient(
    grad: Tensor, grad_out: Tensor, starts: Tensor, order: Tensor, mask: Tensor, reduce_type: str
) -> None:
    grad.copy_(
        _OPS.reduce_groups_backward(grad_out, starts, order, reduce_type, mask if reduce_type == "max" else None)
    )


ENTRY_POINTS: dict[str, Any] = {
    "point_to_voxel": _encode,
    "voxel_to_point": _decode,
    "unique_voxel": _unique,
    "hard_voxelize": _hard,
    "dynamic_voxelization": _dynamic,
    "npu_dynamic_scatter": _reduce,
    "npu_dynamic_scatter_grad": _reduce_gradient,
}
