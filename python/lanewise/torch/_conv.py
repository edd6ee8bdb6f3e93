"""Sparse convolution, for the layers of the spconv drop-in."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _conv as numpy_layer
from .._arrays import Array
from ._bridge import Wanted, absent, only, operator
from ._map import open_layer_map, open_map


@operator(
    "sparse_conv(Tensor features, Tensor weight, Tensor kernel_map, Tensor out_indices, Tensor? scale, Tensor? bias, "
    "Tensor? residual, bool relu, bool inverse) -> Tensor"
)
def sparse_conv(
    features: Array,
    weight: Array,
    kernel_map: Array,
    out_indices: Array,
    scale: Array | None,
    bias: Array | None,
    residual: Array | None,
    relu: bool,
    inverse: bool,
) -> Array:
    """`relu(convolution * scale + bias + residual)`. `scale` and `bias` are float32."""
    m = open_layer_map("sparse_conv", kernel_map, out_indices, inverse)
    return numpy_layer.sparse_conv(
        features, weight, m, scale=scale, bias=bias, residual=residual, relu=relu, inverse=inverse
    )


@sparse_conv.register_fake
def _(features: Tensor, weight: Tensor, kernel_map: Tensor, out_indices: Tensor, *_rest: object) -> Tensor:
    return features.new_empty(out_indices.shape[0], weight.shape[0])


@operator(
    "sparse_conv_backward(Tensor grad_out, Tensor features, Tensor weight, Tensor kernel_map, bool inverse, "
    "bool[3] wanted) -> (Tensor, Tensor, Tensor)"
)
def _backward(
    grad_out: Array, features: Array, weight: Array, kernel_map: Array, inverse: bool, wanted: Wanted
) -> Sequence[Array | None]:
    """The gradients of the features, the weight and the bias."""
    m = open_map("sparse_conv_backward", kernel_map)
    return numpy_layer.conv_gradients(grad_out, features, weight, m, inverse, wanted)


@_backward.register_fake
def _(
    grad_out: Tensor, features: Tensor, weight: Tensor, kernel_map: Tensor, inverse: bool, wanted: Wanted
) -> tuple[Tensor, ...]:
    layouts = ((features.shape, features.dtype), (weight.shape, weight.dtype), (weight.shape[:1], torch.float32))
    return tuple(
        features.new_empty(shape, dtype=dtype) if want else absent()
        for (shape, dtype), want in zip(layouts, wanted, strict=True)
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weight, kernel_map, _, scale, _, _, relu, ctx.inverse = inputs
    # Not out_indices, which the model is free to change before the backward pass.
    ctx.save_for_backward(features, weight, kernel_map, scale, output if relu else None)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, kernel_map, scale, rectified = ctx.saved_tensors
    for_features, for_weight, _, _, for_scale, for_bias, for_residual, _, _ = ctx.needs_input_grad
    if rectified is not None:
        grad = torch.ops.aten.threshold_backward(grad, rectified, 0)

    wanted = [for_features, for_weight, for_bias and scale is None]
    scaled = grad if scale is None else (grad * scale).to(grad.dtype)
    grads = _backward(scaled, features, weight, kernel_map, ctx.inverse, wanted)
    grad_features, grad_weight, grad_bias = only(wanted, grads)
    grad_scale = None
    if for_scale:
        # The fused pass never stored the bare sums, and a scale of 0 or the ReLU cannot be undone.
        rows = kernel_map.new_empty(grad.shape[0], 0)
        sums = sparse_conv(features, weight, kernel_map, rows, None, None, None, False, ctx.inverse)
        grad_scale = (grad.float() * sums).sum(0)
    if for_bias and scale is not None:
        grad_bias = grad.sum(0, dtype=torch.float32)
    return grad_features, grad_weight, None, None, grad_scale, grad_bias, grad if for_residual else None, None, None


sparse_conv.register_autograd(_gradients, setup_context=_save)
