"""The two ways in which models make a bird's-eye map, served so that its zeros are never written or searched.

Pillars are set as columns of a canvas [channels, pixels], which is stacked and viewed. Voxels are made dense, and their
depth is viewed as channels.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._bridge import is_recorded
from .._dense import to_dense
from .deferred import Deferred, Image, is_constant, is_open, plain, rule
from .rows import Rows
from .rules import MAPS, joined, listed

_CANVAS, _CANVASES, _VOLUMES = (1, 0), (0, 2, 1), (0, 4, 1, 2, 3)
# A smaller matrix is no canvas, and costs little anyway.
_LEAST_PIXELS = 1 << 14


def _canvas(*shape: Any, **options: Any) -> Any:
    sizes = listed(shape)
    if "out" in options or len(sizes) != 2 or not all(isinstance(size, Integral) for size in sizes):
        return NotImplemented
    channels, pixels = map(int, sizes)
    if not 0 < channels < _LEAST_PIXELS <= pixels or not is_constant(zeros := torch.zeros(1, channels, **options)):
        return NotImplemented
    places = torch.zeros(pixels, dtype=torch.int32, device="cpu")
    return Deferred(Image(Rows.of(zeros), places, (pixels, channels), _CANVAS), _CANVAS)


class Canvases(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = _canvas(*args, **kwargs or {}) if func is torch.zeros else NotImplemented
        return func(*args, **kwargs or {}) if result is NotImplemented else result


def _is_whole(x: Any, axes: tuple[int, ...]) -> bool:
    return is_open(x) and x.axes == x.image.layout == axes


@rule(Tensor.__setitem__)
def _(x: Any, key: Any, columns: Any) -> Any:
    if not (_is_whole(x, _CANVAS) and isinstance(key, tuple) and len(key) == 2 and isinstance(columns, Tensor)):
        return NotImplemented
    every, places = key
    if not (isinstance(every, slice) and every == slice(None) and isinstance(places, Tensor) and is_constant(columns)):
        return NotImplemented
    if places.dtype != torch.int64 or places.ndim != 1 or columns.shape != (x.sizes[0], places.shape[0]):
        return NotImplemented
    rows = x.image.rows.values
    numbers = torch.arange(places.shape[0], dtype=torch.int32, device="cpu") + rows.shape[0]
    x.image.pixels = x.image.pixels.index_put((places,), numbers)
    x.image.rows = Rows.of(torch.cat([rows, plain(columns).T]))
    return None


@rule(torch.stack)
def _(parts: Any, dim: int = 0, **options: Any) -> Any:
    if dim or options or not all(_is_whole(x, _CANVAS) and x.sizes == parts[0].sizes for x in parts):
        return NotImplemented
    rows = [x.image.rows.values for x in parts]
    pixels = torch.stack([x.image.pixels + sum(each.shape[0] for each in rows[:i]) for i, x in enumerate(parts)])
    return Deferred(Image(Rows.of(torch.cat(rows)), pixels, (len(parts), *parts[0].image.shape), _CANVASES), _CANVASES)


@rule(to_dense)
def _(x: Deferred, indices: Tensor, shape: Any, batch_size: Any, channels_first: bool) -> Any:
    if x.image.pixels is not None or not channels_first or len(shape) not in (2, 3):
        return NotImplemented
    if not is_recorded(indices) and x.sizes[0] > 1 << 24:
        return NotImplemented
    # Each row's number is made dense instead, and a float32 holds it.
    numbers = torch.arange(1, x.sizes[0] + 1, dtype=torch.float32, device="cpu")
    pixels = to_dense(numbers[:, None], indices, shape, batch_size, False)[..., 0].int()
    axes = MAPS if len(shape) == 2 else _VOLUMES
    given, sites = x.image.rows, indices.clone()
    image = Image(given.after_zeros(), pixels, (*pixels.shape, x.sizes[1]), axes)
    image.voxels = image.rows, lambda: to_dense(given.values, sites, shape, batch_size, True)
    return Deferred(image, axes)


@rule(Tensor.view, Tensor.reshape)
def _(x: Any, *shape: Any, **options: Any) -> Any:
    image, sizes = x.image, listed(shape)
    if options or len(sizes) != 4:
        return NotImplemented
    batch, channels, height, width = sizes
    if _is_whole(x, _CANVAS) or _is_whole(x, _CANVASES):
        if (1, *x.sizes)[-3:] == (batch, channels, height * width) and height > 0:
            pixels, rows = image.pixels.view(batch, height, width), image.rows
            return x.viewed(Image(rows, pixels, (*pixels.shape, x.sizes[-2]), MAPS), MAPS)
    elif _is_whole(x, _VOLUMES) and (x.sizes[0], x.sizes[1] * x.sizes[2], *x.sizes[3:]) == sizes:
        pixels, layers = joined([replace(image, pixels=layer) for layer in image.pixels.unbind(1)])
        rows = Rows.moved(lambda *values: torch.stack(values, 2).flatten(1), *layers)
        return x.viewed(Image(rows, pixels, (*pixels.shape, x.sizes[1] * x.sizes[2]), MAPS), MAPS)
    return NotImplemented
