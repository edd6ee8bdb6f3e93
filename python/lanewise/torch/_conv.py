"""Sparse convolution, for the layers of the spconv drop-in."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.utils.flop_counter import flop_registry

from .. import _conv as numpy_layer
from .._arrays import Array
from ._bridge import Wanted, absent, fake, only, operator
from ._derivatives import derive, total
from ._map import open_layer_map, open_map
from ._memory import as_array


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


@fake(sparse_conv)
def _(features: Tensor, weight: Tensor, kernel_map: Tensor, out_indices: Tensor, *_rest: object) -> Tensor:
    return features.new_empty(out_indices.shape[0], weight.shape[0])


@operator(
    "sparse_conv_backward(Tensor grad_out, Tensor features, Tensor weight, Tensor kernel_map, bool inverse, "
    "bool[3] wanted) -> (Tensor, Tensor, Tensor)"
)
def sparse_conv_backward(
    grad_out: Array, features: Array, weight: Array, kernel_map: Array, inverse: bool, wanted: Wanted
) -> Sequence[Array | None]:
    """The gradients of the features, the weight and the bias."""
    m = open_map("sparse_conv_backward", kernel_map)
    return numpy_layer.conv_gradients(grad_out, features, weight, m, inverse, wanted)


@fake(sparse_conv_backward)
def _(
    grad_out: Tensor, features: Tensor, weight: Tensor, kernel_map: Tensor, inverse: bool, wanted: Wanted
) -> tuple[Tensor, ...]:
    layouts = ((features.shape, features.dtype), (weight.shape, weight.dtype), (weight.shape[:1], torch.float32))
    return tuple(
        features.new_empty(shape, dtype=dtype) if want else absent()
        for (shape, dtype), want in zip(layouts, wanted, strict=True)
    )


def _sums(features: Tensor | None, weight: Tensor | None, kernel_map: Tensor, rows: int, inverse: bool) -> Any:
    """The bare convolution, or None if a factor is."""
    if features is None or weight is None:
        return None
    return sparse_conv(features, weight, kernel_map, kernel_map.new_empty(rows, 0), None, None, None, False, inverse)


def _wide(tensor: Tensor | None) -> Tensor | None:
    """Before its scale, a sum may be too large for 16 bits."""
    return None if tensor is None else tensor.float()


def _keep(out: Tensor, features: Tensor, weight: Tensor, kernel_map: Tensor, *rest: Any) -> Any:
    # Not out_indices, which the model is free to change before the backward pass.
    _, scale, _, _, relu, inverse = rest
    return features, weight, scale, out if relu else None, kernel_map, out.shape[0], inverse


def _gradients(kept: Any, needed: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    features, weight, scale, rectified, kernel_map, rows, inverse = kept
    for_features, for_weight, _, _, for_scale, for_bias, for_residual, _, _ = needed
    if rectified is not None:
        grad = torch.ops.aten.threshold_backward(grad, rectified, 0)

    wanted = [for_features, for_weight, for_bias and scale is None]
    scaled = grad if scale is None else (grad * scale).to(grad.dtype)
    grad_features, grad_weight, grad_bias = only(
        wanted, sparse_conv_backward(scaled, features, weight, kernel_map, inverse, wanted)
    )
    grad_scale = None
    if for_scale:
        # The fused pass never stored the bare sums, and a scale of 0 or the ReLU cannot be undone.
        grad_scale = (grad * _sums(_wide(features), _wide(weight), kernel_map, rows, inverse)).sum(0)
    if for_bias and scale is not None:
        grad_bias = grad.sum(0, dtype=torch.float32)
    return grad_features, grad_weight, None, None, grad_scale, grad_bias, grad if for_residual else None


def _tangent(kept: Any, *tangents: Tensor | None) -> Any:
    features, weight, scale, rectified, *layer = kept
    d_features, d_weight, _, _, d_scale, d_bias, d_residual = map(_wide, tangents[:7])
    x, w = features.float(), weight.float()
    change = total(_sums(d_features, w, *layer), _sums(x, d_weight, *layer))
    change = total(
        x.new_zeros(layer[1], w.shape[0]),
        change if change is None or scale is None else change * scale,
        None if d_scale is None else _sums(x, w, *layer) * d_scale,
        d_bias,
        d_residual,
    )
    assert change is not None
    change = change.to(features.dtype)
    return change if rectified is None else torch.ops.aten.threshold_backward(change, rectified, 0)


derive(sparse_conv, _keep, _gradients, _tangent)


def _swapped(kept: Any, features: Tensor | None, weight: Tensor | None) -> list[Tensor | None]:
    """The backward pass on other factors: each gradient is linear in the other's, and None if that is."""
    grad_out, own_features, own_weight, kernel_map, inverse, _ = kept
    wanted = [weight is not None, features is not None, False]
    factors = own_features if features is None else features, own_weight if weight is None else weight
    return only(wanted, sparse_conv_backward(grad_out, *factors, kernel_map, inverse, wanted))


def _second_gradients(kept: Any, _needed: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    grad_out, features, weight, kernel_map, inverse, _ = kept
    of_features, of_weight, of_bias = grads
    layer = kernel_map, grad_out.shape[0], inverse
    to_grad = total(
        _sums(of_features, weight, *layer),
        _sums(features, of_weight, *layer),
        None if of_bias is None else of_bias.to(grad_out.dtype).expand_as(grad_out),
    )
    return to_grad, *_swapped(kept, of_features, of_weight)[:2]


def _second_tangent(kept: Any, d_grad: Tensor | None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
    grad_out, *rest = kept
    own = sparse_conv_backward(torch.zeros_like(grad_out) if d_grad is None else d_grad, *rest)
    terms = zip(rest[-1], own, _swapped(kept, *tangents[:2]), strict=True)
    return tuple(total(*both) if wanted else None for wanted, *both in terms)


derive(sparse_conv_backward, lambda _results, *arguments: arguments, _second_gradients, _second_tangent)


def _flops(features: Tensor, weight: Tensor, kernel_map: Tensor) -> int:
    """A trace has no pairs to count, and gets the most that there can be."""
    recipe = None if is_fake(kernel_map) else as_array(kernel_map)
    pairs = features.shape[0] * weight.shape[1:-1].numel() if recipe is None else open_map("flops", recipe).num_pairs
    return 2 * pairs * weight.shape[0] * weight.shape[-1]


# PyTorch 2.4's `register_flop_formula` files a formula where its counter never looks.
flop_registry[sparse_conv.overloadpacket] = lambda *arguments, **_result: _flops(*arguments[:3])
flop_registry[sparse_conv_backward.overloadpacket] = lambda *arguments, **_results: (
    _flops(*arguments[1:4]) * sum(arguments[5][:2])
)
