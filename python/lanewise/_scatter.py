"""Dynamic scatter: grouping points by voxel, and reducing each group."""

from ctypes import c_int32, c_int64
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import INT32, INT64, UINT8, Array, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, MAX_DIMS, OUT

_group = Operator(
    "group_points",
    (c_int64, "num_points ndim"),
    (INDEX, "coors"),
    (OUT, "prefix_sum argsort voxel_coors num_voxels workspace"),
    (c_int64, "workspace_bytes coors_stride"),
    (c_int32, "index_type reserved"),
)
_forward = Operator(
    "dynamic_scatter",
    (c_int64, "num_points num_voxels channels"),
    (IN, "feats"),
    (INDEX, "prefix_sum argsort"),
    (OUT, "voxel_feats compare_mask workspace"),
    (c_int64, "workspace_bytes feats_stride voxel_feats_stride"),
    (c_int32, "reduce dtype index_type reserved"),
    python_name="reduce_groups",
)
_backward = Operator(
    "dynamic_scatter_backward",
    (c_int64, "num_points num_voxels channels"),
    (IN, "grad_out"),
    (INDEX, "prefix_sum argsort"),
    (IN, "compare_mask"),
    (OUT, "grad_feats workspace"),
    (c_int64, "workspace_bytes grad_out_stride grad_feats_stride"),
    (c_int32, "reduce dtype index_type reserved"),
    python_name="reduce_groups_backward",
)
_check_group = Checks("group_points")

_REDUCTIONS = ("max", "sum", "mean")


def group_points(coors: ArrayLike) -> tuple[Array, Array, Array]:
    """Groups coors [N, 1 to 4] into `prefix_sum` [V], `argsort` [N] and `voxel_coors` [V, D], all int32.

    Voxels ascend and points keep their order. A point with a negative coordinate is dropped.
    """
    coors = _check_group.indices("coors", coors, ("points", "axes"))
    points, ndim = coors.shape
    if not 1 <= ndim <= MAX_DIMS:
        raise _check_group.error(f"coors has {ndim} columns, but must have from 1 to {MAX_DIMS}")

    prefix_sum, voxel_coors, found = np.empty(points, INT32), np.empty(coors.shape, INT32), np.empty(1, INT64)
    argsort = empty((points,), INT32)
    _group(
        num_points=points,
        ndim=ndim,
        coors=coors,
        prefix_sum=prefix_sum,
        argsort=argsort,
        voxel_coors=voxel_coors,
        num_voxels=found,
    )
    voxels = found.item()
    return prefix_sum[:voxels].copy(), argsort, voxel_coors[:voxels].copy()


def _grouping(values: Array, prefix_sum: Array, argsort: Array, reduce: str) -> dict[str, Any]:
    """The members that both passes share."""
    return {
        "num_points": len(argsort),
        "num_voxels": len(prefix_sum),
        "channels": values.shape[1],
        "prefix_sum": prefix_sum,
        "argsort": argsort,
        "reduce": _REDUCTIONS.index(reduce),
        "dtype": values.dtype,
    }


@overload
def reduce_groups(
    feats: ArrayLike,
    prefix_sum: ArrayLike,
    argsort: ArrayLike,
    reduce: str = ...,
    return_mask: Literal[False] = ...,
    *,
    out: Array | None = ...,
) -> Array: ...
@overload
def reduce_groups(
    feats: ArrayLike,
    prefix_sum: ArrayLike,
    argsort: ArrayLike,
    reduce: str = ...,
    *,
    return_mask: Literal[True],
    out: Array | None = ...,
) -> tuple[Array, Array]: ...
@overload
def reduce_groups(
    feats: ArrayLike,
    prefix_sum: ArrayLike,
    argsort: ArrayLike,
    reduce: str = ...,
    return_mask: bool = ...,
    *,
    out: Array | None = ...,
) -> Array | tuple[Array, Array]: ...
def reduce_groups(
    feats: ArrayLike,
    prefix_sum: ArrayLike,
    argsort: ArrayLike,
    reduce: str = "max",
    return_mask: bool = False,
    *,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """The "max", "sum" or "mean" of feats [N, C] over each group from `group_points`, as `voxel_feats` [V, C].

    With `return_mask`, also `compare_mask` [N, ceil(C / 8)]: a bit for each channel, set in the first row of each
    voxel that holds its maximum.
    """
    check = Checks("reduce_groups")
    feats = check.values("feats", feats, ("points", "channels"))
    points, channels = feats.shape
    prefix_sum = check.indices("prefix_sum", prefix_sum, ("voxels",))
    argsort = check.indices("argsort", argsort, (points,))
    check.choice("reduce", reduce, _REDUCTIONS)
    if return_mask and reduce != "max":
        raise check.error(f"return_mask needs reduce='max', not {reduce!r}")
    out = check.out(out, (len(prefix_sum), channels), feats.dtype)
    mask = empty((points, (channels + 7) // 8), UINT8) if return_mask else None
    _forward(feats=feats, voxel_feats=out, compare_mask=mask, **_grouping(feats, prefix_sum, argsort, reduce))
    return out if mask is None else (out, mask)


def reduce_groups_backward(
    grad_out: ArrayLike,
    prefix_sum: ArrayLike,
    argsort: ArrayLike,
    reduce: str = "max",
    compare_mask: ArrayLike | None = None,
) -> Array:
    """The gradient of `feats` [N, C], from that of `voxel_feats` [V, C]. "max" needs the forward call's mask."""
    check = Checks("reduce_groups_backward")
    prefix_sum = check.indices("prefix_sum", prefix_sum, ("voxels",))
    argsort = check.indices("argsort", argsort, ("points",))
    grad_out = check.values("grad_out", grad_out, (len(prefix_sum), "channels"))
    points, channels = len(argsort), grad_out.shape[1]
    check.choice("reduce", reduce, _REDUCTIONS)
    mask = None
    if compare_mask is not None:
        mask = check.values("compare_mask", compare_mask, (points, (channels + 7) // 8), (UINT8,))
    elif reduce == "max":
        raise check.error("reduce='max' needs compare_mask, from reduce_groups(..., return_mask=True)")

    grad_feats, members = empty((points, channels), grad_out.dtype), _grouping(grad_out, prefix_sum, argsort, reduce)
    _backward(grad_out=grad_out, compare_mask=mask, grad_feats=grad_feats, **members)
    return grad_feats


def dynamic_scatter(feats: ArrayLike, coors: ArrayLike, reduce: str = "max") -> tuple[Array, Array]:
    """`group_points` and `reduce_groups` in one: `voxel_feats` [V, C] and `voxel_coors` [V, D]."""
    check = Checks("dynamic_scatter")
    feats = check.values("feats", feats, ("points", "channels"))
    check.choice("reduce", reduce, _REDUCTIONS)
    prefix_sum, argsort, voxel_coors = group_points(check.indices("coors", coors, (len(feats), "axes")))
    return reduce_groups(feats, prefix_sum, argsort, reduce), voxel_coors
