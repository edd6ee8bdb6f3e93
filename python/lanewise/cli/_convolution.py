"""The NPU's convolution kernels, in its own layouts. Weights are [k0, k1, k2, in, out], and pairs come in two forms:

table  [taps * voxels], the row that each voxel reads at each tap, or -1
runs   sorted places, each `input row * taps + tap`, and the offsets at which each output row's places start
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import lanewise as lw

from .._arrays import FLOAT16, FLOAT32, INT32, Array, native
from .._checks import Checks

_TYPES = FLOAT32, FLOAT16


class _Pairs(NamedTuple):
    inputs: Array
    taps: Array
    outputs: Array
    num_outputs: int  # each has a pair


def _require(check: Checks, name: str, array: Array, right: Array, rule: str, start: int = 0) -> None:
    """`right` judges the elements from `start` on."""
    if not right.all():
        at = start + int(right.argmin())
        raise check.error(f"{name}[{at}] is {array[at]}, but must {rule}")


def _from_table(check: Checks, table: Array, voxels: int, taps: int) -> _Pairs:
    name, centre = "indices_offset", taps // 2
    table = check.indices(name, np.ravel(table), (taps * voxels,))
    _require(check, name, table, (table >= -1) & (table < voxels), f"be -1 or a row below {voxels}")
    rows = table.reshape(taps, voxels)
    rule = "be the voxel's own row: it is at the centre tap of a table [taps, voxels]"
    _require(check, name, table, rows[centre] == np.arange(voxels), rule, centre * voxels)
    tap, outputs = np.nonzero(rows >= 0)
    return _Pairs(rows[tap, outputs], tap, outputs, voxels)


def _from_runs(check: Checks, voxels: int, taps: int, lists: dict[str, Array]) -> _Pairs:
    """`lists` are the offsets and the places, which each kernel names in its own way."""
    (name, offsets), (places_name, places) = ((key, check.indices(key, lists[key], ("pairs",))) for key in lists)
    if not len(offsets):
        raise check.error(f"{name} is empty, but must hold one offset more than there are output rows")
    offsets = offsets.astype(np.int64)
    right = (np.diff(offsets, prepend=-1) > 0) & (offsets <= len(places))
    _require(check, name, offsets, right, f"ascend within the {len(places)} elements of {places_name}")
    used = places[offsets[0] : offsets[-1]].astype(np.int64)
    rule = f"be one of the {voxels * taps} places of {voxels} rows and {taps} taps"
    _require(check, places_name, places, (used >= 0) & (used < voxels * taps), rule, offsets[0])
    outputs = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    if len(np.unique(outputs * taps + used % taps)) < len(used):
        raise check.error(f"{places_name} gives one output row two inputs at the same tap")
    return _Pairs(used // taps, used % taps, outputs, len(offsets) - 1)


def _operands(check: Checks, features: Array, weight: Array) -> tuple[int, int]:
    """The numbers of voxels and of taps."""
    weight = check.values("weight", weight, ("k0", "k1", "k2", "in_channels", "out_channels"), _TYPES)
    if not weight.size:
        raise check.error(f"weight has shape {list(weight.shape)}, which is empty")
    features = check.like("features", features, ("voxels", weight.shape[3]), "weight", weight)
    return len(features), check.count("weight", math.prod(weight.shape[:3]), "taps")


def _layer(features: Array, weight: Array, pairs: _Pairs) -> tuple[Array, Array, lw.ConvMap]:
    """Any pairs as a layer of ours: each pair is a site at (output row, tap), and the kernel spans a row of sites."""
    kernel = 1, math.prod(weight.shape[:3])
    sites = np.stack([np.zeros_like(pairs.taps), pairs.outputs, pairs.taps], axis=1)
    m = lw.conv_map(sites, (max(pairs.num_outputs, 1), kernel[1]), kernel, stride=kernel)
    return features[pairs.inputs], np.moveaxis(weight.reshape(*kernel, *weight.shape[3:]), -1, 0), m


def _gradients(check: Checks, grad_out: Array, features: Array, weight: Array, pairs: _Pairs) -> tuple[Array, Array]:
    """The weight's is float32."""
    grad_out = check.like("grad_out", grad_out, (pairs.num_outputs, weight.shape[4]), "weight", weight)
    layer = _layer(features.astype(FLOAT32), weight.astype(FLOAT32), pairs)
    by_pair, grad_weight, _ = lw.sparse_conv_backward(grad_out.astype(FLOAT32), *layer)
    with np.errstate(over="ignore"):
        grad_features = lw.scatter(by_pair, pairs.inputs, size=len(features)).astype(native(features.dtype))
    return grad_features, np.moveaxis(grad_weight, 0, -1).reshape(weight.shape)


