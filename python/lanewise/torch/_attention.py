"""Multi-scale deformable attention."""

from torch import Tensor

from .. import _attention as numpy_layer
from ._sampling import Calls, sample, sampling_operator, slopes


def _moved(shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, way: Tensor) -> Calls:
    size = shapes[:, None].flip(-1)
    position = locations * size - 0.5
    for centre, factor in slopes(locations, way, shapes[:, None], (position >= -1) & (position < size)):
        yield shapes, starts, centre, weights * factor


_forward = sampling_operator(
    "deformable_attention",
    "value spatial_shapes level_start_index sampling_locations attention_weights",
    numpy_layer.deformable_attention,
    numpy_layer.attention_gradients,
    lambda value, locations: (*locations.shape[:2], value.shape[2] * value.shape[3]),
    _moved,
)


def deformable_attention(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """`lanewise.deformable_attention`, with gradients for the value, the locations and the weights."""
    return sample(
        _forward,
        value=value,
        spatial_shapes=spatial_shapes,
        level_start_index=level_start_index,
        sampling_locations=sampling_locations,
        attention_weights=attention_weights,
    )
