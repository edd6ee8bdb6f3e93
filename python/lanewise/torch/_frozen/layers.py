"""The layers at which a frozen model's tensors become deferred. Each is mixed into the layer's own class."""

from contextlib import nullcontext
from functools import cache, partial, wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._prims_common import suggest_memory_format
from torch.nn.utils.parametrize import is_parametrized
from torch.utils._pytree import tree_any_only, tree_map_only

from .._bridge import is_recorded
from .._dense import to_dense_backward
from ..spconv.conv import SparseConvolution
from .canvas import Canvases
from .deferred import Axes, Deferred, Image, deferred_rows, held, is_constant, is_open, plain, rows_of
from .operators import frozen_conv, has_tiles
from .rows import Rows
from .rules import CHANNELS_FIRST, CHANNELS_LAST, MAPS, is_upsampling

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
    return Deferred(Image(Rows.of(F.pad(rows, (0, 0, 1, 0))), pixels, (*pixels.shape, x.shape[axis]), layout), axes)


class Sparsified(nn.Module):
    _made_of: tuple[type, bool, bool]

    def _get_name(self) -> str:
        return f"Sparsified{type(self).__name__}"

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        # Results that are not computed yet, and packed weights, belong to the old memory.
        for parameter in self.parameters(recurse=False):
            with torch.inference_mode(parameter.is_inference()):
                parameter.data = parameter.data.clone()
        super()._load_from_state_dict(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]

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
        if isinstance(x, Tensor) and not is_open(x) and x.ndim == 3 + is_map and is_constant(x, *self.parameters()):
            always = isinstance(self, nn.Conv2d) and has_tiles(
                self.weight.movedim(1, -1).shape, self.stride, self.dilation
            )
            args = _sparse(plain(x), is_map, always), *args[1:]
        return super().forward(*args, **kwargs)


class _Sparse(Sparsified):
    def _product(self, features: Tensor, weight: Tensor, kernel_map: Tensor, sites: Tensor, *rest: Any) -> Any:
        scale, bias, residual, relu, inverse = rest
        if not is_constant(features, weight, scale, bias, residual):
            return super()._product(features, weight, kernel_map, sites, *rest)  # type: ignore[misc, unused-ignore]
        finish = partial(frozen_conv, rows_of(features).values, weight.detach(), kernel_map, sites, inverse)
        rows = Rows(finish, scale, held(bias), None if residual is None else rows_of(residual).values, relu)
        return deferred_rows(rows, sites.shape[0], weight.shape[0])


def _is_served(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    if isinstance(layer, nn.ConvTranspose2d):
        geometry = layer.kernel_size, layer.stride, layer.padding, layer.output_padding, layer.groups, layer.dilation
        return is_upsampling(*geometry)
    if isinstance(layer, nn.Linear):
        return layer.in_features <= _MOST_POINT_FEATURES
    return isinstance(layer, nn.ZeroPad2d | SparseConvolution)


@cache
def _mixed(kind: Any, is_root: bool, is_served: bool) -> Any:
    """It has the name of the layer's class, by which a framework may look things up."""
    mixins = [_Root] * is_root + [_Sparse if issubclass(kind, SparseConvolution) else _Dense] * is_served
    mixed: Any = type(kind.__name__, (*mixins, kind), {"_made_of": (kind, is_root, is_served)})
    # Exporters read the arguments' names.
    mixed.forward = wraps(kind.forward)(lambda self, *args, **kwargs: super(mixed, self).forward(*args, **kwargs))
    return mixed


def convert(layer: nn.Module, is_root: bool) -> None:
    """In place. The class of a parametrized or scripted layer is PyTorch's to manage."""
    if isinstance(layer, Sparsified | torch.jit.ScriptModule | torch.fx.GraphModule) or is_parametrized(layer):
        return
    if is_root or _is_served(layer):
        kind: Any = type(layer)
        layer.__class__ = _mixed(kind, is_root, _is_served(layer))


def restore(*made_of: Any) -> Any:
    """A converted layer with no state yet. Pickles name this function."""
    return object.__new__(_mixed(*made_of))
