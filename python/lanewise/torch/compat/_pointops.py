"""Pointcept's `pointops`. An offset says where each cloud's rows end, and indices are global."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._gather import gather_sum
from .._points import knn
from ._pointnet import stack_farthest
from ._tensors import check_indices


def knn_query(
    nsample: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None = None, new_offset: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Rows and distances. A missing neighbour is -1, at 1e5."""
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    ptr, queries_ptr = pad(offset, (1, 0)), pad(new_offset, (1, 0))
    found, squares = knn(xyz.detach().float(), new_xyz.detach().float(), nsample, ptr=ptr, queries_ptr=queries_ptr)
    return found, squares.where(found >= 0, 1e10).sqrt()


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    return stack_farthest(xyz, pad(offset, (1, 0)).diff(), pad(new_offset, (1, 0)).diff()).int()


def grouping(idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False) -> Tensor:
    """Zeros for a missing neighbour."""
    check_indices("idx", idx, len(feat), least=-1)
    groups = pad(feat, (0, 0, 0, 1))[idx]
    if not with_xyz:
        return groups
    offsets = xyz[idx] - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([offsets.where(idx[..., None] >= 0, 0), groups], -1)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("knn_query_and_group: without idx, it needs nsample and offset")
        idx = knn_query(nsample, xyz, offset, new_xyz, new_offset)[0]
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def interpolation(xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3) -> Tensor:
    """By inverse distances. A missing neighbour reads the last row."""
    found, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    weights = 1 / (distances + 1e-8)
    weights, ptr = weights / weights.sum(1, keepdim=True), torch.arange(len(found) + 1) * k
    return gather_sum(feat.float(), found.flatten() % len(feat), weights=weights.flatten(), ptr=ptr)


ENTRY_POINTS = {
    each.__name__: each for each in (knn_query, farthest_point_sampling, grouping, knn_query_and_group, interpolation)
}
