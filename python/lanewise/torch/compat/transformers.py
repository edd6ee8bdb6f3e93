"""The multi-scale deformable attention of Hugging Face's transformers, of which each model has a copy."""

from typing import Any

from torch import Tensor

from .._imports import when_imported
from . import with_fallback
from ._camera import attend


def _forward(
    self: Any,
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_spatial_shapes_list: Any,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Any:
    return attend(value, value_spatial_shapes_list, sampling_locations, attention_weights)


def _by_counts(
    value: Tensor,
    value_spatial_shapes: Any,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    num_points_list: list[int],
    method: str = "default",
) -> Any:
    """The levels' points follow each other on one axis."""
    if method != "default" or len(set(num_points_list)) != 1:
        return NotImplemented
    sides = (each.unflatten(3, (len(num_points_list), -1)) for each in (sampling_locations, attention_weights))
    return attend(value, value_spatial_shapes, *sides)


def _patch(module: Any) -> None:
    members = vars(module)
    for name, ours in ("multi_scale_deformable_attention", attend), ("multi_scale_deformable_attention_v2", _by_counts):
        if name in members:
            members[name] = with_fallback(ours, members[name])
    if layer := members.get("MultiScaleDeformableAttention"):
        layer.forward = with_fallback(_forward, layer.forward)


def enable() -> None:
    when_imported("transformers.models.*.modeling_*", _patch)
