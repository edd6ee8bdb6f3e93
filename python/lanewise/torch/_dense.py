"""Sparse rows into a dense grid, for `SparseConvTensor.dense`."""

from typing import Any

from torch import Tensor

from .. import _dense as numpy_layer
from .._arrays import Array
from ._bridge import operator


@operator(
    "to_dense(Tensor features, Tensor indices, SymInt[] spatial_shape, SymInt batch_size, bool channels_first) "
    "-> Tensor"
)
def to_dense(features: Array, indices: Array, spatial_shape: list[int], batch_size: int, channels_first: bool) -> Array:
    return numpy_layer.to_dense(features, indices, spatial_shape, batch_size, channels_first=channels_first)


@to_dense.register_fake
def _(features: Tensor, indices: Tensor, spatial_shape: list[int], batch_size: int, channels_first: bool) -> Tensor:
    channels = features.shape[1]
    return features.new_empty(
        (batch_size, channels, *spatial_shape) if channels_first else (batch_size, *spatial_shape, channels)
    )


@operator("to_dense_backward(Tensor grad_out, Tensor indices, bool channels_first) -> Tensor")
def _backward(grad_out: Array, indices: Array, channels_first: bool) -> Array:
    return numpy_layer.to_dense_backward(grad_out, indices, channels_first=channels_first)


@_backward.register_fake
def _(grad_out: Tensor, indices: Tensor, channels_first: bool) -> Tensor:
    return grad_out.new_empty(indices.shape[0], grad_out.shape[1 if channels_first else -1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, indices, _, _, ctx.channels_first = inputs
    ctx.save_for_backward(indices)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _backward(grad, *ctx.saved_tensors, ctx.channels_first), None, None, None, None


to_dense.register_autograd(_gradients, setup_context=_save)
