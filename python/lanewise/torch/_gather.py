"""Weighted sums of rows along edges."""

from typing import Any

import torch
from torch import Tensor

from .. import _gather as numpy_layer
from .._arrays import Array
from ._bridge import absent, check, fake, is_traced_size, only, operator
from ._derivatives import derive, total

_EDGES = "Tensor features, Tensor source, Tensor? target, Tensor? weights, Tensor? ptr"


@operator(f"gather_sum({_EDGES}, SymInt? num_targets) -> Tensor")
def _forward(
    features: Array,
    source: Array,
    target: Array | None,
    weights: Array | None,
    ptr: Array | None,
    num_targets: int | None,
) -> Array:
    return numpy_layer.gather_sum(features, source, target, weights, ptr=ptr, num_targets=num_targets)


@fake(_forward)
def _(features: Tensor, _source: Tensor, _target: Any, _weights: Any, ptr: Tensor | None, rows: Any) -> Tensor:
    if rows is None:
        rows = torch.library.get_ctx().new_dynamic_size() if ptr is None else ptr.shape[0] - 1
    return features.new_empty(rows, features.shape[1])


_backward = operator(f"gather_sum_backward(Tensor grad_out, {_EDGES}, bool[2] wanted) -> (Tensor, Tensor)")(
    numpy_layer.gather_gradients
)


@fake(_backward)
def _(_grad: Tensor, features: Tensor, _source: Any, _target: Any, weights: Any, _ptr: Any, wanted: Any) -> Any:
    pairs = zip(wanted, (features, weights), strict=True)
    return tuple(like.new_empty(like.shape) if want and like is not None else absent() for want, like in pairs)


def _change(kept: Any, d_features: Tensor | None, d_weights: Tensor | None) -> Tensor | None:
    """The sum is linear in each of the two."""
    features, source, target, weights, ptr, rows = kept
    return total(
        None if d_features is None else _forward(d_features, source, target, weights, ptr, rows),
        None if d_weights is None else _forward(features, source, target, d_weights, ptr, rows),
    )


def _gradients(kept: Any, needed: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = [needed[0], needed[3]]
    grad_features, grad_weights = only(wanted, _backward(grad, *kept[:5], wanted))
    return grad_features, None, None, grad_weights


derive(
    _forward,
    lambda out, *arguments: (*arguments[:5], out.shape[0]),
    _gradients,
    lambda kept, *tangents: _change(kept, tangents[0], tangents[3]),
)


def _swapped(kept: Any, d_features: Tensor | None, d_weights: Tensor | None) -> list[Tensor | None]:
    """The backward pass on other factors: each gradient is linear in the other's, and None if that is."""
    grad, features, source, target, weights, ptr, _ = kept
    wanted = [d_weights is not None, d_features is not None and weights is not None]
    features, weights = features if d_features is None else d_features, weights if d_weights is None else d_weights
    return only(wanted, _backward(grad, features, source, target, weights, ptr, wanted))


def _second_gradients(kept: Any, _needed: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    to_features, to_weights = _swapped(kept, *grads)
    return _change((*kept[1:6], kept[0].shape[0]), *grads), to_features, None, None, to_weights


def _second_tangent(kept: Any, d_grad: Tensor | None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
    grad, *rest = kept
    own = _backward(torch.zeros_like(grad) if d_grad is None else d_grad, *rest)
    terms = zip(rest[-1], own, _swapped(kept, tangents[0], tangents[3]), strict=True)
    return tuple(total(*both) if wanted else None for wanted, *both in terms)


derive(_backward, lambda _results, *arguments: arguments, _second_gradients, _second_tangent)


def gather_sum(
    features: Tensor,
    source: Tensor,
    target: Tensor | None = None,
    weights: Tensor | None = None,
    *,
    ptr: Tensor | None = None,
    num_targets: int | None = None,
) -> Tensor:
    """`lanewise.gather_sum`, with gradients for the features and the weights."""
    check("gather_sum", features=features, source=source, target=target, weights=weights, ptr=ptr)
    traced = is_traced_size(num_targets)
    out: Tensor = _forward(features, source, target, weights, ptr, None if traced else num_targets)
    if traced and num_targets is not None:
        return torch.cat([out, out.new_zeros(num_targets - out.shape[0], out.shape[1])])
    return out
