"""Deformable aggregation, from Sparse4D."""

from ctypes import c_int32, c_int64
from typing import Any, cast

from numpy.typing import ArrayLike

from ._arrays import Array, Shape, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_SIZES = "batch_size pixels channels anchors points cameras levels groups"
_INPUTS = (IN, "features"), (INDEX, "spatial_shape scale_start_index"), (IN, "sampling_location weights")
_REST = (c_int64, "workspace_bytes features_stride"), (c_int32, "dtype location_dtype weights_dtype index_type")
_forward = Operator("deformable_aggregation", (c_int64, _SIZES), *_INPUTS, (OUT, "out workspace"), *_REST)
_backward = Operator(
    "deformable_aggregation_backward",
    (c_int64, _SIZES),
    (IN, "grad_out"),
    *_INPUTS,
    (OUT, "grad_features grad_location grad_weights workspace"),
    *_REST,
)


def _inputs(check: Checks, operator: Operator, *inputs: ArrayLike) -> tuple[Shape, dict[str, Any]]:
    """Checks the five inputs against each other. Returns the output's shape, and the members that both passes share."""
    features, shapes, starts, location, weights = inputs
    features = check.values("features", features, ("batch", "pixels", "channels"))
    batch, _, channels = features.shape
    shapes = check.indices("spatial_shape", shapes, ("cameras", "levels", 2))
    cameras, levels, _ = shapes.shape
    starts = check.indices("scale_start_index", starts, (cameras, levels))
    location = check.beside(
        "sampling_location", location, (batch, "anchors", "points", cameras, 2), "features", features
    )
    weights = check.beside("weights", weights, (*location.shape[:4], levels, "groups"), "features", features)

    members: dict[str, Any] = dict(zip(_SIZES.split(), features.shape + weights.shape[1:], strict=True))
    operator.check_sizes(**members)
    members.update(features=features, sampling_location=location, weights=weights)
    members.update(dtype=features.dtype, location_dtype=location.dtype, weights_dtype=weights.dtype)
    members.update(spatial_shape=shapes, scale_start_index=starts)
    return (batch, members["anchors"], channels), members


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
    shape, members = _inputs(check, _forward, features, spatial_shape, scale_start_index, sampling_location, weights)
    out = check.out(out, shape, members["dtype"])
    _forward(out=out, **members)
    return out


def aggregation_gradients(
    grad_out: ArrayLike,
    arguments: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike, ArrayLike],
    wanted: tuple[bool, bool, bool],
) -> list[Array | None]:
    """`deformable_aggregation_backward`, for only the wanted gradients."""
    check = Checks("deformable_aggregation_backward")
    shape, members = _inputs(check, _backward, *arguments)
    grad_out = check.like("grad_out", grad_out, shape, "features", members["features"])
    arrays = members["features"], members["sampling_location"], members["weights"]
    grads = [empty(array.shape, array.dtype) if want else None for array, want in zip(arrays, wanted, strict=True)]
    members["grad_features"], members["grad_location"], members["grad_weights"] = grads
    _backward(grad_out=grad_out, **members)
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
