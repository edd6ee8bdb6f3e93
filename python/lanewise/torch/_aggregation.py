"""Deformable aggregation, from Sparse4D."""

from torch import Tensor

from .. import _aggregation as numpy_layer
from ._sampling import Calls, sample, sampling_operator, slopes


def _moved(shapes: Tensor, starts: Tensor, location: Tensor, weights: Tensor, way: Tensor) -> Calls:
    """A level at a time, since the levels share a location but not their pixels' centres."""
    for level in range(shapes.shape[1]):
        for centre, factor in slopes(location, way, shapes[:, level], (location > 0) & (location < 1)):
            part = weights[..., level, None, :] * factor[..., None, None]
            yield shapes[:, level, None], starts[:, level, None], centre, part


_forward = sampling_operator(
    "deformable_aggregation",
    "features spatial_shape scale_start_index sampling_location weights",
    numpy_layer.deformable_aggregation,
    numpy_layer.aggregation_gradients,
    lambda features, location: (*location.shape[:2], features.shape[-1]),
    _moved,
)


def deformable_aggregation(
    mc_ms_feat: Tensor, spatial_shape: Tensor, scale_start_index: Tensor, sampling_location: Tensor, weights: Tensor
) -> Tensor:
    """Weighted sums of bilinear samples, as [batch, anchors, channels] in the type of `mc_ms_feat`.

    The shapes are those of `lanewise.deformable_aggregation`.
    """
    return sample(
        _forward,
        mc_ms_feat=mc_ms_feat,
        spatial_shape=spatial_shape,
        scale_start_index=scale_start_index,
        sampling_location=sampling_location,
        weights=weights,
    )
