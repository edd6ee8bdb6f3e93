"""`spconv.utils`: the voxelizers of 2.x, on cumm's tensors, and those of 1.x, on NumPy arrays."""

import copy
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..._arrays import Array
from ..._checks import Checks
from ..spconv.utils import PointToVoxel

__all__ = [
    "Point2VoxelCPU1d",
    "Point2VoxelCPU2d",
    "Point2VoxelCPU3d",
    "Point2VoxelCPU4d",
    "VoxelGenerator",
    "VoxelGeneratorV2",
]


def _voxelize(generator: PointToVoxel, points: Array, empty_mean: bool) -> list[Array]:
    Checks("voxelize").unmasked("points", points)
    return [each.numpy() for each in generator(torch.from_numpy(points.astype(np.float32)), empty_mean=empty_mean)]


class _Point2Voxel(PointToVoxel):
    def _run(self, points: Any, empty_mean: bool) -> tuple[Any, ...]:
        from_numpy = sys.modules["cumm.tensorview"].from_numpy
        arrays = _voxelize(self, points.numpy_view(), empty_mean)
        # cumm's tensor does not keep its array alive, and its clone of an empty one loses the shape.
        return tuple(from_numpy(each).clone() if each.size else from_numpy(each) for each in arrays)

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Any, ...]:
        return self._run(points, False)

    def point_to_voxel_empty_mean(self, points: Any, clear_voxels: bool = True) -> tuple[Any, ...]:
        return self._run(points, True)


# The number of axes follows from the arguments.
Point2VoxelCPU1d = Point2VoxelCPU2d = Point2VoxelCPU3d = Point2VoxelCPU4d = _Point2Voxel


class _VoxelGenerator:
    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int,
        full_mean: bool,
    ) -> None:
        self._generator = PointToVoxel(voxel_size, point_cloud_range, 3, max_voxels, max_num_points)
        self._full_mean = full_mean
        self.voxel_size = np.array(voxel_size, np.float32)
        self.point_cloud_range = np.array(point_cloud_range, np.float32)
        self.max_num_points_per_voxel = max_num_points
        self.grid_size = np.array(self._generator.grid_size[::-1], np.int64)

    def _run(self, points: Array, max_voxels: int | None) -> list[Array]:
        generator = copy.copy(self._generator)
        generator.num_point_features, generator.max_num_voxels = (
            points.shape[-1],
            max_voxels or generator.max_num_voxels,
        )
        voxels, *rest = _voxelize(generator, points, self._full_mean)
        return [voxels.astype(points.dtype, copy=False), *rest]


class VoxelGenerator(_VoxelGenerator):
    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = True,
    ) -> None:
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, full_mean)

    def generate(self, points: Array, max_voxels: int | None = None) -> tuple[Array, ...]:
        return tuple(self._run(points, max_voxels))


class VoxelGeneratorV2(_VoxelGenerator):
    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
        block_filtering: bool = False,
        *_filter: float,
        **_named_filter: float,
    ) -> None:
        if block_filtering:
            raise NotImplementedError("VoxelGeneratorV2: lanewise has no block_filtering")
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, full_mean)

    def generate(self, points: Array, max_voxels: int | None = None) -> dict[str, Any]:
        voxels, coordinates, counts = self._run(points, max_voxels)
        used = np.arange(self.max_num_points_per_voxel)[:, None] < counts[:, None, None]
        return {
            "voxels": voxels,
            "coordinates": coordinates,
            "num_points_per_voxel": counts,
            "voxel_point_mask": used.astype(points.dtype),
            "voxel_num": len(counts),
        }
