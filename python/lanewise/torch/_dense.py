"""Sparse rows into a dense grid, for `SparseConvTensor.dense`."""

from torch import Tensor

from .. import _dense as numpy_layer
from .._arrays import Array
from ._bridge import fake, operator
from ._derivatives import derive


@operator(
    "to_dense(Tensor features, Tensor indices, SymInt[] spatial_shape, SymInt batch_size, bool channels_first) "
    "-> Tensor"
)
def to_dense(features: Array, indices: Array, spatial_shape: list[int], batch_size: int, channels_first: bool) -> Array:
    return numpy_layer.to_dense(features, indices, spatial_shape, batch_size, channels_first=channels_first)


@fake(to_dense)
def _(features: Tensor, indices: Tensor, spatial_shape: list[int], batch_size: int, channels_first: bool) -> Tensor:
    channels = features.shape[1]
    return features.new_empty(
        (batch_size, channels, *spatial_shape) if channels_first else (batch_size, *spatial_shape, channels)
    )


@operator("to_dense_backward(Tensor grad_out, Tensor indices, bool channels_first) -> Tensor")
def to_dense_backward(grad_out: Array, indices: Array, channels_first: bool) -> Array:
    return numpy_layer.to_dense_backward(grad_out, indices, channels_first=channels_first)


@fake(to_dense_backward)
def _(grad_out: Tensor, indices: Tensor, channels_first: bool) -> Tensor:
    return grad_out.new_empty(indices.shape[0], grad_out.shape[1 if channels_first else -1])


# Each is linear, and the other's transpose.
derive(
    to_dense,
    lambda _grid, _features, *rest: rest,
    lambda kept, _needed, grad: (to_dense_backward(grad, kept[0], kept[3]),),
    lambda kept, change, *_rest: to_dense(change, *kept),
)
derive(
    to_dense_backward,
    lambda _rows, grid, indices, first: (indices, grid.shape[2:] if first else grid.shape[1:-1], grid.shape[0], first),
    lambda kept, _needed, grad: (to_dense(grad, *kept),),
    lambda kept, change, *_rest: to_dense_backward(change, kept[0], kept[3]),
)
