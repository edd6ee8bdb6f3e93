"""Points into voxels, and results back to the points."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._voxelize import voxel_grid_shape
from .._voxelize import dynamic_voxelize, voxelize

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel:
    """Gathers points [N, num_point_features] into voxels of 1 to 4 axes, in order of first appearance."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self.device = torch.device(device)
        if self.device.type != "cpu":
            raise ValueError(f"PointToVoxel: device is {device}, but lanewise runs on the CPU")
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        sizes, bounds = self._grid = list(map(float, vsize_xyz)), list(map(float, coors_range_xyz))
        ndim = len(sizes)
        if not 1 <= ndim <= 4 or len(bounds) != 2 * ndim:
            raise ValueError(
                f"PointToVoxel: vsize_xyz has {ndim} values and coors_range_xyz {len(bounds)}, "
                "but they must have 1 to 4 and twice as many"
            )
        # These three are in (z, y, x) order, like the indices.
        self.vsize = torch.tensor(sizes, dtype=torch.float32).flip(0).tolist()
        self.coors_range = torch.tensor(bounds, dtype=torch.float32).view(2, ndim).flip(1).flatten().tolist()
        self.grid_size = [voxel_grid_shape(*self._axis(axis))[2] for axis in range(ndim)][::-1]
        if math.prod(self.grid_size) >= 2**63 - 1:
            raise ValueError(f"PointToVoxel: the grid is {self.grid_size}, but must have under 2^63 - 1 cells")

    def _axis(self, axis: int) -> tuple[list[float], list[float]]:
        """A grid whose x is that axis, and which has one cell across."""
        sizes, bounds = self._grid
        return [sizes[axis], 1, 1], [bounds[axis], 0, 0, bounds[len(sizes) + axis], 1, 1]

    def _cells(self, pc: Tensor) -> Tensor:
        """Each point's indices, with -1 on an axis where it is out of range."""
        axes = range(len(self.vsize))
        columns = [dynamic_voxelize(pad(pc[:, axis, None], (0, 2)), *self._axis(axis))[:, 2] for axis in axes]
        return torch.stack(columns[::-1], 1)

    def _number(self, cells: Tensor) -> Tensor:
        """Equal cells get equal numbers, from 1 up. A point out of range gets 0."""
        keys = (cells * torch.tensor([math.prod(self.grid_size[axis + 1 :]) for axis in range(len(self.vsize))])).sum(1)
        numbers: Tensor = pad(keys.where((cells >= 0).all(1), -1), (1, 0), value=-1).unique(return_inverse=True)[1]
        return numbers[1:]

    def _voxelize(self, pc: Tensor, return_rows: bool) -> tuple[Tensor, ...]:
        limits = self.max_num_points_per_voxel, self.max_num_voxels
        if len(self.vsize) == 3:
            return voxelize(pc, *self._grid, *limits, return_rows=return_rows)
        # The kernel takes three axes, so it is given the digits of each cell's number.
        numbers = self._number(self._cells(pc)) - 1
        digits = torch.stack([numbers % 2**16, numbers // 2**16, 0 * numbers], 1).float()
        grid = [1, 1, 1], [0, 0, 0, 2**16, 2**15, 1]
        voxels, _, *rest = voxelize(torch.cat([digits, pc], 1), *grid, *limits, return_rows=return_rows)
        voxels = voxels[..., 3:].to(pc.dtype).contiguous()
        return voxels, self._cells(voxels[:, 0]), *rest

    def _generate(self, pc: Tensor, empty_mean: bool, return_rows: bool) -> tuple[Tensor, ...]:
        if pc.dim() != 2 or pc.shape[1] != self.num_point_features:
            raise ValueError(f"PointToVoxel: pc has shape {list(pc.shape)}, but must be [N, {self.num_point_features}]")
        voxels, indices, counts, *rows = self._voxelize(pc.detach(), return_rows)
        if empty_mean:
            used = counts[:, None, None]
            places = torch.arange(self.max_num_points_per_voxel)[:, None]
            voxels = torch.where(places < used, voxels, voxels.sum(1, keepdim=True) / used)
        return voxels, indices, counts, *rows

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """voxels [V, max_num_points_per_voxel, F], indices [V, axes] as (z, y, x), and the points in each [V].

        A voxel's unused places hold 0, or with `empty_mean` the mean of its points. `clear_voxels` has no effect.
        """
        voxels, indices, counts = self._generate(pc, empty_mean, return_rows=False)
        return voxels, indices, counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also gives each point's voxel [N], or -1 if it has none."""
        voxels, indices, counts, rows = self._generate(pc, empty_mean, return_rows=True)
        return voxels, indices, counts, rows.long()


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """Each point's row of per-voxel results, or `invalid_value` for a point that has no voxel."""
    last_row = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, last_row])[pc_voxel_id.long()]
