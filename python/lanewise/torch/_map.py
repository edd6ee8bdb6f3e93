"""Kernel maps in PyTorch's graphs.

The C library trusts a map's body, and anyone can edit a tensor or save it. So the tensor holds only a recipe: the
geometry and the indices, as int32. Every operator gives what it would with a map newly built from those values. To save
the building, a map lives as long as a recipe that `conv_map` made for it, and is found again by comparing values. The
sites that a strided layer makes also keep their submanifold maps, since a residual block may drop each recipe.
Pickles and exported programs may hold recipes, so their layout never changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from .. import _map as numpy_layer
from .._arrays import INT32, INT64, Array
from .._map import ConvMap
from .._structs import MAX_ROWS
from ._bridge import define, fake, operator
from ._derivatives import derive
from ._memory import allocate, as_tensor, attached

# The parts of a recipe. The six per-axis settings have four places each.
_UNUSED, _SCALARS, _AXES, _INDICES = slice(0, 4), slice(4, 8), slice(8, 32), slice(32, None)


class _Geometry(NamedTuple):
    spatial_shape: Sequence[int]
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    output_padding: Sequence[int]
    batch_size: int
    subm: bool
    transposed: bool


@dataclass
class _Built:
    indices: Array
    map: ConvMap


_alive: WeakValueDictionary[str, _Built] = WeakValueDictionary()


def _find(indices: Array, geometry: _Geometry) -> _Built:
    # A few rows tell most scans apart. Those that they do not only push each other out.
    sample = indices[:: len(indices) // 16 + 1].tolist() if indices.ndim == 2 else None
    key = repr((geometry, indices.shape, indices.dtype.kind in "iu", sample))
    built = _alive.get(key)
    if built is None or not np.array_equal(built.indices, indices):
        m = numpy_layer.conv_map(indices, **geometry._asdict())
        built = _alive[key] = _Built(indices.astype(INT32, order="C"), m)
    return built


def open_map(op: str, recipe: Array) -> ConvMap:
    """The map that a `kernel_map` argument stands for."""
    if recipe.dtype == INT32 and recipe.ndim == 1 and len(recipe) >= _INDICES.start:
        ndim, batch_size, subm, transposed = recipe[_SCALARS].tolist()
        if 1 <= ndim <= 4 and len(recipe[_INDICES]) % (1 + ndim) == 0:
            settings = *recipe[_AXES].reshape(6, 4)[:, :ndim].tolist(), batch_size, bool(subm), bool(transposed)
            return _find(recipe[_INDICES].reshape(-1, 1 + ndim), _Geometry(*settings)).map
    raise ValueError(f"{op}: kernel_map is not a result of conv_map")


def open_layer_map(op: str, recipe: Array, out_indices: Array, inverse: bool) -> ConvMap:
    """A trace learns a layer's number of rows from `out_indices`, of which nothing else is read."""
    m = open_map(op, recipe)
    rows = m.num_inputs if inverse else m.num_outputs
    if out_indices.shape[:1] != (rows,):
        raise ValueError(f"{op}: out_indices has shape {list(out_indices.shape)}, but the map gives {rows} rows")
    return m


@operator(
    "conv_map(Tensor indices, SymInt[] spatial_shape, int[] kernel_size, int[] stride, int[] padding, int[] dilation, "
    "int[] output_padding, SymInt batch_size, bool subm, bool transposed, Tensor? previous) -> (Tensor, Tensor)"
)
def conv_map(indices: Array, *arguments: Any) -> tuple[Array, Array | Tensor]:
    """`kernel_map` and `out_indices`. `previous` is not read: it makes a graph keep a map that may serve again."""
    geometry = _Geometry(*arguments[:-1])
    built, ndim = _find(indices, geometry), len(geometry.spatial_shape)
    # Every value fits in int32, since the library has accepted it.
    recipe = allocate((_INDICES.start + indices.size,), INT32)
    recipe[_UNUSED] = 0
    recipe[_SCALARS] = ndim, *geometry[6:]
    recipe[_AXES] = [size for sizes in geometry[:6] for size in (*sizes, *[0] * (4 - ndim))]
    recipe[_INDICES] = built.indices.ravel()
    attached(recipe)["built"] = built
    if geometry.subm:
        attached(indices).get("maps", {})[repr(geometry)] = built
        return recipe, built.indices
    sites = as_tensor(built.map.out_indices)
    vars(sites.untyped_storage())["maps"] = {}
    return recipe, sites


@fake(conv_map)
def _(indices: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    rows = indices.shape[0] if _Geometry(*arguments[:-1]).subm else torch.library.get_ctx().new_dynamic_size()
    shapes = (_INDICES.start + indices.numel(),), (rows, indices.shape[1])
    return tuple(indices.new_empty(shape, dtype=torch.int32) for shape in shapes)


def identity_map(rows: int) -> Any:
    """`conv_map` for a kernel of one tap, under which each row is its own output."""
    line = torch.nn.functional.pad(torch.arange(rows, dtype=torch.int32, device="cpu")[:, None], (1, 0))
    return conv_map(line, [MAX_ROWS], [1], [1], [0], [1], [0], 1, True, False, None)


# The backward pass can't keep a tensor that was made in inference mode.
kept_identity_map = lru_cache(8)(torch.inference_mode(False)(identity_map))


@operator("conv_pairs(Tensor kernel_map) -> (Tensor, Tensor, Tensor)")
def conv_pairs(kernel_map: Array) -> tuple[Array, ...]:
    """The input row, the output row and the tap of each pair, by output and then by tap. For plain PyTorch."""
    m = open_map("conv_pairs", kernel_map)
    inputs, places = m.pairs()
    return inputs.astype(INT64), *np.divmod(places.astype(INT64), np.prod(m.kernel_size))


@fake(conv_pairs)
def _(kernel_map: Tensor) -> tuple[Tensor, ...]:
    pairs = torch.library.get_ctx().new_dynamic_size()
    return tuple(kernel_map.new_empty(pairs, dtype=torch.int64) for _ in range(3))


def _on_sites(features: Tensor, indices: Tensor, expected: Tensor, message: str) -> Tensor:
    if indices.shape != expected.shape or (indices != expected).any():
        raise ValueError(message)
    return features.clone()


# The features, if their `indices` are as expected. A trace keeps this check, where it would drop an assertion.
on_sites = define("on_sites(Tensor features, Tensor indices, Tensor expected, str message) -> Tensor", _on_sites)
fake(on_sites)(lambda features, *_rest: torch.empty_like(features))
derive(on_sites, lambda *_all: (), lambda _kept, _needed, grad: (grad,), lambda _kept, change, *_rest: change)
