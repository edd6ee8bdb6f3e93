"""The convolutions of frozen models. They pack a weight once, and have no derivatives."""

import math
from typing import Any

import torch
from torch import Tensor

from ... import _conv, _palette
from ..._arrays import INT8, Array, address
from ..._library import lib
from ..._palette import has_tiles
from ..._runtime import context
from .._bridge import fake, operator
from .._map import open_layer_map
from .._memory import attached, version

_EPILOGUE = "Tensor? scale, Tensor? bias, Tensor? residual, bool relu, float residual_scale, bool int8_out"
_WINDOW = "int[] stride, int[] padding, int[] dilation"


def _packed(weight: Array, axes: int, winograd: bool = False) -> _conv.PackedWeight:
    """It lives as long as the weight's memory. All but the last `axes` count as output channels."""
    # A write through `.data` leaves the version as it was, but hardly a sample of the values.
    state = lib.lw_context_isa(context()), version(weight), weight.flat[:: weight.size // 61 + 1].tobytes()
    kept, key = attached(weight), f"packed {address(weight), weight.shape, weight.strides, winograd}"
    entry = kept.get(key)
    if entry is None or entry[0] != state:
        flat = weight.reshape(math.prod(weight.shape[:-axes]), *weight.shape[-axes:])
        entry = kept[key] = state, _conv.pack_weight(flat, winograd=winograd)
    packed: _conv.PackedWeight = entry[1]
    return packed


def _epilogue(*values: Any) -> dict[str, Any]:
    options = dict(zip(("scale", "bias", "residual", "relu", "residual_scale"), values, strict=False))
    return options | {"out_dtype": INT8 if values[-1] else None}


def _fake_result(features: Tensor, rows: Any, channels: int, int8_out: bool) -> Tensor:
    return features.new_empty(
        rows, channels, dtype=torch.float32 if features.dtype == torch.int8 and not int8_out else None
    )


@operator(
    f"frozen_conv(Tensor features, Tensor weight, Tensor kernel_map, Tensor out_indices, bool inverse, {_EPILOGUE}) "
    "-> Tensor"
)
def frozen_conv(features: Array, weight: Array, kernel_map: Array, rows: Array, inverse: bool, *epilogue: Any) -> Array:
    m = open_layer_map("frozen_conv", kernel_map, rows, inverse)
    return _conv.sparse_conv(features, _packed(weight, weight.ndim - 1), m, inverse=inverse, **_epilogue(*epilogue))


@fake(frozen_conv)
def _(features: Tensor, weight: Tensor, _kernel_map: Tensor, out_indices: Tensor, *rest: Any) -> Tensor:
    return _fake_result(features, out_indices.shape[0], weight.shape[0], rest[-1])


@operator(f"palette_map(Tensor pixels, int[] kernel_size, {_WINDOW}) -> (Tensor, Tensor)")
def palette_map(pixels: Array, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> tuple[Array, Array]:
    return _palette.palette_map(pixels, kernel_size, stride=stride, padding=padding, dilation=dilation)


@fake(palette_map)
def _(pixels: Tensor, *window: Any) -> tuple[Tensor, Tensor]:
    shape = pixels.shape[0], *map(_palette.out_size, pixels.shape[1:], *window)
    rows = torch.library.get_ctx().new_dynamic_size()
    return pixels.new_empty(shape, dtype=torch.int32), pixels.new_empty(rows, dtype=torch.int32)


@operator(
    "palette_conv(Tensor features, Tensor weight, Tensor pixels, Tensor out_pixels, Tensor firsts, "
    f"{_WINDOW}, {_EPILOGUE}) -> Tensor"
)
def palette_conv(features: Array, weight: Array, pixels: Array, out_pixels: Array, _firsts: Array, *rest: Any) -> Array:
    """`weight` is [*out_channels, y, x, in_channels]. A trace learns the number of rows from `firsts`."""
    stride, padding, dilation, *epilogue = rest
    winograd = weight.dtype != INT8 and has_tiles(weight.shape, stride, dilation)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "winograd": winograd, **_epilogue(*epilogue)}
    return _palette.palette_conv(features, _packed(weight, 3, winograd), pixels, out_pixels, **options)


@fake(palette_conv)
def _(features: Tensor, weight: Tensor, _pixels: Tensor, _out_pixels: Tensor, firsts: Tensor, *rest: Any) -> Tensor:
    return _fake_result(features, firsts.shape[0], weight.shape[:-3].numel(), rest[-1])