def SubmSparseConv3dV3(
    features: Array,
    weight: Array,
    indices: Array | None = None,
    indices_offset: Array | None = None,
    out_spatial_shape: Sequence[int] | None = None,
    batch_size: int | None = None,
    with_key: bool | None = None,
) -> tuple[Array, ...]:
    """With a key it reads the table of an earlier layer. Without, it builds one, and gives that too."""
    check = Checks("SubmSparseConv3dV3")
    voxels, taps = _operands(check, features, weight)
    if with_key is not None and check.integer("with_key", with_key) > 1:
        raise check.error(f"with_key is {with_key!r}, but must be 0 or 1")
    if with_key or (with_key is None and indices_offset is not None and np.size(indices_offset)):
        if indices_offset is None:
            raise check.error("with_key is 1, which needs indices_offset")
        return (lw.sparse_conv(*_layer(features, weight, _from_table(check, indices_offset, voxels, taps))),)
    if indices is None:
        raise check.error("give indices, or else indices_offset with with_key=1")
    indices = check.indices("indices", indices, (voxels, 4))
    grid = indices[:, 1:].astype(np.int64).max(axis=0, initial=0) + 1
    if out_spatial_shape is not None:
        grid = check.integers("out_spatial_shape", out_spatial_shape, 3, 1)
    m = lw.conv_map(indices, grid, weight.shape[:3], subm=True, batch_size=batch_size)
    if m.num_duplicates:
        raise check.error(f"indices repeats {m.num_duplicates} voxels, for which the NPU's result is not defined")
    inputs, places = m.pairs()
    table = np.full((taps, voxels), -1, INT32)
    table[places % taps, places // taps] = inputs
    return lw.sparse_conv(features, np.moveaxis(weight, -1, 0), m), table.ravel()


def SubmSparseConv3dGradV2(features: Array, weight: Array, grad_out: Array, indices_offset: Array) -> tuple[Array, ...]:
    check = Checks("SubmSparseConv3dGradV2")
    pairs = _from_table(check, indices_offset, *_operands(check, features, weight))
    return _gradients(check, grad_out, features, weight, pairs)


def SparseConv3d(
    indices: Array,
    kernel_size: Sequence[int],
    out_spatial_shape: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
) -> tuple[Array, Array]:
    """For each input row and tap, the output's position in the flat grid or -1, and its coordinates or zeros."""
    check = Checks("SparseConv3d")
    indices = check.indices("indices", indices, ("voxels", 4)).astype(np.int64)
    # The kernel is launched with (batch, *grid, channels).
    sizes = np.ravel(out_spatial_shape).tolist()
    grid = check.integers("out_spatial_shape", sizes[1:4] if len(sizes) > 3 else out_spatial_shape, 3, 1)
    kernel, steps = check.integers("kernel_size", kernel_size, 3, 1), check.integers("stride", stride, 3, 1)
    check.count("kernel_size", math.prod(kernel), "taps")
    if indices.min(initial=0) < 0:
        raise check.error(f"indices holds {indices.min()}, but no coordinate may be negative")
    batch = int(indices[:, 0].max(initial=0)) + 1
    if batch * math.prod(grid) >> 31:
        raise check.error(f"out_spatial_shape is {list(grid)}, so {batch} such grids have more cells than int32 counts")
    reach = indices[:, None, 1:] + check.integers("padding", padding, 3, 0) - np.indices(kernel).reshape(3, -1).T
    cells, rest = np.divmod(reach.reshape(-1, 3), steps)
    hit = ((rest == 0) & (cells >= 0) & (cells < grid)).all(axis=1)
    sites = np.column_stack([indices[:, 0].repeat(math.prod(kernel)), cells]) * hit[:, None]
    return np.where(hit, np.ravel_multi_index(tuple(sites.T), (batch, *grid)), -1).astype(INT32), sites.astype(INT32)


def SparseMatmul(features: Array, weight: Array, unique_indices_offset: Array, former_sorted_indices: Array) -> Array:
    check = Checks("SparseMatmul")
    lists = {"unique_indices_offset": unique_indices_offset, "former_sorted_indices": former_sorted_indices}
    return lw.sparse_conv(*_layer(features, weight, _from_runs(check, *_operands(check, features, weight), lists)))


def SparseConv3dGrad(
    features: Array,
    weight: Array,
    grad_out: Array,
    former_sorted_indices: Array,
    indices_offset: Array,
    start_offset: int | None = None,
    end_offset: int | None = None,
) -> tuple[Array, Array]:
    check = Checks("SparseConv3dGrad")
    lists = {"indices_offset": indices_offset, "former_sorted_indices": former_sorted_indices}
    pairs = _from_runs(check, *_operands(check, features, weight), lists)
    for name, given, at in (("start_offset", start_offset, 0), ("end_offset", end_offset, -1)):
        if given is not None and check.integer(name, given) != indices_offset[at]:
            raise check.error(f"{name} is {given}, but indices_offset[{at}] is {indices_offset[at]}")
    grad_features, grad_weight = _gradients(check, grad_out, features, weight, pairs)
    with np.errstate(over="ignore"):
        return grad_features, grad_weight.astype(grad_features.dtype)


def SparseInverseConv3d(
    features: Array,
    indices: Array,
    unique_indices_offset: Array,
    sorted_idx_to_former_indices: Array,
    kernel_size: Sequence[int],
) -> Array:
    """Copies each row of a layer's output to the places that made it, as [voxels, taps * channels]."""
    check = Checks("SparseInverseConv3d")
    voxels = len(check.indices("indices", indices, ("voxels", 4)))
    taps = check.count("kernel_size", math.prod(check.integers("kernel_size", kernel_size, 3, 1)), "taps")
    lists = {
        "unique_indices_offset": unique_indices_offset,
        "sorted_idx_to_former_indices": sorted_idx_to_former_indices,
    }
    pairs = _from_runs(check, voxels, taps, lists)
    features = check.values("features", features, (pairs.num_outputs, "channels"), _TYPES)
    out = np.zeros((voxels, taps, features.shape[1]), native(features.dtype))
    out[pairs.inputs, pairs.taps] = features[pairs.outputs]
    return out.reshape(voxels, taps * features.shape[1])
