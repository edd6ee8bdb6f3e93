"""Sparse rows into a dense grid."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, Array, Checks
from ._layout import Output, address, dense, empty, strided
from ._map import grid_members, site_members
from ._runtime import Operator

_forward = Operator("to_dense", _structs.to_dense_args)
_backward = Operator("to_dense_backward", _structs.to_dense_backward_args)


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
    shape = (batch, channels, *grid) if channels_first else (batch, *grid, channels)
    check.out(out, shape, features.dtype)
    sizes = {"num_voxels": voxels, "channels": channels, "batch_size": batch, **grid_members(grid)}
    _forward.check_sizes(**sizes)

    (features, stride), (indices, sites) = strided(features), site_members(indices)
    result = Output(out, shape, features.dtype, has_stride=False)
    _forward(
        features=address(features),
        out=address(result.array),
        features_stride=stride,
        dtype=FLOATS[features.dtype],
        channels_last=not channels_first,
        **sizes,
        **sites,
    )
    return result.result()


def to_dense_backward(grad_out: ArrayLike, indices: ArrayLike, *, channels_first: bool = True) -> Array:
    """The gradient of `features` [N, C], from that of the dense array."""
    check = Checks("to_dense_backward")
    grad_out = check.values("grad_out", grad_out)
    if not 1 <= grad_out.ndim - 2 <= _structs.MAX_DIMS:
        raise check.error(
            f"grad_out has shape {list(grad_out.shape)}, but must have from 3 to {2 + _structs.MAX_DIMS} axes"
        )
    batch, *grid = grad_out.shape
    channels = grid.pop(0 if channels_first else -1)
    indices = check.indices("indices", indices, ("voxels", 1 + len(grid)))
    sizes = {"num_voxels": len(indices), "channels": channels, "batch_size": batch, **grid_members(grid)}
    _backward.check_sizes(**sizes)

    grad_out, (indices, sites) = dense(grad_out), site_members(indices)
    grad_features = empty((len(indices), channels), grad_out.dtype)
    _backward(
        grad_out=address(grad_out),
        grad_features=address(grad_features),
        dtype=FLOATS[grad_out.dtype],
        channels_last=not channels_first,
        **sizes,
        **sites,
    )
    return grad_features
