"""What deformable aggregation and attention share. Both take features, shapes, starts, locations and weights."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ._bridge import absent, check, fake, only, operator
from ._derivatives import Operator, derive, total

# The places of the features, the locations and the weights among the inputs.
_DIFFERENTIABLE = (0, 3, 4)

Calls = Iterator[tuple[Tensor, ...]]


def slopes(location: Tensor, way: Tensor, shapes: Tensor, counted: Tensor) -> Calls:
    """As a location moves one way, its sample changes by a sum of samples at pixels' centres: each with its factor."""
    size, location = shapes.flip(-1), location.where(counted.all(-1, keepdim=True), math.nan)
    before = (location.detach() * size - 0.5).floor()
    for axis, side in itertools.product((0, 1), repeat=2):
        centre = location.where(torch.arange(2, device="cpu") != axis, (before + side + 0.5) / size)
        yield centre, (way * size)[..., axis] * (2 * side - 1)


def sampling_operator(
    name: str, inputs: str, function: Any, gradients: Any, shape: Callable[..., Any], moved: Callable[..., Calls]
) -> Operator:
    """Defines an operator and its backward pass from the NumPy functions.

    `shape(features, locations)` is the result's. `moved(shapes, starts, locations, weights, way)` yields the last four
    inputs of calls whose sum is the result's change as the locations move.
    """
    schema = ", ".join(f"Tensor {each}" for each in inputs.split())
    forward = operator(f"{name}({schema}) -> Tensor")(function)
    backward = operator(f"{name}_backward(Tensor grad_out, {schema}, bool[3] wanted) -> (Tensor, Tensor, Tensor)")(
        lambda grad_out, *arguments: gradients(grad_out, arguments[:-1], arguments[-1])
    )
    fake(forward)(lambda features, _shapes, _starts, locations, _: features.new_empty(shape(features, locations)))

    @fake(backward)
    def _(_grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
        pairs = zip(_differentiable(arguments), arguments[-1], strict=True)
        return tuple(like.new_empty(like.shape) if want else absent() for like, want in pairs)

    def first_gradients(kept: Any, needed: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = _differentiable(needed)
        features, *rest = only(wanted, backward(grad, *kept, wanted))
        return features, None, None, *rest

    def change(kept: Any, d_features: Tensor | None, d_locations: Tensor | None, d_weights: Tensor | None) -> Any:
        features, shapes, starts, locations, weights = kept
        calls = () if d_locations is None else moved(shapes, starts, locations.float(), weights, d_locations.float())
        return sum(
            (forward(features.float(), *call) for call in calls),
            features.new_zeros(shape(features, locations), dtype=torch.float32)
            + (0 if d_features is None else forward(d_features, shapes, starts, locations, weights))
            + (0 if d_weights is None else forward(features, shapes, starts, locations, d_weights)),
        ).to(features.dtype)

    def curvature(kept: Any, changes: Sequence[Tensor | None]) -> Any:
        """The gradient of the result's change. By symmetry it is also the change of the gradients."""
        grad, _, shapes, starts = kept[:4]
        return torch.func.vjp(
            lambda features, *rest: change((features, shapes, starts, *rest), *changes), *_differentiable(kept[1:])
        )[1](grad)

    def second_gradients(kept: Any, _needed: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        features, *rest = curvature(kept, grads)
        return change(kept[1:6], *grads), features, None, None, *rest

    def second_tangent(kept: Any, d_grad: Tensor | None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        own = [None] * 3 if d_grad is None else backward(d_grad, *kept[1:])
        terms = zip(kept[-1], own, curvature(kept, _differentiable(tangents)), strict=True)
        return tuple(total(*both) if wanted else None for wanted, *both in terms)

    derive(forward, _arguments, first_gradients, lambda kept, *tangents: change(kept, *_differentiable(tangents)))
    derive(backward, _arguments, second_gradients, second_tangent)
    return forward


def _arguments(_results: Any, *arguments: Any) -> Any:
    return arguments


def _differentiable(items: Sequence[Any]) -> list[Any]:
    return [items[place] for place in _DIFFERENTIABLE]


def sample(op: Operator, **inputs: Tensor) -> Tensor:
    """Autocast mixes types. The small inputs are widened: rounding a location would move it by pixels."""
    check(op._opname, any_type=False, **inputs)
    features, shapes, starts, *sides = inputs.values()
    sides = [side.float() if side.dtype != features.dtype and side.is_floating_point() else side for side in sides]
    out: Tensor = op(features, shapes, starts, *sides)
    return out
