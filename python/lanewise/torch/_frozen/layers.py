"""The layers at which a frozen model's tensors become deferred. Each is mixed into the layer's own class."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor, nn
from torch._prims_common import suggest_memory_format
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils.parametrize import is_parametrized
from torch.utils._pytree import tree_any_only, tree_map_only

from ..._palette import has_tiles
from .._bridge import is_recorded
from .._dense import to_dense_backward
from ..spconv.conv import SparseConvolution
from .canvas import Canvases
from .deferred import Axes, Deferred, Image, deferred_rows, held, is_constant, is_open, plain, rows_of
from .operators import frozen_conv
from .rows import Kernel, Rows
from .rules import CHANNELS_FIRST, CHANNELS_LAST, MAPS, is_upsampling, running_layer

# A point has few features. Wider linear layers read no padded pillars.
_MOST_POINT_FEATURES = 32


def _sparse(x: Tensor, is_map: bool, always: bool) -> Tensor:
    """Maps, or [pillars, points, channels], as the pixels that are not zero, if they are few enough to gain by."""
    if not is_recorded(x) and not x.numel():
        return x
    axis = 1 if is_map else 2
    occupied = (x.amax(axis) != 0) | (x.amin(axis) != 0)
    sites = occupied.nonzero().int()
    if not always and not is_recorded(x) and 2 * len(sites) > occupied.numel():
        return x
    axes: Axes = MAPS if is_map else (0, 1, 2)
    layout = CHANNELS_LAST if is_map and suggest_memory_format(x) == torch.channels_last else axes
    is_first = layout == CHANNELS_FIRST
    rows = to_dense_backward(x if is_first else x.movedim(axis, -1), sites, is_first)
    pixels = occupied.flatten().cumsum(0, dtype=torch.int32).view(occupied.shape) * occupied
    return Deferred(Image(Rows.of(rows).after_zeros(), pixels, (*pixels.shape, x.shape[axis]), layout), axes)


class Sparsified(nn.Module):
    """Its names would hide those of the model's own class, so they are few and private."""

    _made_of: tuple[type, bool, bool]
    # While `quantize` calibrates: it takes the weight and the input of each convolution.
    _range_finder: Callable[[Tensor, Rows], None] | None = None
    # Only in int8: `input_step` as a number, which a trace can compare.
    _step: float

    def _is_int8(self) -> bool:
        return "int8_weight" in self._parameters

    def _get_name(self) -> str:
        return f"{'Quantized' if self._is_int8() else 'Sparsified'}{type(self).__name__}"

    def _read_input_step(self) -> None:
        self._step = self.get_buffer("input_step").item()

    def _frozen_kernel(self, weight: Tensor, inputs: Rows) -> Kernel:
        if self._range_finder:
            self._range_finder(weight, inputs)
        elif self._is_int8():
            return Kernel(held(self.int8_weight), self.get_buffer("weight_scale"), self._step)
        return Kernel(weight)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Frameworks load with `strict=False`, and the layer would go on with its old weight.
        if self._is_int8() and f"{prefix}weight" in state_dict and f"{prefix}int8_weight" not in state_dict:
            raise RuntimeError(
                f"load_state_dict: {prefix}weight comes without {prefix}int8_weight, but the layer is in int8. "
                "Load a float32 checkpoint before quantize, and one in int8 after quantize with the same winograd"
            )
        # Results that are not computed yet, and packed weights, belong to the old memory.
        for parameter in self.parameters(recurse=False):
            with torch.inference_mode(parameter.is_inference()):
                parameter.data = parameter.data.clone()
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]
        if self._is_int8():
            self._read_input_step()

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return restore, self._made_of, self.__getstate__()  # type: ignore[no-untyped-call, unused-ignore]


class _Root(Sparsified):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with Canvases() if is_constant() else nullcontext():
            results = super().forward(*args, **kwargs)
        has_deferred = tree_any_only(Deferred, lambda _: True, results)
        return tree_map_only(Deferred, Deferred.plain, results) if has_deferred else results


class _Dense(Sparsified):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        x, is_map = args[0] if args else None, not isinstance(self, nn.Linear)
        if not isinstance(x, Tensor) or x.ndim != 3 + is_map or not is_constant(x, getattr(self, "weight", None)):
            return super().forward(*args, **kwargs)
        if not is_open(x):
            is_tiled = isinstance(self, nn.Conv2d) and has_tiles(
                self.weight.movedim(1, -1).shape, self.stride, self.dilation
            )
            x = _sparse(plain(x), is_map, is_tiled or self._is_int8() or bool(self._range_finder))
        before = running_layer.set(self)
        try:
            return super().forward(x, *args[1:], **kwargs)
        finally:
            running_layer.reset(before)


class _Sparse(Sparsified):
    def _product(self, features: Tensor, weight: Tensor, kernel_map: Tensor, sites: Tensor, *rest: Any) -> Any:
        scale, bias, residual, relu, inverse = rest
        if not is_constant(features, weight, scale, bias, residual):
            return super()._product(features, weight, kernel_map, sites, *rest)  # type: ignore[misc, unused-ignore]

        def conv(*arguments: Any) -> Any:
            return frozen_conv(*arguments[:2], kernel_map, sites, inverse, *arguments[2:])

        inputs = rows_of(features)
        rows = inputs.convolved(conv, self._frozen_kernel(weight.detach(), inputs), None).scaled(scale, held(bias))
        rows = rows if residual is None else rows.plus(rows_of(residual))
        return deferred_rows(rows.rectified() if relu else rows, sites.shape[0], weight.shape[0])

    def _leaves_products_to_traces(self) -> bool:
        return not is_constant()


def _is_served(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    if isinstance(layer, nn.ConvTranspose2d):
        geometry = layer.kernel_size, layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation
        return is_upsampling(*geometry)
    if isinstance(layer, nn.Linear):
        return layer.in_features <= _MOST_POINT_FEATURES
    return isinstance(layer, nn.ZeroPad2d)


@cache
def _mixed(kind: Any, is_root: bool, is_served: bool) -> Any:
    """It has the name of the layer's class, by which a framework may look things up."""
    mixins = [_Root] * is_root + [_Sparse if issubclass(kind, SparseConvolution) else _Dense] * is_served
    mixed: Any = type(kind.__name__, (*mixins, kind), {"_made_of": (kind, is_root, is_served)})
    # Exporters read the arguments' names.
    mixed.forward = wraps(kind.forward)(lambda self, *args, **kwargs: super(mixed, self).forward(*args, **kwargs))
    return mixed


def convert(layer: nn.Module, is_root: bool, with_dense: bool) -> None:
    """In place. The class of a parametrized, lazy or scripted layer is PyTorch's to manage."""
    is_managed = isinstance(layer, LazyModuleMixin | torch.jit.ScriptModule | torch.fx.GraphModule)
    if isinstance(layer, Sparsified) or is_managed or is_parametrized(layer):
        return
    is_served = isinstance(layer, SparseConvolution) or (with_dense and _is_served(layer))
    if is_root or is_served:
        kind: Any = type(layer)
        layer.__class__ = _mixed(kind, is_root, is_served)


def restore(*made_of: Any) -> Any:
    """A converted layer with no state yet. Pickles name this function."""
    return object.__new__(_mixed(*made_of))
