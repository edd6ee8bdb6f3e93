"""Sparse rows into a dense grid."""

from collections.abc import Sequence
from ctypes import c_int32, c_int64
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import Array, Shape, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, MAX_DIMS, OUT, Axes

_SIZES = (c_int64, "num_voxels channels ndim batch_size"), (Axes, "spatial_shape")
_forward = Operator(
    "to_dense",
    *_SIZES,
    (IN, "features"),
    (INDEX, "indices"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes features_stride indices_stride"),
    (c_int32, "dtype index_type channels_last reserved"),
)
_backward = Operator(
    "to_dense_backward",
    *_SIZES,
    (IN, "grad_out"),
    (INDEX, "indices"),
    (OUT, "grad_features workspace"),
    (c_int64, "workspace_bytes grad_features_stride indices_stride"),
    (c_int32, "dtype index_type channels_last reserved"),
)


def _sizes(operator: Operator, voxels: int, channels: int, batch: int, grid: Shape) -> dict[str, Any]:
    sizes = {"num_voxels": voxels, "channels": channels, "batch_size": batch, "ndim": len(grid), "spatial_shape": grid}
    operator.check_sizes(**sizes)
    return sizes


def to_dense(
    features: ArrayLike,
    indices: ArrayLike,
    spatial_shape: Sequence[int] | Array,
    batch_size: int,
    *,
    channels_first: bool = True,
    out: Array | None = None,
) -> Array:
    """Writes features [N, C] at their indices in [batch, C, *spatial_shape], or [batch, *spatial_shape, C], of zeros.

    Of rows with the same indices, the first is taken.
    """
    check = Checks("to_dense")
    features = check.values("features", features, ("voxels", "channels"))
    voxels, channels = features.shape
    grid, batch = check.sizes("spatial_shape", spatial_shape, 0), check.integer("batch_size", batch_size)
    indices = check.indices("indices", indices, (voxels, 1 + len(grid)))
    sizes = _sizes(_forward, voxels, channels, batch, grid)
    out = check.out(out, (batch, channels, *grid) if channels_first else (batch, *grid, channels), features.dtype)
    _forward(features=features, indices=indices, out=out, dtype=out.dtype, channels_last=not channels_first, **sizes)
    return out


def to_dense_backward(grad_out: ArrayLike, indices: ArrayLike, *, channels_first: bool = True) -> Array:
    """The gradient of `features` [N, C], from that of the dense array."""
    check = Checks("to_dense_backward")
    grad_out = check.values("grad_out", grad_out)
    if not 1 <= grad_out.ndim - 2 <= MAX_DIMS:
        raise check.error(f"grad_out has shape {list(grad_out.shape)}, but must have from 3 to {2 + MAX_DIMS} axes")
    batch, *grid = grad_out.shape
    channels = grid.pop(0 if channels_first else -1)
    indices = check.indices("indices", indices, ("voxels", 1 + len(grid)))
    members = _sizes(_backward, len(indices), channels, batch, tuple(grid))
    members.update(dtype=grad_out.dtype, channels_last=not channels_first)
    grad_features = empty((len(indices), channels), grad_out.dtype)
    _backward(grad_out=grad_out, indices=indices, grad_features=grad_features, **members)
    return grad_features
