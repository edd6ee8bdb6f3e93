"""Sparse max pooling, for the layers of the spconv drop-in."""

from typing import Any

from torch import Tensor

from .. import _pool as numpy_layer
from .._arrays import Array
from ._bridge import operator
from ._map import open_layer_map, open_map


@operator("sparse_max_pool(Tensor features, Tensor kernel_map, Tensor out_indices) -> Tensor")
def sparse_max_pool(features: Array, kernel_map: Array, out_indices: Array) -> Array:
    return numpy_layer.sparse_max_pool(features, open_layer_map("sparse_max_pool", kernel_map, out_indices, False))


@sparse_max_pool.register_fake
def _(features: Tensor, kernel_map: Tensor, out_indices: Tensor) -> Tensor:
    return features.new_empty(out_indices.shape[0], features.shape[1])


@operator("sparse_max_pool_backward(Tensor grad_out, Tensor features, Tensor kernel_map) -> Tensor")
def _backward(grad_out: Array, features: Array, kernel_map: Array) -> Array:
    return numpy_layer.sparse_max_pool_backward(grad_out, features, open_map("sparse_max_pool_backward", kernel_map))


@_backward.register_fake
def _(grad_out: Tensor, features: Tensor, kernel_map: Tensor) -> Tensor:
    return features.new_empty(features.shape)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _backward(grad, *ctx.saved_tensors), None, None


sparse_max_pool.register_autograd(_gradients, setup_context=_save)
