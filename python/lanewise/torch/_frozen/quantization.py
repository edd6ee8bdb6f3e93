"""Finds the range of each convolution's input, and gives the layer its weight in int8."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..._palette import has_tiles
from .layers import Sparsified
from .rows import Rows

# So few channels are a point's own numbers, for which 8 bits are too coarse.
_LEAST_CHANNELS = 8
# Of -128 by -128, in int32.
_MOST_PRODUCTS = (2**31 - 1) // 128**2


@dataclass
class _Range:
    layer: Any
    largest: float = 0
    weight: Tensor | None = None  # as the operator takes it
    is_own: bool = True  # always the same view of the layer's own, and not one that it computes

    def __call__(self, weight: Tensor, inputs: Rows) -> None:
        self.is_own &= weight.untyped_storage().data_ptr() == self.layer.weight.untyped_storage().data_ptr()
        self.is_own &= self.weight is None or weight.is_set_to(self.weight)
        self.weight = weight
        if inputs.values.numel():
            # NaN must not lose a comparison.
            self.largest = max(self.largest, inputs.values.abs().max().nan_to_num(math.inf, math.inf).item())


def _ranges(model: nn.Module, batches: Iterable[tuple[Any, ...]]) -> dict[str, _Range]:
    ranges = {name: _Range(each) for name, each in model.named_modules() if isinstance(each, Sparsified)}
    for seen in ranges.values():
        seen.layer._range_finder = seen
    count = 0
    for count, batch in enumerate(batches, 1):
        if not isinstance(batch, tuple):
            raise TypeError(f"quantize: batch {count} is a {type(batch).__name__}, but must be a tuple of arguments")
        model(*batch)
    for seen in ranges.values():
        del seen.layer._range_finder
    if not count:
        raise ValueError("quantize: batches is empty, but must hold a typical input")
    return ranges


def _convert(name: str, seen: _Range, weight: Tensor, winograd: bool) -> None:
    layer, where = seen.layer, f"quantize: the layer {name!r}" if name else "quantize: the model"
    if not 0 < seen.largest < math.inf:
        cause = "values that are not finite" if seen.largest else "only zeros, or no rows,"
        raise ValueError(f"{where} got {cause} from batches, so its input has no scale")
    is_tiled = isinstance(layer, nn.Conv2d) and has_tiles(weight.shape, layer.stride, layer.dilation)
    if not seen.is_own or weight.shape[-1] < _LEAST_CHANNELS or (winograd and is_tiled):
        return

    # A transposed layer's weight leads with the places in its block.
    outputs = 2 if isinstance(layer, nn.ConvTranspose2d) else 0
    if (products := weight.shape[outputs + 1 :].numel()) > _MOST_PRODUCTS:
        raise ValueError(f"{where} sums {products} products, but more than {_MOST_PRODUCTS} could overflow in int8")
    largest = weight.movedim(outputs, 0).flatten(1).abs().amax(1)
    if not largest.isfinite().all():
        raise ValueError(f"{where} has a weight that is not finite")
    scale = (largest / 127).clamp(min=torch.finfo(torch.float32).tiny)
    spread = scale.view(-1, *[1] * (weight.ndim - outputs - 1))
    layer.int8_weight = nn.Parameter((weight / spread).round().to(torch.int8).contiguous(), requires_grad=False)
    layer.register_buffer("weight_scale", scale)
    layer.register_buffer("input_step", torch.tensor(seen.largest / 127, dtype=torch.float32))
    layer._read_input_step()


def quantize_layers(model: nn.Module, batches: Iterable[tuple[Any, ...]], winograd: bool) -> None:
    """In place."""
    with torch.no_grad():
        reached = [(name, seen, seen.weight) for name, seen in _ranges(model, batches).items()]
    if all(weight is None for *_, weight in reached):
        raise ValueError(
            "quantize: batches reached no float32 convolution of lanewise's. Use patch('spconv') for sparse layers, "
            "and sparsify for dense ones"
        )
    with torch.inference_mode(False), torch.no_grad():
        for name, seen, weight in reached:
            if weight is not None:
                _convert(name, seen, weight, winograd)
