"""PyTorch's functions on deferred tensors."""

from contextvars import ContextVar
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format

from .._index_scatter import scatter
from ..spconv._fusion import scale_and_shift
from .deferred import RULES, Deferred, Image, held, is_constant, is_open, rows_of, rule
from .operators import palette_conv, palette_map
from .rows import Kernel, Rows

# A batch of maps, as axes of the image [batch, height, width, channels], and its two layouts.
MAPS = CHANNELS_FIRST = 0, 3, 1, 2
CHANNELS_LAST = 0, 1, 2, 3

# The converted 2D layer whose `forward` is running. It may have its weight in int8.
running_layer: ContextVar[Any] = ContextVar("running_layer", default=None)


def _result(x: Deferred, inplace: bool, rows: Rows, pixels: Tensor | None = None) -> Deferred:
    """Of a function of each element, which keeps any layout."""
    if not inplace:
        x = Deferred(replace(x.image, parts=None), x.axes)
    x.image.rows, x.image.pixels = rows, x.image.pixels if pixels is None else pixels
    return x


def listed(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Sizes or axes, which come one by one or as a sequence."""
    return tuple(arguments[0]) if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments


def _pair(value: Any) -> list[int]:
    sizes = [*map(int, listed((value,)))]
    return sizes * 2 if len(sizes) == 1 else sizes


def _are_per_channel(channels: int, *vectors: Tensor | None) -> bool:
    """What is not is left for PyTorch to refuse, since here it might be broadcast."""
    return is_constant(*vectors) and all(each is None or each.shape == (channels,) for each in vectors)


def _is_layer(weight: Tensor, bias: Any, ndim: int, channels: int, in_axis: int) -> bool:
    """Whether `weight` reads these channels along `in_axis`, which is 0 or 1, and the bias fits its outputs."""
    fits = weight.ndim == ndim and weight.shape[in_axis] == channels
    return fits and is_constant(weight) and _are_per_channel(weight.shape[1 - in_axis], bias)


def _windows(pixels: Tensor, *window: list[int]) -> Any:
    """`palette_map`, once for all the layers that read the same pixels, as a head's branches do."""
    known, key = vars(pixels).setdefault("windows", {}), repr(window)
    if key not in known:
        known[key] = palette_map(pixels, *window)
    return known[key]


def joined(images: list[Any]) -> tuple[Tensor, list[Rows]]:
    """Pixels that tell apart all that any of the images do, and each image's rows for them."""
    pixels = images[0].pixels
    if all(image.pixels is pixels for image in images):
        return pixels, [image.rows for image in images]
    sets = torch.stack([image.pixels.flatten() for image in images])
    joint, firsts = palette_map(sets[None], [len(images), 1], [1, 1], [0, 0], [1, 1])
    picks = sets.index_select(1, firsts)
    return joint.view(pixels.shape), [image.rows.picked(picks[i]) for i, image in enumerate(images)]


def _is_alike(x: Deferred, other: Deferred) -> bool:
    """Whether both have the same places, whatever their rows and channels."""
    is_same_kind = other.axes == x.axes and (other.image.pixels is None) == (x.image.pixels is None)
    return is_same_kind and other.image.shape[:-1] == x.image.shape[:-1]


# Convolution


def _maps(x: Deferred, weight: Tensor, rows: Rows, pixels: Tensor, channels: int) -> Deferred:
    is_last = x.image.layout == CHANNELS_LAST or suggest_memory_format(weight) == torch.channels_last
    return Deferred(Image(rows, pixels, (*pixels.shape, channels), CHANNELS_LAST if is_last else CHANNELS_FIRST), MAPS)


def _kernel(weight: Tensor, x: Deferred) -> Kernel:
    layer = running_layer.get()
    return Kernel(weight) if layer is None else layer._frozen_kernel(weight, x.image.rows)


def _convolution(x: Deferred, weight: Tensor, *window: list[int]) -> tuple[Any, Tensor]:
    """The function for `Rows.convolved`, and its result's pixels."""
    given = x.image.pixels
    assert given is not None
    pixels, firsts = _windows(given, list(weight.shape[-3:-1]), *window)
    return lambda *rest: palette_conv(*rest[:2], given, pixels, firsts, *window, *rest[2:]), pixels


@rule(F.conv2d)
def _(
    x: Deferred, weight: Tensor, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Any:
    if x.axes != MAPS or groups != 1 or isinstance(padding, str) or not _is_layer(weight, bias, 4, x.sizes[1], 1):
        return NotImplemented
    kernel = _kernel(held(weight).permute(0, 2, 3, 1), x)
    return _windowed(x, weight, kernel, held(bias), *map(_pair, (stride, padding, dilation)))


def _windowed(x: Deferred, weight: Tensor, kernel: Kernel, bias: Any, *window: list[int]) -> Any:
    if x.image.parts and x.image.parts[0] is x.image.rows:
        # A part by itself has fewer rows, and none need be copied.
        parts = [Deferred(replace(image, layout=x.image.layout), MAPS) for image in x.image.parts[1]]
        kernels = [kernel._replace(weight=each) for each in kernel.weight.split([part.sizes[1] for part in parts], -1)]
        terms = enumerate(zip(parts, kernels, strict=True))
        return reduce(_add, [_windowed(part, weight, own, None if i else bias, *window) for i, (part, own) in terms])
    conv, pixels = _convolution(x, kernel.weight, *window)
    return _maps(x, weight, x.image.rows.convolved(conv, kernel, bias), pixels, weight.shape[0])


def is_upsampling(kernel_size: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any) -> bool:
    """Whether a transposed layer turns each pixel into a block of its own."""
    return groups == 1 and [*map(_pair, (stride, padding, extra, dilation))] == [[*kernel_size], [0, 0], [0, 0], [1, 1]]


@rule(F.conv_transpose2d)
def _(
    x: Deferred,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Any:
    geometry = weight.shape[2:], stride, padding, output_padding, groups, dilation
    if x.axes != MAPS or not is_upsampling(*geometry) or not _is_layer(weight, bias, 4, x.sizes[1], 0):
        return NotImplemented
    # A 1x1 layer makes all the rows of a pixel's block, side by side.
    _, channels, high, wide = weight.shape
    kernel = _kernel(held(weight).permute(2, 3, 1, 0)[..., None, None, :], x)
    blocks, places = _convolution(x, kernel.weight, [1, 1], [0, 0], [1, 1])

    def conv(features: Tensor, matrix: Tensor, scale: Any, bias: Any, residual: Any, *rest: Any) -> Any:
        scale, bias = (None if each is None else each.repeat(high * wide) for each in (scale, bias))
        residual = None if residual is None else residual.view(-1, high * wide * channels)
        return blocks(features, matrix, scale, bias, residual, *rest).view(-1, channels)

    within = torch.arange(high * wide, dtype=torch.int32, device="cpu").view(high, 1, wide)
    pixels = (places[:, :, None, :, None] * (high * wide) + within).flatten(3).flatten(1, 2)
    return _maps(x, weight, x.image.rows.convolved(conv, kernel, held(bias)), pixels, channels)


@rule(F.linear)
def _(x: Deferred, weight: Tensor, bias: Any = None) -> Any:
    if x.axes != x.image.layout or x.channel_axis != x.ndim - 1 or not _is_layer(weight, bias, 2, x.sizes[-1], 1):
        return NotImplemented
    return x.having(Rows.of(F.linear(x.image.rows.values, weight, bias)), channels=weight.shape[0])


# What works on each row by itself


@rule(F.batch_norm)
def _(
    x: Deferred, mean: Any, variance: Any, *, weight: Any, bias: Any, training: bool, eps: float, **_rest: Any
) -> Any:
    if (
        training
        or mean is None
        or x.channel_axis != 1
        or not _are_per_channel(x.sizes[1], mean, variance, weight, bias)
    ):
        return NotImplemented
    return x.having(x.image.rows.scaled(*scale_and_shift(mean, variance, weight, bias, eps)))


@rule(F.relu, torch.relu, Tensor.relu)
def _relu(x: Deferred, inplace: bool = False) -> Deferred:
    return _result(x, inplace, x.image.rows.rectified())


def _activate(function: Any, x: Deferred, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
    if "out" in kwargs:
        return NotImplemented
    return _result(x, inplace, Rows.of(function(x.image.rows.values, *args, **kwargs)))


RULES[torch.relu_] = RULES[Tensor.relu_] = partial(_relu, inplace=True)
for _each in F.leaky_relu, F.elu, F.gelu, F.silu, F.mish, F.hardswish, F.hardtanh, F.relu6, torch.sigmoid, torch.tanh:
    RULES[_each] = partial(_activate, _each)
RULES[F.dropout] = RULES[F.dropout2d] = lambda x, *, training, **_rest: NotImplemented if training else x


def _per_channel(x: Deferred, other: Any) -> Tensor | None:
    """`other` as a vector, if it is broadcast along all but the channels, as a norm's terms are."""
    if not isinstance(other, Tensor) or isinstance(other, Deferred) or other.ndim > x.ndim or not is_constant(other):
        return None
    sizes, wanted = [1] * (x.ndim - other.ndim) + list(other.shape), [1] * x.ndim
    wanted[x.channel_axis] = x.image.shape[-1]
    return other.flatten().clone() if all(isinstance(size, int) for size in sizes) and sizes == wanted else None


@rule(torch.mul, Tensor.mul)
def _(x: Deferred, other: Any, **options: Any) -> Any:
    scale = None if options else _per_channel(x, other)
    return NotImplemented if scale is None else _result(x, False, x.image.rows.scaled(scale, None))


@rule(torch.add, Tensor.add)
def _add(x: Deferred, other: Any, *, inplace: bool = False, **options: Any) -> Any:
    if not options and (shift := _per_channel(x, other)) is not None:
        return _result(x, inplace, x.image.rows.scaled(None, shift))
    if options or not isinstance(other, Tensor) or other.ndim != x.ndim or other.shape != x.shape:
        return NotImplemented
    if x.image.pixels is None and is_constant(other):
        return _result(x, inplace, x.image.rows.plus(rows_of(other)))
    if not is_open(other) or not _is_alike(x, other):
        return NotImplemented
    pixels, (rows, others) = joined([x.image, other.image])
    return _result(x, inplace, rows.plus(others), pixels)


RULES[Tensor.to] = lambda x, *args, **options: (
    x if len(args) == 1 and args[0] is torch.float32 and not options else NotImplemented
)
RULES[Tensor.add_] = partial(_add, inplace=True)


# What moves pixels


@rule(torch.cat)
def _(parts: Any, dim: Any = 0, **options: Any) -> Any:
    x = parts[0]
    if options or not is_open(x) or dim not in (x.channel_axis, x.channel_axis - x.ndim):
        return NotImplemented
    if not all(is_open(other) and _is_alike(x, other) and other.image.layout == x.image.layout for other in parts):
        return NotImplemented
    # A layer reads a part in the steps of the whole, which says nothing of the part's own range.
    images = [replace(each.image, rows=Rows.moved(lambda values: values, each.image.rows)) for each in parts]
    pixels, rows = joined(images)
    whole = Rows.moved(lambda *values: torch.cat(values, 1), *rows)
    result = x.having(whole, pixels, sum(image.shape[-1] for image in images))
    result.image.parts = whole, images
    return result


@rule(F.pad)
def _(x: Any, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    if x.axes != MAPS or len(pad) > 4 or mode != "constant" or value:
        return NotImplemented
    return x.having(x.image.rows.after_zeros(), F.pad(x.image.pixels + 1, pad))


@rule(F.interpolate)
def _(x: Any, *, mode: str, **options: Any) -> Any:
    if x.axes != MAPS or mode != "nearest":
        return NotImplemented
    # Which pixel each output reads, by PyTorch's own rounding. A float32 holds any place along one axis.
    height, width = (torch.arange(size, dtype=torch.float32, device="cpu") for size in x.sizes[2:])
    places = F.interpolate(torch.stack(torch.meshgrid(height, width, indexing="ij"))[None], **options)[0].long()
    return x.having(x.image.rows, x.image.pixels[:, places[0], places[1]])


@rule(Tensor.permute)
def _(x: Deferred, *axes: Any, **options: Any) -> Any:
    order = listed(axes)
    if options or x.image.pixels is None or sorted(order) != list(range(x.ndim)):
        return NotImplemented
    return Deferred(x.image, tuple(x.axes[axis] for axis in order))


@rule(Tensor.contiguous)
def _(x: Deferred, **options: Any) -> Any:
    if options:
        return NotImplemented
    # An axis of 1 may lie anywhere. A size that is traced can't be asked.
    moved = [axis for axis, size in enumerate(x.image.shape) if not (isinstance(size, int) and size == 1)]
    is_same = [axis for axis in x.axes if axis in moved] == [axis for axis in x.image.layout if axis in moved]
    return x if is_same else Deferred(replace(x.image, layout=x.axes, voxels=None), x.axes)


@rule(torch.max, Tensor.max)
def _(x: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    """Over the points of each pillar, of [pillars, points, channels]."""
    if options or x.axes != (0, 1, 2) or not isinstance(dim, int) or dim != 1:
        return NotImplemented
    # A point that repeats the one before it, as padding does, can't be the first to hold a maximum.
    pixels = x.image.pixels
    pillars, points = (pixels != F.pad(pixels, (1, 0), value=-1)[:, :-1]).nonzero().unbind(1)
    rows = x.image.rows.values.index_select(0, pixels[pillars, points])
    values, places = scatter(rows, pillars, "max", size=pixels.shape[0], return_arg=True)
    places = points.index_select(0, places.flatten()).view(places.shape)
    return torch.return_types.max((values[:, None], places[:, None]) if keepdim else (values, places))
