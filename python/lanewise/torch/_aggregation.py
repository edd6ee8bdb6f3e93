"""Deformable aggregation, from Sparse4D."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _aggregation as numpy_layer
from .._arrays import Array
from ._bridge import absent, check, fake, only, operator
from ._derivatives import derive, total

_INPUTS = "Tensor features, Tensor spatial_shape, Tensor scale_start_index, Tensor sampling_location, Tensor weights"
# The places of features, sampling_location and weights among the inputs.
_DIFFERENTIABLE = (0, 3, 4)

_forward = operator(f"deformable_aggregation({_INPUTS}) -> Tensor")(numpy_layer.deformable_aggregation)


@fake(_forward)
def _(features: Tensor, _shapes: Tensor, _starts: Tensor, location: Tensor, _weights: Tensor) -> Tensor:
    return features.new_empty((*location.shape[:2], features.shape[-1]))


@operator(f"deformable_aggregation_backward(Tensor grad_out, {_INPUTS}, bool[3] wanted) -> (Tensor, Tensor, Tensor)")
def _backward(grad_out: Array, *arguments: Any) -> Sequence[Array | None]:
    return numpy_layer.aggregation_gradients(grad_out, arguments[:-1], arguments[-1])


@fake(_backward)
def _(grad_out: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *inputs, wanted = arguments
    return tuple(
        inputs[place].new_empty(inputs[place].shape) if want else absent()
        for place, want in zip(_DIFFERENTIABLE, wanted, strict=True)
    )


def _gradients(kept: Any, needed: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = [needed[place] for place in _DIFFERENTIABLE]
    features, location, weights = only(wanted, _backward(grad, *kept, wanted))
    return features, None, None, location, weights


def _moved(features: Tensor, shapes: Tensor, starts: Tensor, location: Tensor, weights: Tensor, way: Tensor) -> Any:
    """How the result changes as the locations move. In plain PyTorch, one corner of one map at a time."""
    batch, groups = torch.arange(features.shape[0], device="cpu")[:, None, None], weights.shape[-1]
    change = features.new_zeros((*location.shape[:2], groups, features.shape[2] // groups), dtype=torch.float32)
    for camera, level in itertools.product(*map(range, starts.shape)):
        size, at = shapes[camera, level].flip(0).long(), location[:, :, :, camera].float()
        seen = ((at > 0) & (at < 1)).all(-1, keepdim=True)
        position, speed = at.where(seen, 0) * size - 0.5, way[:, :, :, camera].where(seen, 0) * size
        for corner in torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], device="cpu"):
            pixel = position.floor().long() + corner
            used = (seen & (pixel >= 0) & (pixel < size)).all(-1)
            slope = (
                speed * (2 * corner - 1) * (1 - corner + (2 * corner - 1) * (position - position.floor())).flip(-1)
            ).sum(-1)
            rows = features[batch, (starts[camera, level] + pixel[..., 1] * size[0] + pixel[..., 0]).where(used, 0)]
            terms = rows.unflatten(-1, (groups, -1)) * (slope[..., None] * weights[:, :, :, camera, level])[..., None]
            change = change + terms.where(used[..., None, None], 0).sum(2)
    return change.flatten(2).to(features.dtype)


def _tangent(kept: Any, *tangents: Tensor | None) -> Tensor | None:
    features, shapes, starts, location, weights = kept
    d_features, _, _, d_location, d_weights = tangents
    return total(
        None if d_features is None else _forward(d_features, shapes, starts, location, weights),
        None if d_location is None else _moved(features, shapes, starts, location, weights, d_location),
        None if d_weights is None else _forward(features, shapes, starts, location, d_weights),
    )


derive(_forward, lambda _out, *arguments: arguments, _gradients, _tangent)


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
