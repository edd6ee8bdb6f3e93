"""mmcv's voxelization and dynamic scatter."""

import math

import torch
from torch import Tensor

from .._scatter import feats_gradient, group_points, reduce_groups
from .._voxelize import dynamic_voxelize, voxelize
from . import may_hold_nan


def _check_axes(axes: int) -> None:
    if axes != 3:
        raise ValueError(f"voxelize: NDim is {axes}, but must be 3")


def _must_skip_nan(feats: Tensor, reduce_type: str) -> bool:
    """mmcv's maximum is `fmaxf` from -inf, which passes over NaN. In the kernel's, NaN wins."""
    return reduce_type == "max" and (torch.compiler.is_compiling() or may_hold_nan(feats))


def dynamic_voxelize_forward(
    points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int = 3
) -> None:
    _check_axes(NDim)
    coors.copy_(dynamic_voxelize(points, voxel_size.tolist(), coors_range.tolist()))


def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int = 3,
    deterministic: bool = True,
) -> None:
    _check_axes(NDim)
    results = voxelize(points, voxel_size.tolist(), coors_range.tolist(), max_points, max_voxels)
    for room, result in zip((voxels, coors, num_points_per_voxel), results, strict=True):
        room[: len(result)] = result
    voxel_num.fill_(len(results[0]))


def dynamic_point_to_voxel_forward(feats: Tensor, coors: Tensor, reduce_type: str) -> list[Tensor]:
    """Also returns each point's voxel (-1 if it was dropped) and each voxel's count."""
    prefix_sum, argsort, voxel_coors = group_points(coors)
    if _must_skip_nan(feats, reduce_type):
        feats = feats.masked_fill(feats.isnan(), -math.inf)
    voxel_feats = reduce_groups(feats, prefix_sum, argsort, reduce_type)
    # The dropped points come first in `argsort`, as a group of their own.
    counts = prefix_sum.diff(prepend=prefix_sum.new_zeros(1), append=prefix_sum.new_full((1,), len(argsort)))
    voxel_of_point = torch.empty_like(argsort)
    voxel_of_point[argsort] = torch.repeat_interleave(counts) - 1
    return [voxel_feats, voxel_coors.to(coors.dtype), voxel_of_point, counts[1:]]


def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_reduced_feats: Tensor,
    feats: Tensor,
    reduced_feats: Tensor,
    coors_idx: Tensor,
    reduce_count: Tensor,
    reduce_type: str,
) -> None:
    prefix_sum, argsort, _ = group_points(coors_idx[:, None])
    if _must_skip_nan(feats, reduce_type):
        # The gradient goes to the first point that equals the maximum, which a NaN never does. Dropped points read the
        # added row.
        equal = feats == torch.nn.functional.pad(reduced_feats, (0, 0, 0, 1))[coors_idx]
        grad = feats_gradient(grad_reduced_feats, equal.to(feats.dtype), prefix_sum, argsort, "max").where(equal, 0)
    else:
        grad = feats_gradient(grad_reduced_feats, feats, prefix_sum, argsort, reduce_type)
    grad_feats.copy_(grad)


ENTRY_POINTS = {
    each.__name__: each
    for each in (
        dynamic_voxelize_forward,
        hard_voxelize_forward,
        dynamic_point_to_voxel_forward,
        dynamic_point_to_voxel_backward,
    )
}
