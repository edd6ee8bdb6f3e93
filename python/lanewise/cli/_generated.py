"""Calls of the NPU's operators on generated inputs, for shapes that come without their data."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

import lanewise as lw

from .._arrays import BFLOAT16, FLOAT32, FLOATS, NUMBERS, Array, DType, Shape, dtype_name, empty
from ._profile import Signature, Skip

_MISFIT = "the shapes do not fit the operator"
# Values are drawn once and repeated, since no kernel's speed depends on them. A prime keeps rows from repeating.
_DISTINCT_VALUES = 65521
# Room for a few int64 temporaries for each index that is generated, and for the operator's workspace.
_INDEX_BYTES = 32
# Room for the inputs, their gradients, and float32 sums of 16-bit ones.
_GRADIENT_ROOM = 4
_LOWEST_DENSITY = 1e-4

Call = Callable[[], object]


@dataclass(frozen=True)
class Assumptions:
    """What a shape does not tell. The defaults are Sparse4D's share of samples in view and ogbn-arxiv's degree."""

    in_view: float = 0.186
    nodes: int | None = None
    edges_per_node: int = 7
    reduce: str = "max"
    occupied: float = 0.3  # the levels of a LiDAR scan have 7 to 10 pairs a voxel, of 27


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
    """The first inputs. Later ones may be empty."""
    shapes = signature.inputs[: len(ranks)]
    if any(0 in shape for shape in shapes):
        raise Skip("an input is empty")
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
        return partial(lw.ger, x, y, a, out=empty(matrix, dtype))

    return Plan(dtype_name(dtype), moved, moved, "", prepare)


def _softmax(signature: Signature, assumptions: Assumptions) -> Plan:
    if len(signature.inputs) < 2 or not signature.inputs[0]:
        raise Skip(_MISFIT)
    src, index = _shapes(signature, *map(len, signature.inputs[:2]))
    edges, heads = src[0], math.prod(src[1:])
    if math.prod(index) != edges:
        raise Skip(_MISFIT)
    dtype = _dtype(signature, 0)
    nodes = assumptions.nodes or max(1, edges // assumptions.edges_per_node)
    moved = edges * (2 * heads * dtype.itemsize + 4)

    def prepare() -> Call:
        targets = _rng().integers(nodes, size=edges, dtype=np.int32)
        return partial(lw.graph_softmax, values(src, dtype), targets, num_nodes=nodes, out=empty(src, dtype))

    # The workspace holds a maximum and a sum for each head of each node.
    memory = moved + edges * _INDEX_BYTES + min(nodes, edges) * heads * 16
    return Plan(dtype_name(dtype), memory, moved, f"{nodes:,} nodes, edges in random order (--nodes)", prepare)


def _softmax_backward(signature: Signature, _assumptions: Assumptions) -> Plan:
    (edges,), output, grad_out, (nodes, heads) = _shapes(signature, 1, 2, 2, 2)
    if not output == grad_out == (edges, heads):
        raise Skip(_MISFIT)
    dtype = _dtype(signature, 1)
    moved = edges * (3 * heads * dtype.itemsize + 4)

    def prepare() -> Call:
        targets = _rng().integers(nodes, size=edges, dtype=np.int32)
        return partial(
            lw.graph_softmax_backward, values(output, dtype), values(output, dtype), targets, num_nodes=nodes
        )

    memory = moved + edges * _INDEX_BYTES + min(nodes, edges) * heads * 16
    return Plan(dtype_name(dtype), memory, moved, "edges in random order", prepare)


def _scatter(signature: Signature, assumptions: Assumptions, backward: bool = False) -> Plan:
    (rows, channels), (voxels,), (points,) = _shapes(signature, 2, 1, 1)
    if rows != (voxels if backward else points):
        raise Skip(_MISFIT)
    dtype, reduce = _dtype(signature, 0), assumptions.reduce
    masked = reduce == "max"
    moved = (points + voxels) * (channels * dtype.itemsize + 4) + masked * points * ((channels + 7) // 8)

    def prepare() -> Call:
        starts = (np.arange(voxels, dtype=np.int64) * points // voxels).astype(np.int32)
        order = _rng().permutation(points).astype(np.int32)
        feats, out = values((points, channels), dtype), empty((voxels, channels), dtype)
        forward = partial(lw.reduce_groups, feats, starts, order, reduce, masked, out=out)
        if not backward:
            return forward
        results = forward()
        return partial(lw.reduce_groups_backward, out, starts, order, reduce, results[1] if masked else None)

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


def _aggregation(signature: Signature, assumptions: Assumptions, backward: bool = False) -> Plan:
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
        arrays = values(features, dtype), *_pyramid(pixels, cameras, levels)
        inputs = *arrays, _locations(location, seen, location_dtype), values(weights, weights_dtype)
        if backward:
            return partial(lw.deformable_aggregation_backward, values((batch, anchors, channels), dtype), *inputs)
        return partial(lw.deformable_aggregation, *inputs, out=empty((batch, anchors, channels), dtype))

    memory = always + batch * pixels * row_bytes + samples * weight_bytes
    memory += 2 * _INDEX_BYTES * (samples + cameras * levels)
    moved = always + seen * (weight_bytes + levels * 4 * row_bytes)
    if backward:
        moved += batch * pixels * row_bytes + samples * (2 * location_dtype.itemsize + weight_bytes)
        memory *= _GRADIENT_ROOM
    return Plan(dtype_name(dtype), memory, moved, f"{assumptions.in_view:.1%} of samples in view (--in-view)", prepare)


def _attention(signature: Signature, _assumptions: Assumptions, backward: bool = False) -> Plan:
    value, maps, (levels,), location, weights = _shapes(signature, 4, 2, 1, 6, 5)
    batch, pixels, heads, channels = value
    _, queries, _, room, points = weights
    if (maps, location, weights[0], weights[2]) != ((levels, 2), (*weights, 2), batch, heads) or room < levels:
        raise Skip(_MISFIT)
    # The NPU ignores the samples of levels that have no map.
    weights = batch, queries, heads, levels, points
    dtype, samples, out = _dtype(signature, 0), math.prod(weights), (batch, queries, heads * channels)
    input_bytes = (math.prod(value) + 3 * samples) * dtype.itemsize
    moved = (math.prod(out) + samples * (3 + 4 * channels)) * dtype.itemsize + backward * input_bytes

    def prepare() -> Call:
        shapes, starts = _pyramid(pixels, 1, levels)
        places = _rng().random((*weights, 2), np.float32) * np.float32(0.08)
        places += _rng().uniform(0.01, 0.91, (batch, queries, 1, 1, 1, 2))
        inputs = values(value, dtype), shapes[0], starts[0], _narrow(places, dtype), values(weights, dtype)
        if backward:
            return partial(lw.deformable_attention_backward, values(out, dtype), *inputs)
        return partial(lw.deformable_attention, *inputs)

    memory = input_bytes + math.prod(out) * dtype.itemsize + samples * _INDEX_BYTES
    memory *= _GRADIENT_ROOM if backward else 1
    return Plan(dtype_name(dtype), memory, moved, "a query's samples close together, queries in random order", prepare)


def _sites(voxels: int, density: float) -> tuple[Array, Shape]:
    """Ascending voxels at random in a cube, and its sides."""
    grid = (math.ceil((voxels / max(density, _LOWEST_DENSITY)) ** (1 / 3)),) * 3
    cells = np.sort(_rng().choice(math.prod(grid), voxels, replace=False))
    return np.stack(np.unravel_index(cells, (1, *grid)), axis=1).astype(np.int32), grid


def _convolution(signature: Signature, assumptions: Assumptions, subm: bool, backward: bool = False) -> Plan:
    # The third input is the gradient, or the voxels' coordinates, or the offsets of the output rows.
    features, weight, third = _shapes(signature, 2, 5, 2 if subm or backward else 1)
    (voxels, channels), kernel, width = features, weight[:3], weight[4]
    outputs, taps = third[0] - (len(third) == 1), math.prod(kernel)
    if weight[3] != channels or (subm and outputs != voxels) or (backward and third[1] != width):
        raise Skip(_MISFIT)
    dtype, stride = _dtype(signature, 0), tuple(1 if subm else min(size, 2) for size in kernel)
    builds_map = subm and not backward and (voxels * taps,) not in signature.inputs[3:4]
    if subm:
        density, pairs = assumptions.occupied, round(voxels * (1 + (taps - 1) * assumptions.occupied))
        assumed = (
            f"{density:.1%} of neighbours exist (--occupied), {'with' if builds_map else 'without'} building the map"
        )
    else:
        stride = stride if outputs * math.prod(stride) <= voxels * taps else (1, 1, 1)
        # The sparser the voxels, the more outputs each of them makes.
        shares = np.geomspace(1, _LOWEST_DENSITY, 200)
        density = np.interp(outputs / voxels, (1 - (1 - shares) ** taps) / (math.prod(stride) * shares), shares).item()
        pairs = voxels * taps // math.prod(stride)
        assumed = f"stride {'x'.join(map(str, stride))}, voxels that give about as many outputs"
    layer_bytes = (voxels * channels + math.prod(weight)) * dtype.itemsize
    moved = (1 + backward) * layer_bytes + outputs * width * dtype.itemsize + pairs * 4

    def prepare() -> Call:
        padding = [(size - 1) // 2 for size in kernel]
        build = partial(lw.conv_map, *_sites(voxels, density), kernel, stride=stride, padding=padding, subm=subm)
        m, layer = build(), (values(features, dtype), values((width, *kernel, channels), dtype))
        if backward:
            return partial(lw.sparse_conv_backward, values((m.num_outputs, width), dtype), *layer, m)
        return (lambda: lw.sparse_conv(*layer, build())) if builds_map else partial(lw.sparse_conv, *layer, m)

    memory = _GRADIENT_ROOM * moved + (voxels + outputs) * (taps + 16) * _INDEX_BYTES
    return Plan(dtype_name(dtype), memory, moved, assumed, prepare)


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
        return partial(lw.subm_conv_grad_im2col, neighbours, valid, grad_out, (taps, 1, 1), out=out)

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
    "GraphSoftmaxGrad": _softmax_backward,
    "DynamicScatter": _scatter,
    "DynamicScatterGrad": partial(_scatter, backward=True),
    "DeformableAggregation": _aggregation,
    "DeformableAggregationGrad": partial(_aggregation, backward=True),
    "MultiScaleDeformableAttn": _attention,
    "MultiScaleDeformableAttnGrad": partial(_attention, backward=True),
    "SubmSparseConv3dGrad": _im2col,
    "SubmSparseConv3dV3": partial(_convolution, subm=True),
    "SubmSparseConv3dGradV2": partial(_convolution, subm=True, backward=True),
    "SparseMatmul": partial(_convolution, subm=False),
    "SparseConv3dGrad": partial(_convolution, subm=False, backward=True),
}
