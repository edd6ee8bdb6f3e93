"""Deformable aggregation, from Sparse4D."""

from typing import Any

import torch
from torch import Tensor

from .. import _aggregation as numpy_layer
from .._arrays import Array
from ._bridge import array, check, tensor, threads

_INPUTS = "Tensor features, Tensor spatial_shape, Tensor scale_start_index, Tensor sampling_location, Tensor weights"
_NAMES = [item.split()[1] for item in _INPUTS.split(",")]
# The places of features, sampling_location and weights among the inputs.
_DIFFERENTIABLE = (0, 3, 4)


def _arrays(op: str, inputs: tuple[Tensor, ...]) -> tuple[Array, Array, Array, Array, Array]:
    features, shapes, starts, location, weights = (array(op, *named) for named in zip(_NAMES, inputs, strict=True))
    return features, shapes, starts, location, weights


@torch.library.custom_op("lanewise::deformable_aggregation", mutates_args=(), schema=f"({_INPUTS}) -> Tensor")
def _forward(*inputs: Tensor) -> Tensor:
    with threads():
        return tensor(numpy_layer.deformable_aggregation(*_arrays("deformable_aggregation", inputs)))


@_forward.register_fake
def _(features: Tensor, _shapes: Tensor, _starts: Tensor, location: Tensor, _weights: Tensor) -> Tensor:
    return features.new_empty((*location.shape[:2], features.shape[-1]))


@torch.library.custom_op(
    "lanewise::deformable_aggregation_backward",
    mutates_args=(),
    schema=f"(Tensor grad_out, bool[3] wanted, {_INPUTS}) -> (Tensor, Tensor, Tensor)",
)
def _backward(grad_out: Tensor, wanted: tuple[bool, bool, bool], *inputs: Tensor) -> tuple[Tensor, ...]:
    """A gradient that is not wanted is not computed, and comes back empty."""
    op = "deformable_aggregation_backward"
    with threads():
        grads = numpy_layer.aggregation_gradients(array(op, "grad_out", grad_out), _arrays(op, inputs), wanted)
    return tuple(grad_out.new_empty(0) if grad is None else tensor(grad) for grad in grads)


@_backward.register_fake
def _(grad_out: Tensor, wanted: tuple[bool, bool, bool], *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(
        inputs[place].new_empty(inputs[place].shape) if want else grad_out.new_empty(0)
        for place, want in zip(_DIFFERENTIABLE, wanted, strict=True)
    )


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = [ctx.needs_input_grad[place] for place in _DIFFERENTIABLE]
    grads = _backward(grad, wanted, *ctx.saved_tensors)
    features, location, weights = (result if want else None for result, want in zip(grads, wanted, strict=True))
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
