"""Calls of the NPU's five operators on generated inputs, for shapes that come without their data."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import deformable_aggregation, ger, graph_softmax, reduce_groups, subm_conv_grad_im2col
from .._arrays import BFLOAT16, FLOAT32, FLOATS, NUMBERS, Array, DType, Shape, dtype_name, empty
from ._profile import Signature, Skip

_MISFIT = "the shapes do not fit the operator"
# Values are drawn once and repeated, since no kernel's speed depends on them. A prime keeps rows from repeating.
_DISTINCT_VALUES = 65521
# Room for a few int64 temporaries for each index that is generated, and for the operator's workspace.
_INDEX_BYTES = 32

Call = Callable[[], object]


@dataclass(frozen=True)
class Assumptions:
    """What a shape does not tell. The defaults are Sparse4D's share of samples in view and ogbn-arxiv's degree."""

    in_view: float = 0.186
    nodes: int | None = None
    edges_per_node: int = 7
    reduce: str = "max"


@dataclass(frozen=True)
class Plan:
    """The cost of a call, known before anything is allocated."""

    dtype: str
    memory_bytes: int  # an upper estimate
    moved_bytes: int  # that one call must read and write
    assumed: str
    prepare: Callable[[], Call]


def values(shape: Shape, dtype: DType = FLOAT32) -> Array:
    block = _narrow(_rng().uniform(-4, 4, _DISTINCT_VALUES).astype(np.float32), dtype)
    result = empty(shape, dtype)
    flat = result.reshape(-1)
    for start in range(0, flat.size, block.size):
        flat[start : start + block.size] = block[: flat.size - start]
    return result


def plan(signature: Signature, assumptions: Assumptions) -> Plan:
    """Raises Skip if no such call can be made."""
    sizes = [size for shape in signature.inputs for size in shape]
    if min(sizes, default=1) < 0:
        raise Skip("a size is unknown (-1)")
    if 0 in sizes:
        raise Skip("an input is empty")
    if max(sizes, default=1) >> 63:
        raise Skip("a size does not fit 64 bits")
    return PLANNERS[signature.operator](signature, assumptions)


def _narrow(floats: Array, dtype: DType) -> Array:
    if dtype == BFLOAT16:
        return (floats.view(np.uint32) >> 16).astype(np.uint16).view(dtype)
    return floats.astype(dtype)


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _shapes(signature: Signature, *ranks: int) -> tuple[Shape, ...]:
    shapes = signature.inputs[: len(ranks)]
    if tuple(map(len, shapes)) != ranks:
        raise Skip(_MISFIT)
    return shapes


def _dtype(signature: Signature, position: int, types: Iterable[DType] = FLOATS) -> DType:
    if position >= len(signature.dtypes):
        raise Skip("there are fewer data types than inputs")
    name, known = signature.dtypes[position], {dtype_name(dtype): dtype for dtype in types}
    if name not in known:
        raise Skip(f"{signature.operator} has no {name} kernel")
    return known[name]


def _ger(signature: Signature, _assumptions: Assumptions) -> Plan:
    (rows,), (cols,), matrix = _shapes(signature, 1, 1, 2)
    if matrix != (rows, cols):
        raise Skip(_MISFIT)
    dtype = _dtype(signature, 0, NUMBERS)
    moved = (rows + cols + 2 * rows * cols) * dtype.itemsize

    def prepare() -> Call:
        x, y, a = (values(shape, dtype) for shape in signature.inputs[:3])
        return partial(ger, x, y, a, out=empty(matrix, dtype))

    return Plan(dtype_name(dtype), moved, moved, "", prepare)


def _softmax(signature: Signature, assumptions: Assumptions) -> Plan:
    if len(signature.inputs) < 2 or not signature.inputs[0]:
        raise Skip(_MISFIT)
    src, index = signature.inputs[:2]
    edges, heads = src[0], math.prod(src[1:])
    if math.prod(index) != edges:
        raise Skip(_MISFIT)
    dtype = _dtype(signature, 0)
    nodes = assumptions.nodes or max(1, edges // assumptions.edges_per_node)
    moved = edges * (2 * heads * dtype.itemsize + 4)

    def prepare() -> Call:
        targets = _rng().integers(nodes, size=edges, dtype=np.int32)
        return partial(graph_softmax, values(src, dtype), targets, num_nodes=nodes, out=empty(src, dtype))

    # The workspace holds a maximum and a sum for each head of each node.
    memory = moved + edges * _INDEX_BYTES + min(nodes, edges) * heads * 16
    return Plan(dtype_name(dtype), memory, moved, f"{nodes:,} nodes, edges in random order (--nodes)", prepare)


def _scatter(signature: Signature, assumptions: Assumptions) -> Plan:
    (points, channels), (voxels,), argsort = _shapes(signature, 2, 1, 1)
    if argsort != (points,):
        raise Skip(_MISFIT)
    dtype, reduce = _dtype(signature, 0), assumptions.reduce
    masked = reduce == "max"
    moved = (points + voxels) * (channels * dtype.itemsize + 4) + masked * points * ((channels + 7) // 8)

    def prepare() -> Call:
        starts = (np.arange(voxels) * points // voxels).astype(np.int32)
        order = _rng().permutation(points).astype(np.int32)
        feats, out = values((points, channels), dtype), empty((voxels, channels), dtype)
        return partial(reduce_groups, feats, starts, order, reduce, masked, out=out)

    assumed = f"{reduce}{' with its mask' if masked else ''}, equal voxels, points in random order (--reduce)"
    return Plan(dtype_name(dtype), moved + (points + voxels) * _INDEX_BYTES, moved, assumed, prepare)


def _pyramid(pixels: int, cameras: int, levels: int) -> tuple[Array, Array]:
    """Maps of Sparse4D's aspect, 4 by 11, that share `pixels`, each level a quarter of the one before."""
    shares = 0.25 ** np.arange(levels)
    areas = np.maximum(1, np.round(pixels // cameras * shares / shares.sum()))
    heights = np.maximum(1, np.sqrt(areas * 4 / 11).round())
    shapes = np.tile(np.stack([heights, areas // heights], -1), (cameras, 1, 1)).astype(np.int64)
    sizes = shapes.prod(-1)
    return shapes, np.minimum(sizes.cumsum().reshape(sizes.shape), pixels) - sizes


def _locations(shape: Shape, seen: int, dtype: DType) -> Array:
    """`seen` samples in view. An anchor's points lie close together, so a camera sees all of them or none."""
    batch, anchors, points, cameras, _ = shape
    rng = _rng()
    spread = rng.random(shape, np.float32) * np.float32(0.08)
    spread += rng.uniform(0.01, 0.91, (batch, anchors, 1, cameras, 2))
    order = rng.permutation(batch * anchors * cameras).reshape(batch, anchors, 1, cameras)
    spread[order * points + np.arange(points)[:, None] >= seen] = -1
    return _narrow(spread, dtype)


def _aggregation(signature: Signature, assumptions: Assumptions) -> Plan:
    features, maps, starts, location, weights = _shapes(signature, 3, 3, 2, 5, 6)
    batch, pixels, channels = features
    _, anchors, points, cameras, levels, groups = weights
    expected = ((cameras, levels, 2), (cameras, levels), (batch, anchors, points, cameras, 2), batch, 0)
    if (maps, starts, location, weights[0], channels % groups) != expected:
        raise Skip(_MISFIT)
    dtype, location_dtype, weights_dtype = (_dtype(signature, position) for position in (0, 3, 4))
    samples = batch * anchors * points * cameras
    seen = round(samples * assumptions.in_view)
    row_bytes = channels * dtype.itemsize
    always = samples * 2 * location_dtype.itemsize + batch * anchors * row_bytes
    weight_bytes = levels * groups * weights_dtype.itemsize

    def prepare() -> Call:
        return partial(
            deformable_aggregation,
            values(features, dtype),
            *_pyramid(pixels, cameras, levels),
            _locations(location, seen, location_dtype),
            values(weights, weights_dtype),
            out=empty((batch, anchors, channels), dtype),
        )

    memory = always + batch * pixels * row_bytes + samples * weight_bytes
    memory += 2 * _INDEX_BYTES * (samples + cameras * levels)
    moved = always + seen * (weight_bytes + levels * 4 * row_bytes)
    return Plan(dtype_name(dtype), memory, moved, f"{assumptions.in_view:.1%} of samples in view (--in-view)", prepare)


def _im2col(signature: Signature, _assumptions: Assumptions) -> Plan:
    (pairs,), places, (voxels, channels) = _shapes(signature, 1, 1, 2)
    if not signature.outputs or len(signature.outputs[0]) < 2:
        raise Skip("no output shape, which alone tells the kernel size")
    taps, rest = divmod(math.prod(signature.outputs[0]), voxels * channels)
    if places != (pairs,) or rest or pairs > voxels * taps:
        raise Skip(_MISFIT)
    dtype = _dtype(signature, 2)
    moved = voxels * (taps + 1) * channels * dtype.itemsize + pairs * 8

    def prepare() -> Call:
        index_type = np.int64 if voxels * taps >> 31 else np.int32
        valid: Array = np.sort(_rng().choice(voxels * taps, pairs, replace=False)).astype(index_type)
        neighbours = (valid // taps + valid % taps - taps // 2) % voxels
        grad_out, out = values((voxels, channels), dtype), empty((voxels, taps, channels), dtype)
        return partial(subm_conv_grad_im2col, neighbours, valid, grad_out, (taps, 1, 1), out=out)

    return Plan(
        dtype_name(dtype),
        moved + voxels * taps * 8 + pairs * _INDEX_BYTES,
        moved,
        f"{taps} taps, neighbours in nearby rows",
        prepare,
    )


PLANNERS: dict[str, Callable[[Signature, Assumptions], Plan]] = {
    "GerV2": _ger,
    "GraphSoftmax": _softmax,
    "DynamicScatter": _scatter,
    "DeformableAggregation": _aggregation,
    "SubmSparseConv3dGrad": _im2col,
}
