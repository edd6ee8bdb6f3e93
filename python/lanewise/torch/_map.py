"""Kernel maps in PyTorch's graphs, where one node builds a map and every layer that shares it reads a tensor.

The C library trusts a map's body, and anyone can edit a tensor or save it. So the tensor holds only a recipe: a random
token, the geometry and the indices, as int32. The map stays here under that token for as long as the tensor lives, and
a copy that outlives it or reaches another process has the map built again. Pickles and exported programs may hold
recipes, so their layout never changes.
"""

import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _map as numpy_layer
from .._arrays import INT32, Array
from .._map import ConvMap
from ._bridge import operator

# The parts of a recipe. The six per-axis settings have four places each.
_TOKEN, _SCALARS, _AXES, _INDICES = slice(0, 4), slice(4, 8), slice(8, 32), slice(32, None)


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


_built: dict[bytes, tuple[_Geometry, ConvMap]] = {}


def _write_recipe(indices: Array, geometry: _Geometry, m: ConvMap) -> Array:
    """Every value fits in int32, since the library has accepted it."""
    token, ndim = os.urandom(16), len(geometry.spatial_shape)
    recipe = np.empty(_INDICES.start + indices.size, INT32)
    recipe[_TOKEN] = np.frombuffer(token, INT32)
    recipe[_SCALARS] = ndim, *geometry[6:]
    recipe[_AXES] = [size for sizes in geometry[:6] for size in (*sizes, *[0] * (4 - ndim))]
    recipe[_INDICES].reshape(indices.shape)[:] = indices
    _built[token] = geometry, m
    weakref.finalize(recipe, _built.pop, token)
    return recipe


def _find(recipe: Array) -> tuple[_Geometry, ConvMap] | None:
    return _built.get(recipe[_TOKEN].tobytes()) if recipe.ndim == 1 else None


def open_map(op: str, recipe: Array) -> ConvMap:
    """The map that a `kernel_map` argument stands for."""
    if known := _find(recipe):
        return known[1]
    if recipe.dtype == INT32 and recipe.ndim == 1 and len(recipe) >= _INDICES.start:
        ndim, *scalars = recipe[_SCALARS].tolist()
        if 1 <= ndim <= 4 and len(recipe[_INDICES]) % (1 + ndim) == 0:
            geometry = _Geometry(*recipe[_AXES].reshape(6, 4)[:, :ndim].tolist(), *scalars)
            return numpy_layer.conv_map(recipe[_INDICES].reshape(-1, 1 + ndim), **geometry._asdict())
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
def conv_map(indices: Array, *arguments: Any) -> tuple[Array, Array]:
    """`kernel_map` and `out_indices`. A submanifold map `previous` is reused if it has these very indices."""
    *settings, previous = arguments
    geometry = _Geometry(*settings)
    known = _find(previous) if geometry.subm and previous is not None else None
    if known and known[0] == geometry and np.array_equal(out_indices := known[1].out_indices, indices):
        return _write_recipe(indices, *known), out_indices
    m = numpy_layer.conv_map(indices, **geometry._asdict())
    return _write_recipe(indices, geometry, m), m.out_indices


@conv_map.register_fake
def _(indices: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    rows = indices.shape[0] if _Geometry(*arguments[:-1]).subm else torch.library.get_ctx().new_dynamic_size()
    shapes = (_INDICES.start + indices.numel(),), (rows, indices.shape[1])
    return tuple(indices.new_empty(shape, dtype=torch.int32) for shape in shapes)
