"""Deformable aggregation, from Sparse4D."""

from typing import cast

from numpy.typing import ArrayLike

from . import _structs
from ._arrays import FLOAT32, FLOATS, INDEX_TYPES, Array, Checks, Pattern, native
from ._layout import Output, address, common_index_type, dense, empty, optional_address
from ._runtime import Operator

_forward = Operator("deformable_aggregation", _structs.deformable_aggregation_args)
_backward = Operator("deformable_aggregation_backward", _structs.deformable_aggregation_backward_args)


class _Inputs:
    """The five inputs, checked against each other."""

    def __init__(
        self,
        check: Checks,
        features: ArrayLike,
        spatial_shape: ArrayLike,
        scale_start_index: ArrayLike,
        sampling_location: ArrayLike,
        weights: ArrayLike,
    ) -> None:
        self.features = check.values("features", features, ("batch", "pixels", "channels"))
        batch, pixels, channels = self.features.shape
        self._shapes = check.indices("spatial_shape", spatial_shape, ("cameras", "levels", 2))
        cameras, levels, _ = self._shapes.shape
        self._starts = check.indices("scale_start_index", scale_start_index, (cameras, levels))
        self.location = self._side(
            check, "sampling_location", sampling_location, (batch, "anchors", "points", cameras, 2)
        )
        _, anchors, points, _, _ = self.location.shape
        self.weights = self._side(check, "weights", weights, (batch, anchors, points, cameras, levels, "groups"))

        self.out_shape = (batch, anchors, channels)
        self.sizes = {
            "batch_size": batch,
            "pixels": pixels,
            "channels": channels,
            "anchors": anchors,
            "points": points,
            "cameras": cameras,
            "levels": levels,
            "groups": self.weights.shape[-1],
        }

    def _side(self, check: Checks, name: str, value: ArrayLike, shape: Pattern) -> Array:
        array = check.values(name, value, shape)
        return array if native(array.dtype) == FLOAT32 else check.like(name, array, shape, "features", self.features)

    def members(self) -> dict[str, int]:
        """Copies the inputs that C cannot read in place, and keeps the copies alive."""
        self.features, self.location, self.weights = map(dense, (self.features, self.location, self.weights))
        self._shapes, self._starts = common_index_type(self._shapes, self._starts)
        return {
            "features": address(self.features),
            "spatial_shape": address(self._shapes),
            "scale_start_index": address(self._starts),
            "sampling_location": address(self.location),
            "weights": address(self.weights),
            "dtype": FLOATS[self.features.dtype],
            "location_dtype": FLOATS[self.location.dtype],
            "weights_dtype": FLOATS[self.weights.dtype],
            "index_type": INDEX_TYPES[self._shapes.dtype],
            **self.sizes,
        }


def deformable_aggregation(
    features: ArrayLike,
    spatial_shape: ArrayLike,
    scale_start_index: ArrayLike,
    sampling_location: ArrayLike,
    weights: ArrayLike,
    *,
    out: Array | None = None,
) -> Array:
    """Weighted sums of bilinear samples from several cameras and levels, as [batch, anchors, channels].

    features           [batch, pixels, channels]
    spatial_shape      [cameras, levels, 2] as (height, width)
    scale_start_index  [cameras, levels], each map's first pixel
    sampling_location  [batch, anchors, points, cameras, 2] as (x, y); skipped unless strictly between 0 and 1
    weights            [batch, anchors, points, cameras, levels, groups]
    """
    check = Checks("deformable_aggregation")
    inputs = _Inputs(check, features, spatial_shape, scale_start_index, sampling_location, weights)
    check.out(out, inputs.out_shape, inputs.features.dtype)
    _forward.check_sizes(**inputs.sizes)

    members = inputs.members()
    result = Output(out, inputs.out_shape, inputs.features.dtype, has_stride=False)
    _forward(out=address(result.array), **members)
    return result.result()


def aggregation_gradients(
    grad_out: ArrayLike,
    arguments: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike, ArrayLike],
    wanted: tuple[bool, bool, bool],
) -> list[Array | None]:
    """`deformable_aggregation_backward`, for only the wanted gradients."""
    check = Checks("deformable_aggregation_backward")
    inputs = _Inputs(check, *arguments)
    grad_out = check.like("grad_out", grad_out, inputs.out_shape, "features", inputs.features)
    _backward.check_sizes(**inputs.sizes)

    grad_out, members = dense(grad_out), inputs.members()
    arrays = (inputs.features, inputs.location, inputs.weights)
    grads = [empty(array.shape, array.dtype) if want else None for array, want in zip(arrays, wanted, strict=True)]
    features, location, weights = map(optional_address, grads)
    _backward(
        grad_out=address(grad_out),
        grad_features=features,
        grad_location=location,
        grad_weights=weights,
        **members,
    )
    return grads


def deformable_aggregation_backward(
    grad_out: ArrayLike,
    features: ArrayLike,
    spatial_shape: ArrayLike,
    scale_start_index: ArrayLike,
    sampling_location: ArrayLike,
    weights: ArrayLike,
) -> tuple[Array, Array, Array]:
    """The gradients of `features`, `sampling_location` and `weights`."""
    arguments = (features, spatial_shape, scale_start_index, sampling_location, weights)
    return cast("tuple[Array, Array, Array]", tuple(aggregation_gradients(grad_out, arguments, (True, True, True))))
