"""Sparse rows into a dense grid."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOATS, Array, Checks, address, dense, empty, strided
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
    features, stride = strided(check.shaped("features", check.values("features", features), ("voxels", "channels")))
    voxels, channels = features.shape
    grid = grid_members(check, spatial_shape, 0)
    indices, sites = site_members(check, indices, voxels, grid["ndim"])
    batch, sizes = check.integer("batch_size", batch_size), grid["spatial_shape"][: grid["ndim"]]
    args = _forward.arguments(
        num_voxels=voxels,
        channels=channels,
        batch_size=batch,
        features=address(features),
        features_stride=stride,
        dtype=FLOATS[features.dtype],
        channels_last=not channels_first,
        **grid,
        **sites,
    )
    _forward.check_sizes(args)
    shape = (batch, channels, *sizes) if channels_first else (batch, *sizes, channels)
    result = check.output(out, shape, features.dtype, has_stride=False)
    args.out = address(result.array)
    _forward.run(args)
    return result.result()


def to_dense_backward(grad_out: ArrayLike, indices: ArrayLike, *, channels_first: bool = True) -> Array:
    """The gradient of `features` [N, C], from that of the dense array."""
    check = Checks("to_dense_backward")
    grad_out = dense(check.values("grad_out", grad_out))
    if not 1 <= grad_out.ndim - 2 <= _structs.MAX_DIMS:
        raise check.error(
            f"grad_out has shape {list(grad_out.shape)}, but must have from 3 to {2 + _structs.MAX_DIMS} axes"
        )
    batch, *sizes = grad_out.shape
    channels = sizes.pop(0 if channels_first else -1)
    indices, sites = site_members(check, indices, "voxels", len(sizes))
    grad_features = empty((len(indices), channels), grad_out.dtype)
    _backward(
        num_voxels=len(indices),
        channels=channels,
        batch_size=batch,
        grad_out=address(grad_out),
        grad_features=address(grad_features),
        dtype=FLOATS[grad_out.dtype],
        channels_last=not channels_first,
        **grid_members(check, sizes, 0),
        **sites,
    )
    return grad_features
