"""Dynamic scatter: grouping points by voxel, and reducing each group."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import _scatter as numpy_layer
from .._arrays import Array
from ._bridge import absent, check, fake, operator
from ._derivatives import derive

_GROUPS = "Tensor prefix_sum, Tensor argsort, str reduce"

_group = operator("group_points(Tensor coors) -> (Tensor, Tensor, Tensor)")(numpy_layer.group_points)


@fake(_group)
def _(coors: Tensor) -> tuple[Tensor, ...]:
    voxels = torch.library.get_ctx().new_dynamic_size()
    shapes = (voxels,), coors.shape[:1], (voxels, *coors.shape[1:])
    return tuple(coors.new_empty(shape, dtype=torch.int32) for shape in shapes)


@operator(f"reduce_groups(Tensor feats, {_GROUPS}, bool return_mask) -> (Tensor, Tensor)")
def _reduce(
    feats: Array, prefix_sum: Array, argsort: Array, reduce: str, return_mask: bool
) -> tuple[Array, Array | None]:
    if return_mask:
        return numpy_layer.reduce_groups(feats, prefix_sum, argsort, reduce, return_mask=True)
    return numpy_layer.reduce_groups(feats, prefix_sum, argsort, reduce), None


@fake(_reduce)
def _(feats: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str, return_mask: bool) -> tuple[Tensor, Tensor]:
    points, channels = feats.shape
    mask = feats.new_empty((points, (channels + 7) // 8), dtype=torch.uint8) if return_mask else absent()
    return feats.new_empty((prefix_sum.shape[0], channels)), mask


_backward = operator(f"reduce_groups_backward(Tensor grad_out, {_GROUPS}, Tensor? compare_mask) -> Tensor")(
    numpy_layer.reduce_groups_backward
)


@fake(_backward)
def _(grad_out: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str, compare_mask: Tensor | None) -> Tensor:
    return grad_out.new_empty((argsort.shape[0], grad_out.shape[1]))


def _mask(feats: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str) -> Tensor | None:
    return _reduce(feats.detach(), prefix_sum, argsort, reduce, True)[1] if reduce == "max" else None


def feats_gradient(grad_out: Tensor, feats: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str) -> Tensor:
    """The gradient of a reduction that kept no mask, such as one exported for inference."""
    grad_feats: Tensor = _backward(grad_out, prefix_sum, argsort, reduce, _mask(feats, prefix_sum, argsort, reduce))
    return grad_feats


def _keep(results: Any, feats: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str, has_mask: bool) -> Any:
    lacks_mask = reduce == "max" and not has_mask
    return prefix_sum, argsort, reduce, results[1] if has_mask else None, feats if lacks_mask else None


def _grouping(kept: Any) -> tuple[Any, ...]:
    *groups, mask, feats = kept
    return *groups, mask if feats is None else _mask(feats, *groups)


def _spread(kept: Any, voxels: Tensor, *_rest: None) -> Any:
    return _backward(voxels, *_grouping(kept))


def _collect(kept: Any, points: Tensor) -> Any:
    """The reduction with each maximum's place held fixed. It is linear, and the transpose of `_spread`."""
    prefix_sum, argsort, reduce, mask = _grouping(kept)
    if reduce == "max":
        channels = torch.arange(points.shape[1], device="cpu")
        points, reduce = points.where(mask[:, channels // 8] >> channels % 8 & 1 == 1, 0), "sum"
    return _reduce(points, prefix_sum, argsort, reduce, False)[0]


derive(
    _reduce,
    _keep,
    lambda kept, _needed, grad, _mask: (_spread(kept, grad),),
    lambda kept, change, *_rest: (_collect(kept, change), None),
)
derive(
    _backward,
    lambda _result, _grad, *grouping: (*grouping, None),
    lambda kept, _needed, grad: (_collect(kept, grad),),
    _spread,
)


def group_points(coors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Groups coors [N, 1 to 4] into `prefix_sum` [V], `argsort` [N] and `voxel_coors` [V, D], all int32.

    Voxels ascend and points keep their order. A point with a negative coordinate is dropped.
    """
    check("group_points", coors=coors)
    groups: tuple[Tensor, Tensor, Tensor] = _group(coors)
    return groups


def reduce_groups(feats: Tensor, prefix_sum: Tensor, argsort: Tensor, reduce: str = "max") -> Tensor:
    """The "max", "sum" or "mean" of feats [N, C] over each group from `group_points`, as [V, C]."""
    check("reduce_groups", feats=feats, prefix_sum=prefix_sum, argsort=argsort)
    needs_mask = reduce == "max" and feats.requires_grad and torch.is_grad_enabled()
    voxel_feats: Tensor = _reduce(feats, prefix_sum, argsort, reduce, needs_mask)[0]
    return voxel_feats


def dynamic_scatter(feats: Tensor, coors: Tensor, reduce_type: str = "max") -> tuple[Tensor, Tensor]:
    """`mmcv.ops.dynamic_scatter`: feats [N, C] reduced over equal rows of coors [N, D], and those rows, ascending."""
    check("dynamic_scatter", feats=feats, coors=coors)
    # While tracing, the counts may depend on data and cannot be compared. The operator then refuses the call.
    if not torch.compiler.is_compiling() and feats.shape[:1] != coors.shape[:1]:
        raise ValueError(f"dynamic_scatter: coors has shape {list(coors.shape)}, but feats has {list(feats.shape)}")
    prefix_sum, argsort, voxel_coors = group_points(coors)
    return reduce_groups(feats, prefix_sum, argsort, reduce_type), voxel_coors.to(coors.dtype)


class DynamicScatter(nn.Module):
    """`mmcv.ops.DynamicScatter`: the mean or the maximum of each voxel's points.

    `coors` is (z, y, x), or (batch, z, y, x) with the batches in any order.
    """

    def __init__(self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.average_points = average_points

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    forward_single = forward

    def extra_repr(self) -> str:
        return f"{self.voxel_size}, {self.point_cloud_range}, average_points={self.average_points}"
