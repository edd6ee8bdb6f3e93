"""Multi-scale deformable attention."""

from ctypes import c_int32, c_int64
from typing import Any, cast

from numpy.typing import ArrayLike

from ._arrays import Array, Shape, empty
from ._checks import Checks
from ._operator import Operator
from ._structs import IN, INDEX, OUT

_SIZES = "batch_size pixels heads channels queries levels points"
_INPUTS = (
    (c_int64, _SIZES),
    (IN, "value"),
    (INDEX, "spatial_shapes level_start_index"),
    (IN, "sampling_locations attention_weights"),
)
_REST = (OUT, "workspace"), (c_int64, "workspace_bytes"), (c_int32, "dtype location_dtype weights_dtype index_type")
_GRADIENTS = "grad_value grad_locations grad_weights"
_forward = Operator("deformable_attention", *_INPUTS, (OUT, "out"), *_REST)
_backward = Operator("deformable_attention_backward", *_INPUTS, (IN, "grad_out"), *_REST, (OUT, _GRADIENTS))


def _inputs(check: Checks, operator: Operator, *inputs: ArrayLike) -> tuple[Shape, dict[str, Any]]:
    """Checks the five inputs against each other. Returns the output's shape, and the members that both passes share."""
    value, shapes, starts, locations, weights = inputs
    value = check.values("value", value, ("batch", "pixels", "heads", "channels"))
    batch, _, heads, channels = value.shape
    shapes = check.indices("spatial_shapes", shapes, ("levels", 2))
    starts = check.indices("level_start_index", starts, shapes.shape[:1])
    pattern = batch, "queries", heads, len(shapes), "points", 2
    locations = check.beside("sampling_locations", locations, pattern, "value", value)
    weights = check.beside("attention_weights", weights, locations.shape[:5], "value", value)

    queries = weights.shape[1]
    members: dict[str, Any] = dict(zip(_SIZES.split(), (*value.shape, queries, *weights.shape[3:]), strict=True))
    operator.check_sizes(**members)
    members.update(value=value, sampling_locations=locations, attention_weights=weights)
    members.update(dtype=value.dtype, location_dtype=locations.dtype, weights_dtype=weights.dtype)
    members.update(spatial_shapes=shapes, level_start_index=starts)
    return (batch, queries, heads * channels), members


def deformable_attention(
    value: ArrayLike,
    spatial_shapes: ArrayLike,
    level_start_index: ArrayLike,
    sampling_locations: ArrayLike,
    attention_weights: ArrayLike,
) -> Array:
    """For each query and head, a weighted sum of bilinear samples, as [batch, queries, heads * channels].

    value               [batch, pixels, heads, channels]
    spatial_shapes      [levels, 2] as (height, width)
    level_start_index   [levels], each map's first pixel
    sampling_locations  [batch, queries, heads, levels, points, 2] as (x, y), from 0 to 1 across a map
    attention_weights   [batch, queries, heads, levels, points]
    """
    inputs = value, spatial_shapes, level_start_index, sampling_locations, attention_weights
    shape, members = _inputs(Checks("deformable_attention"), _forward, *inputs)
    out = empty(shape, members["dtype"])
    _forward(out=out, **members)
    return out


def attention_gradients(
    grad_out: ArrayLike, arguments: tuple[ArrayLike, ...], wanted: tuple[bool, bool, bool]
) -> list[Array | None]:
    """`deformable_attention_backward`, for only the wanted gradients."""
    check = Checks("deformable_attention_backward")
    shape, members = _inputs(check, _backward, *arguments)
    grad_out = check.like("grad_out", grad_out, shape, "value", members["value"])
    arrays = members["value"], members["sampling_locations"], members["attention_weights"]
    grads = [empty(array.shape, array.dtype) if want else None for array, want in zip(arrays, wanted, strict=True)]
    _backward(grad_out=grad_out, **dict(zip(_GRADIENTS.split(), grads, strict=True)), **members)
    return grads


def deformable_attention_backward(
    grad_out: ArrayLike,
    value: ArrayLike,
    spatial_shapes: ArrayLike,
    level_start_index: ArrayLike,
    sampling_locations: ArrayLike,
    attention_weights: ArrayLike,
) -> tuple[Array, Array, Array]:
    """The gradients of `value`, `sampling_locations` and `attention_weights`."""
    inputs = value, spatial_shapes, level_start_index, sampling_locations, attention_weights
    return cast("tuple[Array, Array, Array]", tuple(attention_gradients(grad_out, inputs, (True, True, True))))
