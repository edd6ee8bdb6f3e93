"""Points into voxels, and results back to the points."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._voxelize import voxel_grid_shape
from .._voxelize import dynamic_voxelize, voxelize

__all__ = ["PointToVoxel", "gather_features_by_pc_voxel_id"]


class PointToVoxel:
    """Gathers points [N, num_point_features] into voxels, in order of first appearance."""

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
        # These three are in (z, y, x) order, like the indices.
        self.grid_size = list(voxel_grid_shape(vsize_xyz, coors_range_xyz))
        self.vsize = sizes[::-1]
        self.coors_range = [*bounds[2::-1], *bounds[:2:-1]]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """voxels [V, max_num_points_per_voxel, F], indices [V, 3] as (z, y, x), and the points in each [V].

        A voxel's unused places hold 0, or with `empty_mean` the mean of its points. `clear_voxels` has no effect.
        """
        if pc.dim() != 2 or pc.shape[1] != self.num_point_features:
            raise ValueError(f"PointToVoxel: pc has shape {list(pc.shape)}, but must be [N, {self.num_point_features}]")
        voxels, indices, counts = voxelize(pc.detach(), *self._grid, self.max_num_points_per_voxel, self.max_num_voxels)
        if empty_mean:
            used = counts[:, None, None]
            places = torch.arange(self.max_num_points_per_voxel)[:, None]
            voxels = torch.where(places < used, voxels, voxels.sum(1, keepdim=True) / used)
        return voxels, indices, counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Also gives each point's voxel [N], or -1 if it has none."""
        voxels, indices, counts = self(pc, clear_voxels, empty_mean)
        cells = torch.cat([indices, dynamic_voxelize(pc.detach(), *self._grid)]).long()
        _, height, width = self.grid_size
        keys, cell_ids = torch.unique((cells[:, 0] * height + cells[:, 1]) * width + cells[:, 2], return_inverse=True)
        voxel_ids = torch.full_like(keys, -1)
        voxel_ids[cell_ids[: len(indices)]] = torch.arange(len(indices))
        return voxels, indices, counts, voxel_ids[cell_ids[len(indices) :]]


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """Each point's row of per-voxel results, or `invalid_value` for a point that has no voxel."""
    last_row = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, last_row])[pc_voxel_id]
