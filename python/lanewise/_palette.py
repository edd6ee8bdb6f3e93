"""Dense 2D convolution of images whose pixels are rows of a palette."""

from ctypes import c_float, c_int32, c_int64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import FLOAT32, INT8, INT32, INT64, Array, Shape, dtype_name, empty
from ._checks import Checks, Pattern
from ._conv import PackedWeight, epilogue_members
from ._map import PerAxis
from ._operator import Operator
from ._structs import IN, MAX_ROWS, OUT

_GEOMETRY = (c_int64, "batch_size"), (c_int64 * 2, "spatial_shape kernel_size stride padding dilation")
_map = Operator(
    "palette_map",
    *_GEOMETRY,
    (IN, "pixels"),
    (OUT, "out_pixels firsts num_outputs workspace"),
    (c_int64, "workspace_bytes"),
)
_conv = Operator(
    "palette_conv",
    *_GEOMETRY,
    (c_int64, "num_inputs num_outputs in_channels out_channels"),
    (IN, "pixels out_pixels features weight packed_weight"),
    (c_int64, "packed_weight_bytes"),
    (IN, "scale bias residual"),
    (OUT, "out workspace"),
    (c_int64, "workspace_bytes"),
    (c_int32, "relu winograd dtype out_dtype"),
    (c_float, "residual_scale"),
    (c_int32, "reserved"),
)


def out_size(size: Any, kernel_size: int, stride: int, padding: int, dilation: int) -> Any:
    return (size + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1


def _pixels(check: Checks, name: str, value: ArrayLike, shape: Pattern) -> Array:
    pixels = check.indices(name, value, shape)
    for row in int(pixels.min(initial=0)), int(pixels.max(initial=0)):
        if not 0 <= row <= MAX_ROWS:
            raise check.error(f"{name} holds {row}, but rows are from 0 to {MAX_ROWS}")
    return pixels.astype(INT32, copy=False)


def _geometry(check: Checks, pixels: ArrayLike, *window: PerAxis) -> tuple[Array, Shape, dict[str, Any]]:
    """The checked pixels, the shape of the output's, and the members that both operators share."""
    pixels = _pixels(check, "pixels", pixels, ("batch", "height", "width"))
    names = "kernel_size", "stride", "padding", "dilation"
    axes = {"spatial_shape": pixels.shape[1:]}
    axes |= {name: check.integers(name, value, 2, name != "padding") for name, value in zip(names, window, strict=True)}
    members = {"batch_size": len(pixels), **axes}
    _map.check_sizes(**members)
    return pixels, (len(pixels), *map(out_size, *axes.values())), members


def palette_map(
    pixels: ArrayLike, kernel_size: PerAxis, *, stride: PerAxis = 1, padding: PerAxis = 0, dilation: PerAxis = 1
) -> tuple[Array, Array]:
    """Gives each distinct window of pixels [batch, height, width] a row, in the order of their first places.

    Returns `out_pixels` [batch, out height, out width], and where in it each row first is, as a flat index.
    """
    pixels, shape, members = _geometry(Checks("palette_map"), pixels, kernel_size, stride, padding, dilation)
    out_pixels = empty(shape, INT32)
    firsts, rows = np.empty(out_pixels.size, INT32), np.empty(1, INT64)
    _map(pixels=pixels, out_pixels=out_pixels, firsts=firsts, num_outputs=rows, **members)
    return out_pixels, firsts[: rows.item()].copy()


def palette_conv(
    features: ArrayLike,
    weight: ArrayLike | PackedWeight,
    pixels: ArrayLike,
    out_pixels: ArrayLike,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    residual: ArrayLike | None = None,
    relu: bool = False,
    residual_scale: float = 1.0,
    out_dtype: DTypeLike | None = None,
    winograd: bool = False,
) -> Array:
    """The rows `out` for which `out[out_pixels]` is the convolution of `features[pixels]`, in float32 or int8.

    `weight` is [out_channels, height, width, in_channels], or the result of `pack_weight`. `out_pixels` is that of
    `palette_map`, and the epilogue is that of `sparse_conv`. `winograd` makes a 3x3 layer with a stride of 1 about
    three times as fast, and its rounding ten times as large.
    """
    check = Checks("palette_conv")
    if not isinstance(weight, PackedWeight):
        weight = check.values("weight", weight, None, (FLOAT32, INT8))
    elif weight.dtype not in (FLOAT32, INT8):
        raise TypeError(f"palette_conv: weight is {dtype_name(weight.dtype)}, but must be float32 or int8")
    if len(weight.shape) != 4:
        raise check.error(f"weight has shape {list(weight.shape)}, but must be [out_channels, y, x, in_channels]")
    channels, *kernel_size, depth = weight.shape
    pixels, shape, members = _geometry(check, pixels, kernel_size, stride, padding, dilation)
    out_pixels = _pixels(check, "out_pixels", out_pixels, shape)
    features = check.like("features", features, ("rows", depth), "weight", weight)
    if (rows := int(out_pixels.max(initial=-1)) + 1) > out_pixels.size:
        raise check.error(f"out_pixels holds {rows - 1}, but has too few pixels to hold every row before it")
    terms = scale, bias, residual
    dtype, epilogue = epilogue_members(check, features, (rows, channels), terms, residual_scale, out_dtype)
    members.update(num_inputs=len(features), num_outputs=rows, in_channels=depth, out_channels=channels)
    members.update({"packed_weight": weight._buffer} if isinstance(weight, PackedWeight) else {"weight": weight})
    members.update(relu=bool(relu), winograd=bool(winograd), dtype=weight.dtype, **epilogue)
    out = empty((rows, channels), dtype)
    _conv(pixels=pixels, out_pixels=out_pixels, features=features, out=out, **members)
    return out


def has_tiles(shape: Any, stride: Any, dilation: Any) -> bool:
    """Whether a weight [out, y, x, in] runs by Winograd's method. With few channels, its transforms cost too much."""
    return (*shape[1:-1], *stride, *dilation) == (3, 3, 1, 1, 1, 1) and 16 <= shape[-1] <= 2048 and shape[0] <= 2048
