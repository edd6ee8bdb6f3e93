"""Dynamic scatter: grouping points by voxel, and reducing each group."""

from ctypes import addressof, c_int64
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, INDEX_TYPES, INT32, UINT8, Array, Checks
from ._layout import Output, address, as_index, common_index_type, dense, empty, optional_address, strided
from ._runtime import Operator

_group = Operator("group_points", _structs.group_points_args)
_forward = Operator("dynamic_scatter", _structs.dynamic_scatter_args, "reduce_groups")
_backward = Operator("dynamic_scatter_backward", _structs.dynamic_scatter_backward_args, "reduce_groups_backward")

_REDUCTIONS = ("max", "sum", "mean")


def _check_reduce(check: Checks, reduce: str) -> None:
    if not isinstance(reduce, str) or reduce not in _REDUCTIONS:
        raise check.error(f"reduce is {reduce!r}, but must be 'max', 'sum' or 'mean'")


def group_points(coors: ArrayLike) -> tuple[Array, Array, Array]:
    """Groups coors [N, 1 to 4] into `prefix_sum` [V], `argsort` [N] and `voxel_coors` [V, D], all int32.

    Voxels ascend and points keep their order. A point with a negative coordinate is dropped.
    """
    check = Checks("group_points")
    coors = check.indices("coors", coors, ("points", "axes"))
    points, ndim = coors.shape
    if not 1 <= ndim <= _structs.MAX_DIMS:
        raise check.error(f"coors has {ndim} columns, but must have from 1 to {_structs.MAX_DIMS}")

    coors, stride = strided(as_index(coors))
    prefix_sum, argsort, voxel_coors = empty((points,), INT32), empty((points,), INT32), empty(coors.shape, INT32)
    voxels = c_int64()
    _group(
        num_points=points,
        ndim=ndim,
        coors=address(coors),
        prefix_sum=address(prefix_sum),
        argsort=address(argsort),
        voxel_coors=address(voxel_coors),
        num_voxels=addressof(voxels),
        coors_stride=stride,
        index_type=INDEX_TYPES[coors.dtype],
    )
    return prefix_sum[: voxels.value].copy(), argsort, voxel_coors[: voxels.value].copy()


def _grouping(values: Array, prefix_sum: Array, argsort: Array, reduce: str) -> tuple[list[Array], dict[str, Any]]:
    """The members that both passes share, and the arrays that they point into."""
    starts, rows = groups = common_index_type(prefix_sum, argsort)
    return groups, {
        "num_points": len(rows),
        "num_voxels": len(starts),
        "channels": values.shape[1],
        "prefix_sum": address(starts),
        "argsort": address(rows),
        "reduce": _REDUCTIONS.index(reduce),
        "dtype": FLOATS[values.dtype],
        "index_type": INDEX_TYPES[rows.dtype],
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
    _check_reduce(check, reduce)
    if return_mask and reduce != "max":
        raise check.error(f"return_mask needs reduce='max', not {reduce!r}")
    check.out(out, (len(prefix_sum), channels), feats.dtype)

    feats, stride = strided(feats)
    _groups, members = _grouping(feats, prefix_sum, argsort, reduce)
    result = Output(out, (len(prefix_sum), channels), feats.dtype)
    mask = empty((points, (channels + 7) // 8), UINT8) if return_mask else None
    _forward(
        feats=address(feats),
        voxel_feats=address(result.array),
        compare_mask=optional_address(mask),
        feats_stride=stride,
        voxel_feats_stride=result.stride,
        **members,
    )
    return result.result() if mask is None else (result.result(), mask)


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
    _check_reduce(check, reduce)
    mask = None
    if compare_mask is not None:
        mask = dense(check.values("compare_mask", compare_mask, (points, (channels + 7) // 8), {UINT8: 0}))
    elif reduce == "max":
        raise check.error("reduce='max' needs compare_mask, from reduce_groups(..., return_mask=True)")

    grad_out, stride = strided(grad_out)
    _groups, members = _grouping(grad_out, prefix_sum, argsort, reduce)
    grad_feats = empty((points, channels), grad_out.dtype)
    _backward(
        grad_out=address(grad_out),
        compare_mask=optional_address(mask),
        grad_feats=address(grad_feats),
        grad_out_stride=stride,
        **members,
    )
    return grad_feats


def dynamic_scatter(feats: ArrayLike, coors: ArrayLike, reduce: str = "max") -> tuple[Array, Array]:
    """`group_points` and `reduce_groups` in one: `voxel_feats` [V, C] and `voxel_coors` [V, D]."""
    check = Checks("dynamic_scatter")
    feats = check.values("feats", feats, ("points", "channels"))
    _check_reduce(check, reduce)
    prefix_sum, argsort, voxel_coors = group_points(check.indices("coors", coors, (len(feats), "axes")))
    return reduce_groups(feats, prefix_sum, argsort, reduce), voxel_coors
