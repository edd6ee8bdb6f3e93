"""Points into the cells of a grid. Sizes and ranges are (x, y, z); coordinates come out as (z, y, x)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import _voxelize as numpy_layer
from .._arrays import Array
from ._bridge import check, fake, operator

_CLOUD = "Tensor points, float[] voxel_size, float[] point_range"
_HARD = f"{_CLOUD}, int max_points, int max_voxels, bool mean"

_dynamic = operator(f"dynamic_voxelize({_CLOUD}) -> Tensor")(numpy_layer.dynamic_voxelize)


@fake(_dynamic)
def _(points: Tensor, *_grid: list[float]) -> Tensor:
    return points.new_empty((points.shape[0], 3), dtype=torch.int32)


@operator(f"voxelize({_HARD}) -> (Tensor, Tensor, Tensor)")
def _hard(
    points: Array, voxel_size: list[float], point_range: list[float], max_points: int, max_voxels: int, mean: bool
) -> tuple[Array, ...]:
    return numpy_layer.voxelize(points, voxel_size, point_range, max_points, max_voxels, mean=mean)


@fake(_hard)
def _fake_voxels(
    points: Tensor, voxel_size: list[float], point_range: list[float], max_points: int, max_voxels: int, mean: bool
) -> tuple[Tensor, ...]:
    voxels, channels = torch.library.get_ctx().new_dynamic_size(), points.shape[1]
    return (
        points.new_empty((voxels, channels) if mean else (voxels, max_points, channels)),
        points.new_empty((voxels, 3), dtype=torch.int32),
        points.new_empty((voxels,), dtype=torch.int32),
    )


@operator(f"voxelize_with_rows({_HARD}) -> (Tensor, Tensor, Tensor, Tensor)")
def _with_rows(
    points: Array, voxel_size: list[float], point_range: list[float], max_points: int, max_voxels: int, mean: bool
) -> tuple[Array, ...]:
    return numpy_layer.voxelize(points, voxel_size, point_range, max_points, max_voxels, mean=mean, return_rows=True)


@fake(_with_rows)
def _(points: Tensor, *options: Any) -> tuple[Tensor, ...]:
    return *_fake_voxels(points, *options), points.new_empty((points.shape[0],), dtype=torch.int32)


def _floats(values: Sequence[float]) -> list[float]:
    return [float(value) for value in values]


def dynamic_voxelize(points: Tensor, voxel_size: Sequence[float], point_range: Sequence[float]) -> Tensor:
    """The cell of each of points [N, 3 or more], as int32 [N, 3]; -1 in all three outside `point_range`."""
    check("dynamic_voxelize", points=points)
    coors: Tensor = _dynamic(points, _floats(voxel_size), _floats(point_range))
    return coors


def voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int,
    *,
    mean: bool = False,
    return_rows: bool = False,
) -> tuple[Tensor, ...]:
    """The results of `lanewise.voxelize`. As in mmcv, `voxels` has no gradient."""
    check("voxelize", points=points)
    grid = _floats(voxel_size), _floats(point_range)
    results: tuple[Tensor, ...] = (_with_rows if return_rows else _hard)(points, *grid, max_points, max_voxels, mean)
    return results


class Voxelization(nn.Module):
    """`mmcv.ops.Voxelization`: returns `voxels`, `coors` and `counts`, or each point's cell if a limit is -1.

    `max_voxels` may be a pair, for training and for evaluation. Results are always deterministic.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int | Sequence[int] = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size = _floats(voxel_size)
        self.point_cloud_range = _floats(point_cloud_range)
        self.max_num_points = max_num_points
        self.max_voxels = tuple(max_voxels) if isinstance(max_voxels, Sequence) else (max_voxels, max_voxels)
        self.deterministic = deterministic
        depth, height, width = numpy_layer.voxel_grid_shape(self.voxel_size, self.point_cloud_range)
        self.grid_size = torch.tensor([width, height, depth])
        self.pcd_shape = [1, height, width]

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, ...]:
        max_voxels = self.max_voxels[0 if self.training else 1]
        if self.max_num_points == -1 or max_voxels == -1:
            return dynamic_voxelize(input, self.voxel_size, self.point_cloud_range)
        return voxelize(input, self.voxel_size, self.point_cloud_range, self.max_num_points, max_voxels)

    def extra_repr(self) -> str:
        limits = f"max_num_points={self.max_num_points}, max_voxels={self.max_voxels}"
        return f"{self.voxel_size}, {self.point_cloud_range}, {limits}"
