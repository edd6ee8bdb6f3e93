"""Deformable aggregation, from Sparse4D."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .. import _aggregation as numpy_layer
from .._arrays import Array
from ._bridge import absent, check, only, operator

_INPUTS = "Tensor features, Tensor spatial_shape, Tensor scale_start_index, Tensor sampling_location, Tensor weights"
# The places of features, sampling_location and weights among the inputs.
_DIFFERENTIABLE = (0, 3, 4)

_forward = operator(f"deformable_aggregation({_INPUTS}) -> Tensor")(numpy_layer.deformable_aggregation)


@_forward.register_fake
def _(features: Tensor, _shapes: Tensor, _starts: Tensor, location: Tensor, _weights: Tensor) -> Tensor:
    return features.new_empty((*location.shape[:2], features.shape[-1]))


@operator(f"deformable_aggregation_backward(Tensor grad_out, {_INPUTS}, bool[3] wanted) -> (Tensor, Tensor, Tensor)")
def _backward(grad_out: Array, *arguments: Any) -> Sequence[Array | None]:
    return numpy_layer.aggregation_gradients(grad_out, arguments[:-1], arguments[-1])


@_backward.register_fake
def _(grad_out: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *inputs, wanted = arguments
    return tuple(
        inputs[place].new_empty(inputs[place].shape) if want else absent()
        for place, want in zip(_DIFFERENTIABLE, wanted, strict=True)
    )


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = [ctx.needs_input_grad[place] for place in _DIFFERENTIABLE]
    features, location, weights = only(wanted, _backward(grad, *ctx.saved_tensors, wanted))
    return features, None, None, location, weights


_forward.register_autograd(_gradients, setup_context=_save)


def _readable(side: Tensor, features: Tensor) -> Tensor:
    """Autocast mixes types. The small inputs are widened: rounding a location would move it by pixels."""
    return side.float() if side.dtype != features.dtype and side.is_floating_point() else side


def deformable_aggregation(
    mc_ms_feat: Tensor, spatial_shape: Tensor, scale_start_index: Tensor, sampling_location: Tensor, weights: Tensor
) -> Tensor:
    """Weighted sums of bilinear samples, as [batch, anchors, channels] in the type of `mc_ms_feat`.

    The shapes are those of `lanewise.deformable_aggregation`.
    """
    check(
        "deformable_aggregation",
        mc_ms_feat=mc_ms_feat,
        spatial_shape=spatial_shape,
        scale_start_index=scale_start_index,
        sampling_location=sampling_location,
        weights=weights,
    )
    sides = _readable(sampling_location, mc_ms_feat), _readable(weights, mc_ms_feat)
    out: Tensor = _forward(mc_ms_feat, spatial_shape, scale_start_index, *sides)
    return out
