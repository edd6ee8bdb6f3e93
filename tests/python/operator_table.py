"""Every operator, said once. The NumPy, PyTorch and ONNX tests all read this table, which needs NumPy alone.

An entry is a reference under `@operator`, a function under `@cases` that draws valid arguments, and one under
`@NAME.gradients` if PyTorch differentiates it.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial, wraps

import numpy as np

import lanewise as lw

BOTH = (False, True)
CASES = {}


@dataclass(eq=False)
class Operator:
    # Plain NumPy, under the function's name and arguments. Values that take the inputs' type come out as float64.
    reference: object
    # By default, the function of `lanewise` that has the reference's name.
    function: object = None
    dtypes: tuple = ("float32", "float16", "bfloat16")
    # For an index array, values that it may not be filled with.
    outside: dict = field(default_factory=dict)
    # The argument that may also be `out`.
    in_place: str = ""
    # Whether the order of its sums, which is free, decides between an infinity and NaN.
    any_order: bool = False
    # "function" if `lanewise.torch` has it, "operator" if only `torch.ops.lanewise` does, or None.
    # A test may put a function of the case's tensors here.
    torch: object = "function"
    # What PyTorch calls the function or an argument, if not the same.
    renamed: dict = field(default_factory=dict)
    # The type of PyTorch's integer results, if not the reference's: a type's name, or an argument's.
    index_type: str = ""
    # From one result's gradient and the arguments, a dict of their gradients. And whether those have one too.
    derivative: object = None
    of_result: int = 0
    twice: bool = False
    # The ONNX node and its inputs in order. The other arguments are attributes.
    onnx: str | None = None

    def __post_init__(self):
        self.name = self.reference.__name__
        self.function = self.function or getattr(lw, self.name)

    def gradients(self, derivative):
        self.derivative = derivative


def operator(**facts):
    return partial(Operator, **facts)


def cases(prefix, **options):
    """Adds a case for each combination of the options. The function takes a `Draw` of numpy_cases.py and those."""

    def add(maker):
        for values in itertools.product(*options.values()):
            chosen = dict(zip(options, values, strict=True))
            CASES[",".join([prefix, *(f"{key}={value}" for key, value in chosen.items())])] = partial(maker, **chosen)
        return maker

    return add


def wide(array):
    return np.asarray(array).astype(np.float64)


def whole(array):
    return np.asarray(array).astype(np.int64)


def _runs(ptr):
    """The run that each row is in."""
    return np.repeat(np.arange(len(ptr) - 1), np.diff(whole(ptr)))


# The rank-1 update


@operator(in_place="a", twice=True, onnx="Ger x,y,a")
def ger(x, y, a=None, alpha=1.0):
    if x.dtype.kind == "i":
        return (np.outer(whole(x), whole(y)) * int(alpha) + (0 if a is None else a)).astype(x.dtype.name)
    return np.outer(wide(x), np.float32(float(alpha)) * wide(y)) + (0 if a is None else wide(a))


@ger.gradients
def _(grad, x, y, a, alpha):
    return {"x": alpha * grad @ wide(y), "y": alpha * wide(x) @ grad, "a": grad.sum(0) if np.ndim(a) == 1 else grad}


@cases("ger", alpha=[1.0])
@cases("ger", with_a=BOTH)
def _(draw, with_a=False, alpha=-0.5):
    x, y = draw.values(draw.rows), draw.values(draw.size(19))
    return ger, {"x": x, "y": y, "a": draw.values(len(x), len(y)) if with_a else None, "alpha": alpha}


# Graph softmax


def _per_node(ufunc, start, values, index, ptr):
    """Each edge's view of its node's total."""
    ids = _runs(ptr) if index is None else whole(index)
    nodes = np.unique(ids, return_inverse=True)[1]
    totals = np.full(values.shape, start, np.float64)
    ufunc.at(totals, nodes, values)
    return totals[nodes]


@operator(
    outside={"index": (-1, 99), "ptr": (-1, 99)},
    in_place="src",
    renamed={"graph_softmax": "softmax"},
    twice=True,
    onnx="GraphSoftmax src,index,ptr",
)
def graph_softmax(src, index=None, ptr=None, num_nodes=None):
    exps = np.exp(wide(src) - _per_node(np.maximum, -np.inf, wide(src), index, ptr))
    return exps / _per_node(np.add, 0, exps, index, ptr)


@operator(outside={"index": (-1,), "ptr": (-1, 99)}, torch="operator")
def graph_softmax_backward(grad_out, output, index=None, ptr=None, num_nodes=None):
    return wide(output) * (grad_out - _per_node(np.add, 0, wide(output) * grad_out, index, ptr))


@graph_softmax.gradients
def _(grad, src, **groups):
    return {"src": graph_softmax_backward.reference(grad, graph_softmax.reference(src, **groups), **groups)}


@graph_softmax_backward.gradients
def _(grad, grad_out, output, index=None, ptr=None):
    mean, mean_out = (_per_node(np.add, 0, wide(output) * each, index, ptr) for each in (grad, grad_out))
    return {"grad_out": output * (grad - mean), "output": grad * (grad_out - mean_out) - grad_out * mean}


@cases("softmax", by=("index", "ptr"), backward=BOTH)
@cases("softmax", heads=((), (2, 4)))
def _(draw, by="index", heads=None, backward=False):
    nodes, shape = draw.size(6, 1) + 1, (draw.rows, *((draw.size(5),) if heads is None else heads))
    src, index = draw.values(*shape), draw.integers(0, nodes - 1, draw.rows)
    groups = {"index": index}
    if by == "ptr":
        groups = {"ptr": np.searchsorted(np.sort(index), np.arange(nodes + 1)).astype(np.int32)}
    if not backward:
        return graph_softmax, {"src": src, **groups, "num_nodes": nodes}
    output = draw.cast(graph_softmax.reference(src, **groups))
    return graph_softmax_backward, {"grad_out": draw.values(*shape), "output": output, **groups}


# Dynamic scatter

_COORS, _GROUPING = {"coors": (2**32 + 1,)}, {"prefix_sum": (-1, 99), "argsort": (-1, 0)}


@operator(outside=_COORS, onnx="GroupPoints coors")
def group_points(coors):
    coors = whole(coors)
    kept = (coors >= 0).all(1)
    voxel_coors = np.array(sorted(set(map(tuple, coors[kept]))), np.int64).reshape(-1, coors.shape[1])
    groups = [np.flatnonzero(~kept), *(np.flatnonzero((coors == voxel).all(1)) for voxel in voxel_coors)]
    assert voxel_coors.max(initial=0) < 2**31
    return tuple(a.astype(np.int32) for a in (np.cumsum([*map(len, groups)])[:-1], np.concatenate(groups), voxel_coors))


def _groups(prefix_sum, argsort):
    """The voxels that are not empty, with their rows."""
    assert sorted(argsort) == list(range(len(argsort)))
    assert (np.diff([0, *whole(prefix_sum), len(argsort)]) >= 0).all()
    return [(voxel, rows) for voxel, rows in enumerate(np.split(whole(argsort), whole(prefix_sum))[1:]) if len(rows)]


@operator(outside=_GROUPING, onnx="DynamicScatter feats,prefix_sum,argsort")
def reduce_groups(feats, prefix_sum, argsort, reduce="max", return_mask=False):
    channels = feats.shape[1]
    out, winners = np.zeros((len(prefix_sum), channels)), np.zeros(feats.shape, bool)
    for voxel, rows in _groups(prefix_sum, argsort):
        out[voxel] = getattr(np, reduce)(wide(feats[rows]), 0)
        winners[rows[wide(feats[rows]).argmax(0)], np.arange(channels)] = True
    return (out, np.packbits(winners, axis=1, bitorder="little")) if return_mask else out


@reduce_groups.gradients
def _(grad, feats, prefix_sum, argsort, reduce, return_mask=False):
    mask = reduce_groups.reference(feats, prefix_sum, argsort, return_mask=True)[1]
    return {"feats": reduce_groups_backward.reference(grad, prefix_sum, argsort, reduce, mask)}


_with_mask = replace(reduce_groups, torch="operator")


@operator(outside=_GROUPING, torch="operator")
def reduce_groups_backward(grad_out, prefix_sum, argsort, reduce="max", compare_mask=None):
    channels = grad_out.shape[1]
    grad = np.zeros((len(argsort), channels))
    for voxel, rows in _groups(prefix_sum, argsort):
        grad[rows] = wide(grad_out[voxel]) / (len(rows) if reduce == "mean" else 1)
    if reduce == "max":
        grad[np.unpackbits(compare_mask, axis=1, bitorder="little")[:, :channels] == 0] = 0
    return grad


@operator(outside=_COORS, renamed={"reduce": "reduce_type"}, index_type="coors")
def dynamic_scatter(feats, coors, reduce="max"):
    prefix_sum, argsort, voxel_coors = group_points.reference(coors)
    return reduce_groups.reference(feats, prefix_sum, argsort, reduce), voxel_coors


@dynamic_scatter.gradients
def _(grad, feats, coors, reduce):
    return reduce_groups.derivative(grad, feats, *group_points.reference(coors)[:2], reduce)


@cases("scatter", step=("group", "mask"))
@cases("scatter", step=("both", "reduce", "backward"), reduce=("max", "sum", "mean"))
def _(draw, step, reduce="max"):
    feats, coors = draw.values(draw.rows, draw.size(11)), draw.integers(-1, 3, draw.rows, draw.size(2, 1, 4))
    prefix_sum, argsort, _ = group_points.reference(coors)
    grouping = {"prefix_sum": prefix_sum, "argsort": argsort, "reduce": reduce}
    if step == "backward":
        mask = reduce_groups.reference(feats, **grouping, return_mask=True)[1] if reduce == "max" else None
        grad = draw.values(len(prefix_sum), feats.shape[1])
        return reduce_groups_backward, {"grad_out": grad, **grouping, "compare_mask": mask}
    return {
        "group": (group_points, {"coors": coors}),
        "both": (dynamic_scatter, {"feats": feats, "coors": coors, "reduce": reduce}),
        "reduce": (reduce_groups, {"feats": feats, **grouping}),
        "mask": (_with_mask, {"feats": feats, **grouping, "return_mask": True}),
    }[step]


# Deformable aggregation

_MAPS = {"spatial_shape": (99,), "scale_start_index": (-1, 999)}


def _bilinear(location, shape, start):
    """For each corner inside the map: its pixel, its share, and the share's slopes."""
    (height, width), start = whole(shape), int(start)
    u, v = wide(location * np.float32([width, height]) - np.float32(0.5))
    for down, right in np.ndindex(2, 2):
        row, col = np.floor(v) + down, np.floor(u) + right
        if 0 <= row < height and 0 <= col < width:
            along_x, along_y = 1 - abs(u - col), 1 - abs(v - row)
            slopes = np.array([(2 * right - 1) * width * along_y, (2 * down - 1) * height * along_x])
            yield start + int(row * width + col), along_x * along_y, slopes


def _corners(spatial_shape, scale_start_index, sampling_location):
    """Each with the place of its weights."""
    for sample in map(tuple, np.argwhere(((sampling_location > 0) & (sampling_location < 1)).all(-1))):
        for level, its_map in enumerate(zip(spatial_shape[sample[-1]], scale_start_index[sample[-1]], strict=True)):
            for pixel, *shares in _bilinear(sampling_location[sample], *its_map):
                yield (*sample, level), (sample[0], pixel), *shares


@operator(
    outside=_MAPS,
    any_order=True,
    renamed={"features": "mc_ms_feat"},
    twice=True,
    onnx="DeformableAggregation features,spatial_shape,scale_start_index,sampling_location,weights",
)
def deformable_aggregation(features, spatial_shape, scale_start_index, sampling_location, weights):
    channels, groups = features.shape[-1], weights.shape[-1]
    out = np.zeros((*weights.shape[:2], channels))
    for place, pixel, share, _ in _corners(spatial_shape, scale_start_index, sampling_location):
        out[place[:2]] += share * np.repeat(wide(weights[place]), channels // max(groups, 1)) * features[pixel]
    return out


@operator(outside=_MAPS, any_order=True, torch="operator")
def deformable_aggregation_backward(grad_out, features, spatial_shape, scale_start_index, sampling_location, weights):
    groups = weights.shape[-1]
    width = features.shape[-1] // max(groups, 1)
    grad_features, grad_location, grad_weights = (np.zeros(a.shape) for a in (features, sampling_location, weights))
    for place, pixel, share, slopes in _corners(spatial_shape, scale_start_index, sampling_location):
        grad, weight = wide(grad_out[place[:2]]), np.repeat(wide(weights[place]), width)
        grad_features[pixel] += share * weight * grad
        grad_weights[place] += share * (grad * features[pixel]).reshape(groups, width).sum(1)
        grad_location[place[:-1]] += slopes * (grad * features[pixel] * weight).sum()
    return grad_features, *_beside(features, (grad_location, sampling_location), (grad_weights, weights))


def _beside(features, *sides):
    """Gradients of inputs that may be float32 beside float16 features."""
    return (grad if like.itemsize == features.itemsize else grad.astype(np.float32) for grad, like in sides)


@deformable_aggregation.gradients
def _(grad, **arguments):
    gradients = deformable_aggregation_backward.reference(grad, **arguments)
    return dict(zip(("features", "sampling_location", "weights"), gradients, strict=True))


@cases("aggregation", float32_location=[True])
@cases("aggregation", backward=BOTH)
def _(draw, backward=False, float32_location=False):
    batch, points, cameras, levels = (draw.size(2, 0, 2) for _ in range(4))
    anchors, groups = (draw.rows + 7) // 8, draw.size(3, 1, 4)
    channels = groups * draw.size(4, 0, 17)
    shapes = draw.integers(1, 6, cameras, levels, 2)
    areas = shapes.prod(-1, dtype=np.int32)
    features = draw.values(batch, areas.sum(), channels)
    location = draw.rng.uniform(-0.1, 1.1, (batch, anchors, points, cameras, 2))
    arguments = {
        "features": features,
        "spatial_shape": shapes,
        "scale_start_index": areas.cumsum(dtype=np.int32).reshape(areas.shape) - areas,
        "sampling_location": location.astype(np.float32) if float32_location else draw.cast(location),
        "weights": draw.values(batch, anchors, points, cameras, levels, groups),
    }
    if backward:
        return deformable_aggregation_backward, {"grad_out": draw.values(batch, anchors, channels), **arguments}
    return deformable_aggregation, arguments


# Deformable attention

ATTENTION = {"outside": {"spatial_shapes": (99,), "level_start_index": (-1, 999)}, "any_order": True}


def _attended(spatial_shapes, level_start_index, sampling_locations):
    for place in np.ndindex(sampling_locations.shape[:5]):
        batch, _, head, level, _ = place
        for pixel, *shares in _bilinear(sampling_locations[place], spatial_shapes[level], level_start_index[level]):
            yield place, (batch, pixel, head), *shares


@operator(
    **ATTENTION,
    twice=True,
    onnx="DeformableAttention value,spatial_shapes,level_start_index,sampling_locations,attention_weights",
)
def deformable_attention(value, spatial_shapes, level_start_index, sampling_locations, attention_weights):
    out = np.zeros((*attention_weights.shape[:2], *value.shape[2:]))
    for place, pixel, share, _ in _attended(spatial_shapes, level_start_index, sampling_locations):
        out[place[:3]] += share * wide(attention_weights[place]) * wide(value[pixel])
    return out.reshape(*out.shape[:2], value.shape[2] * value.shape[3])


@operator(**ATTENTION, torch="operator")
def deformable_attention_backward(
    grad_out, value, spatial_shapes, level_start_index, sampling_locations, attention_weights
):
    grad_value, grad_locations, grad_weights = (
        np.zeros(a.shape) for a in (value, sampling_locations, attention_weights)
    )
    grad_out = wide(grad_out).reshape(*grad_out.shape[:2], *value.shape[2:])
    for place, pixel, share, slopes in _attended(spatial_shapes, level_start_index, sampling_locations):
        grad, weight = grad_out[place[:3]], wide(attention_weights[place])
        grad_value[pixel] += share * weight * grad
        grad_weights[place] += share * (grad * value[pixel]).sum()
        grad_locations[place] += slopes * weight * (grad * value[pixel]).sum()
    return grad_value, *_beside(value, (grad_locations, sampling_locations), (grad_weights, attention_weights))


@deformable_attention.gradients
def _(grad, **arguments):
    gradients = deformable_attention_backward.reference(grad, **arguments)
    return dict(zip(("value", "sampling_locations", "attention_weights"), gradients, strict=True))


@cases("attention", float32_locations=[True])
@cases("attention", backward=BOTH)
def _(draw, backward=False, float32_locations=False):
    batch, heads, levels, points = (draw.size(2, 0, 2) for _ in range(4))
    queries, channels, shapes = (draw.rows + 7) // 8, draw.size(4, 0, 17), draw.integers(1, 6, levels, 2)
    areas = shapes.prod(-1, dtype=np.int32)
    locations = draw.rng.uniform(-0.3, 1.3, (batch, queries, heads, levels, points, 2))
    arguments = {
        "value": draw.values(batch, areas.sum(), heads, channels),
        "spatial_shapes": shapes,
        "level_start_index": areas.cumsum(dtype=np.int32) - areas,
        "sampling_locations": locations.astype(np.float32) if float32_locations else draw.cast(locations),
        "attention_weights": draw.values(*locations.shape[:5]),
    }
    if backward:
        return deformable_attention_backward, {"grad_out": draw.values(batch, queries, heads * channels), **arguments}
    return deformable_attention, arguments


# Kernel maps. PyTorch and ONNX build one for each case that takes an `m`.

KINDS = ("subm", "regular", "transposed")
_SITES = {"indices": (-1, 99, 2**32)}


@wraps(lw.conv_map)
def _map_as_arrays(**arguments):
    m = lw.conv_map(**arguments)
    assert (m.num_outputs, m.num_pairs) == (len(m.out_indices), len(m.pairs()[0]))
    return np.array(m.out_shape, np.int64), m.out_indices, *m.pairs()


@operator(function=_map_as_arrays, outside=_SITES, torch=None)
def conv_map(
    indices,
    spatial_shape,
    kernel_size,
    stride=1,
    padding=0,
    dilation=1,
    subm=False,
    transposed=False,
    output_padding=0,
    batch_size=None,
):
    """A map's `out_shape` and `out_indices`, and both results of its `pairs()`."""
    indices, grid = whole(indices), whole(spatial_shape)
    assert (indices >= 0).all()
    assert (indices < [2**31 if batch_size is None else batch_size, *grid]).all()
    kernel = np.broadcast_to(whole(kernel_size), grid.shape)
    reach = (kernel - 1) * whole(dilation)
    stride, padding = (1, reach // 2) if subm else (whole(stride), whole(padding))
    shape = (grid + 2 * padding - reach - 1) // stride + 1
    if transposed:
        shape = (grid - 1) * stride - 2 * padding + reach + 1 + whole(output_padding)

    shifts = np.indices(kernel).reshape(len(grid), -1, 1).transpose(1, 2, 0) * whole(dilation) - padding
    places, rest = indices[:, 1:] * stride + shifts, 0
    if not transposed:
        places, rest = np.divmod(indices[:, 1:] - shifts, stride)
    found = defaultdict(list)
    for tap, row in np.argwhere(((rest == 0) & (places >= 0) & (places < shape)).all(-1)).tolist():
        found[(indices[row, 0], *places[tap, row])].append((tap, row))

    sites = list(map(tuple, indices)) if subm else sorted(found)
    pairs = []
    for out, site in enumerate(sites):
        inputs = found[site]
        if subm:  # The first row stands for a repeated site, but each row is its own centre.
            inputs = sorted({**dict(inputs[::-1]), len(shifts) // 2: out}.items())
        pairs += [(row, out * len(shifts) + tap) for tap, row in inputs]
    return (
        shape.astype(np.int64),
        np.array(sites, np.int32).reshape(-1, 1 + len(grid)),
        *np.array(pairs, np.int32).reshape(-1, 2).T,
    )


@cases("kernel_map", kind=KINDS)
def _(draw, kind):
    return conv_map, draw.layer(kind)


# Sparse convolution


def _pairs(m, inverse=False):
    """The number of outputs, and each (output row, tap, input row). The map itself is checked against conv_map."""
    inputs, places = m.pairs()
    outputs, taps = np.divmod(places, np.prod(m.kernel_size))
    if inverse:
        return m.num_inputs, zip(inputs, taps, outputs, strict=True)
    return m.num_outputs, zip(outputs, taps, inputs, strict=True)


def _taps(weight):
    return wide(weight).reshape(len(weight), np.prod(weight.shape[1:-1]), weight.shape[-1])


def _epilogue(out, scale, bias, residual, relu):
    out = out * (1 if scale is None else scale) + sum(wide(term) for term in (bias, residual) if term is not None)
    return np.maximum(out, 0) if relu else out


@operator(in_place="residual", torch="operator", onnx="SparseConv features,weight,m,scale,bias,residual")
def sparse_conv(features, weight, m, bias=None, scale=None, residual=None, relu=False, inverse=False):
    (rows, pairs), taps = _pairs(m, inverse), _taps(weight)
    out = np.zeros((rows, len(weight)))
    for row, tap, source in pairs:
        out[row] += (taps[:, tap] * features[source]).sum(1)
    return _epilogue(out, scale, bias, residual, relu)


@wraps(lw.sparse_conv)
def _pack_and_run(weight, **arguments):
    return lw.sparse_conv(weight=lw.pack_weight(weight), **arguments)


_packed = replace(sparse_conv, function=_pack_and_run, torch=None, onnx=None)


@operator(function=lw.sparse_conv, torch="operator")
def frozen_conv(
    features, weight, m, bias=None, scale=None, residual=None, relu=False, inverse=False, residual_scale=1.0
):
    return sparse_conv.reference(features, weight, m, bias, scale, residual, relu, inverse)


@operator(torch="operator")
def sparse_conv_backward(grad_out, features, weight, m, inverse=False):
    grad_out, taps = wide(grad_out), _taps(weight)
    grad_features, grad_taps = np.zeros(features.shape), np.zeros(taps.shape)
    for row, tap, source in _pairs(m, inverse)[1]:
        grad_features[source] += (grad_out[row, :, None] * taps[:, tap]).sum(0)
        grad_taps[:, tap] += np.outer(grad_out[row], features[source])
    return grad_features, grad_taps.reshape(weight.shape), grad_out.sum(0).astype(np.float32)


@sparse_conv.gradients
def _(grad, features, weight, m, inverse, **epilogue):
    if epilogue.get("relu"):
        grad = grad * (sparse_conv.reference(features, weight, m, inverse=inverse, **epilogue) > 0)
    inputs = sparse_conv_backward.reference(grad * epilogue.get("scale", 1), features, weight, m, inverse)
    scale = (grad * sparse_conv.reference(features, weight, m, inverse=inverse)).sum(0)
    return {"features": inputs[0], "weight": inputs[1], "scale": scale, "bias": grad.sum(0), "residual": grad}


@cases("conv", kind=["regular"], step=("plain", "bias", "residual", "backward"), inverse=[True])
@cases("conv", kind=KINDS, step=("fused", "packed", "frozen", "backward"))
def _(draw, kind, step, inverse=False):
    m, narrow, broad = draw.map(kind), draw.size(5, 0, 9), draw.size(7)
    inputs, outputs = (m.num_outputs, m.num_inputs) if inverse else (m.num_inputs, m.num_outputs)
    weight, grad = draw.values(broad, *m.kernel_size, narrow), draw.values(outputs, broad)
    arguments = {"features": draw.values(inputs, narrow), "weight": weight, "m": m, "inverse": inverse}
    if step == "backward":
        return sparse_conv_backward, {"grad_out": grad, **arguments}
    scale, bias = draw.values(2, broad)
    if step == "packed":  # Only NumPy takes a scale and a bias that are not float32.
        return _packed, {**arguments, "scale": scale, "bias": bias}
    terms = {"scale": scale.astype(np.float32), "bias": bias.astype(np.float32), "residual": grad, "relu": True}
    if step == "frozen":
        return frozen_conv, arguments | terms
    return sparse_conv, arguments | {name: term for name, term in terms.items() if step in (name, "fused")}


# Sparse max pooling


def _winners(features, m):
    """For each output and channel, the first input that holds the maximum."""
    sources = [[] for _ in range(m.num_outputs)]
    for row, _, source in _pairs(m)[1]:
        sources[row].append(source)
    rows = [np.take(rows, wide(features[rows]).argmax(0)) for rows in sources]
    return whole(rows).reshape(m.num_outputs, features.shape[1]), np.arange(features.shape[1])


@operator(torch="operator", onnx="SparseMaxPool features,m")
def sparse_max_pool(features, m):
    return wide(features[_winners(features, m)])


@operator(torch="operator")
def sparse_max_pool_backward(grad_out, features, m):
    grad = np.zeros(features.shape)
    np.add.at(grad, _winners(features, m), wide(grad_out))
    return grad


@sparse_max_pool.gradients
def _(grad, features, m):
    return {"features": sparse_max_pool_backward.reference(grad, features, m)}


@cases("pool", backward=BOTH)
def _(draw, backward):
    m, channels = draw.map("regular"), draw.size(9)
    arguments = {"features": draw.values(draw.rows, channels), "m": m}
    if backward:
        return sparse_max_pool_backward, {"grad_out": draw.values(m.num_outputs, channels), **arguments}
    return sparse_max_pool, arguments


# The gradient of a submanifold convolution, as columns


@operator(
    outside={"outidx_offset": (-1, 99), "valid_indices": (-1, 9999)},
    onnx="SubmConvGradIm2col outidx_offset,valid_indices,grad_out",
)
def subm_conv_grad_im2col(outidx_offset, valid_indices, grad_out, kernel_size):
    taps = int(np.prod(kernel_size) if np.ndim(kernel_size) else kernel_size**3)
    out = np.zeros((len(grad_out), taps, grad_out.shape[1]), np.float32)
    for row, place in zip(whole(outidx_offset), whole(valid_indices), strict=True):
        assert min(row, place) >= 0
        out[row, place % taps] = grad_out[place // taps]
    return wide(out)


@cases("im2col")
def _(draw):
    m = draw.map("subm")
    lists = dict(zip(("outidx_offset", "valid_indices"), m.pairs(), strict=True))
    grad = draw.values(draw.rows, draw.size(6))
    return subm_conv_grad_im2col, {**lists, "grad_out": grad, "kernel_size": m.kernel_size}


# Sparse rows into a dense grid


def _first_rows(indices):
    """The first row at each site, and those sites."""
    assert (whole(indices) >= 0).all()
    sites, rows = np.unique(whole(indices), axis=0, return_index=True)
    return rows, tuple(sites.T)


@operator(outside=_SITES, torch="operator", onnx="ToDense features,indices")
def to_dense(features, indices, spatial_shape, batch_size, channels_first=True):
    rows, sites = _first_rows(indices)
    out = np.zeros((int(batch_size), *whole(spatial_shape), features.shape[1]))
    out[sites] = features[rows]
    return np.moveaxis(out, -1, 1) if channels_first else out


@operator(outside=_SITES, torch="operator")
def to_dense_backward(grad_out, indices, channels_first=True):
    rows, sites = _first_rows(indices)
    grad_out = np.moveaxis(grad_out, 1, -1) if channels_first else grad_out
    grad = np.zeros((len(indices), grad_out.shape[-1]))
    grad[rows] = grad_out[sites]
    return grad


@to_dense.gradients
def _(grad, indices, channels_first, **_rest):
    return {"features": to_dense_backward.reference(grad, indices, channels_first)}


@cases("dense", channels_first=BOTH, backward=BOTH)
def _(draw, channels_first, backward):
    grid, channels = draw.grid(), draw.size(3, 0, 20)
    arguments = {"indices": draw.sites(grid), "channels_first": channels_first}
    if backward:
        grad = draw.values(2, channels, *grid) if channels_first else draw.values(2, *grid, channels)
        return to_dense_backward, {"grad_out": grad, **arguments}
    features = draw.values(draw.rows, channels)
    return to_dense, {"features": features, "spatial_shape": grid, "batch_size": 2, **arguments}


# Voxelization


@operator(onnx="DynamicVoxelize points")
def dynamic_voxelize(points, voxel_size, point_range):
    size, (low, high) = np.float32(voxel_size), np.float32(point_range).reshape(2, 3)
    cells = np.floor((points[:, :3].astype(np.float32) - low) / size)
    kept = ((cells >= 0) & (cells < np.floor(wide((high - low) / size) + 0.5))).all(1)
    return np.where(kept[:, None], cells[:, ::-1], -1).astype(np.int32)


@operator(onnx="Voxelize points")
def voxelize(points, voxel_size, point_range, max_points, max_voxels, mean=False, return_rows=False):
    members = defaultdict(list)
    cells = dynamic_voxelize.reference(points, voxel_size, point_range)
    for cell, point in zip(cells, wide(points), strict=True):
        if cell[0] >= 0:
            members[tuple(cell)].append(point)
    opened = list(members)[:max_voxels]
    room = min(max_points, len(points)) if mean else max_points
    voxels, counts = np.zeros((len(opened), int(room), points.shape[1])), np.zeros(len(opened), np.int32)
    for voxel, cell in enumerate(opened):
        counts[voxel] = count = min(len(members[cell]), max_points)
        voxels[voxel, :count] = np.array(members[cell])[:count]
    if mean:
        voxels = voxels.sum(1) / np.maximum(counts, 1)[:, None]
    rows = np.array([opened.index(cell) if cell in opened else -1 for cell in map(tuple, cells)], np.int32)
    return (voxels, np.array(opened, np.int32).reshape(-1, 3), counts, rows)[: 4 if return_rows else 3]


@cases("voxelize", step=("dynamic", "padded", "mean", "rows"))
def _(draw, step):
    points = draw.values(draw.rows, draw.size(4, 3, 20))
    arguments = {"points": points, "voxel_size": (0.75, 1.0, 2.0), "point_range": (-1.5, -1.0, -2.0, 1.5, 2.0, 2.0)}
    if step == "dynamic":
        return dynamic_voxelize, arguments
    arguments.update(max_points=draw.size(2, 0, 5), max_voxels=draw.size(9, 0, 30), mean=step == "mean")
    return voxelize, {**arguments, "return_rows": step == "rows"}


# Searches among points


def _squares(points, queries, ptr=None, queries_ptr=None):
    """Squared distances [queries, points], or NaN where a query can't see a point."""
    squares = (queries[:, None, :3] - points[:, :3]) ** 2
    seen = np.isfinite(queries[:, None, :3]).all(2) & np.isfinite(points[:, :3]).all(1)
    if ptr is not None:
        seen &= np.equal.outer(_runs(queries_ptr), _runs(ptr))
    return np.where(seen, wide((squares[..., 0] + squares[..., 1]) + squares[..., 2]), np.nan)


SEARCH = {"dtypes": ("float32",), "outside": {"ptr": (-1, 999), "queries_ptr": (-1, 999)}}


@operator(**SEARCH, of_result=1, twice=True)
def knn(points, queries, k, ptr=None, queries_ptr=None):
    distances = np.pad(_squares(points, queries, ptr, queries_ptr), [(0, 0), (0, k)], constant_values=np.nan)
    rows = np.argsort(distances, kind="stable")[:, :k]
    nearest = np.take_along_axis(distances, rows, 1)
    return np.where(np.isnan(nearest), -1, rows).astype(np.int32), np.where(np.isnan(nearest), np.inf, nearest)


@knn.gradients
def _(grad, points, queries, **rest):
    rows = knn.reference(points, queries, **rest)[0]
    grads = {"points": np.zeros(points.shape), "queries": np.zeros(queries.shape)}
    for query, place in np.argwhere(rows >= 0):
        pull = 2 * grad[query, place] * (wide(queries[query, :3]) - points[rows[query, place], :3])
        grads["queries"][query, :3] += pull
        grads["points"][rows[query, place], :3] -= pull
    return grads


@operator(**SEARCH)
def ball_query(points, queries, radius, k, min_radius=0, ptr=None, queries_ptr=None):
    squares = _squares(points, queries, ptr, queries_ptr)
    inside = (squares >= np.float32(min_radius) ** 2) & (squares < np.float32(radius) ** 2)
    return np.int32([[*row.nonzero()[0], *[-1] * k][:k] for row in inside]).reshape(len(queries), int(k))


@cases("search", ball=BOTH, clouds=BOTH)
def _(draw, ball, clouds):
    points, queries = draw.values(draw.rows, draw.size(4, 3, 6)), draw.values(draw.size(19), 3)
    arguments = {"points": points, "queries": queries, "k": draw.size(3)}
    if clouds:
        arguments.update(ptr=np.int32([0, len(points) // 2, len(points)]))
        arguments.update(queries_ptr=np.int32([0, len(queries) // 3, len(queries)]))
    return (ball_query, arguments | {"radius": 1.5, "min_radius": 0.5}) if ball else (knn, arguments)


@operator(**SEARCH)
def farthest_points(points, count, ptr=None):
    if ptr is not None:
        clouds = [
            (first, farthest_points.reference(points[first:end], count))
            for first, end in itertools.pairwise(whole(ptr))
        ]
        return np.int32([np.where(rows < 0, -1, first + rows) for first, rows in clouds]).reshape(
            len(clouds), int(count)
        )
    squares, rows = _squares(points, points), np.full(int(count), -1, np.int32)
    nearest = squares.diagonal() + np.inf
    for place in range(0 if np.isnan(nearest).all() else count):
        rows[place] = np.nanargmax(nearest)
        nearest = np.minimum(nearest, squares[rows[place]])
    return rows


@cases("farthest_points", clouds=BOTH)
def _(draw, clouds):
    arguments = {"points": draw.values(draw.rows, draw.size(4, 3, 6)), "count": draw.size(9)}
    return farthest_points, arguments | ({"ptr": np.int32([0, draw.rows // 3, draw.rows])} if clouds else {})


# Boxes


def _parts(box):
    """The centre, z, the sizes, and the heading as a rotation. Points in the plane are complex. Empty has no size."""
    x, y, z, dx, dy, dz, heading = (
        wide(box) if len(box) == 7 else (*wide(box[:2]), 0, *wide(box[2:4]), 1e99, wide(box[4]))
    )
    valid = np.isfinite(box).all() and min(dx, dy, dz) > 0
    return (x + 1j * y, z, dx, dy, dz, np.cos(heading) + 1j * np.sin(heading)) if valid else (0, 0, 0, 0, 0, 1)


def _overlap(a, b, measure):
    (at, z, dx, dy, dz, turn), (b_at, b_z, b_dx, b_dy, b_dz, b_turn) = _parts(a), _parts(b)
    polygon = [
        (b_at - at + (i * b_dx + j * b_dy) / 2 * b_turn) / turn for i, j in ((1, 1j), (-1, 1j), (-1, -1j), (1, -1j))
    ]
    for limit in dx / 2, dy / 2, dx / 2, dy / 2:  # Clip at one side, and turn the next to that place.
        edges, polygon = list(itertools.pairwise(polygon + polygon[:1])), []
        for p, q in edges:
            polygon += [p * 1j] * int(p.real <= limit)
            if (p.real <= limit) != (q.real <= limit):
                polygon.append((p + (q - p) * (limit - p.real) / (q.real - p.real)) * 1j)
    shared = sum((np.conj(p) * q).imag for p, q in itertools.pairwise(polygon + polygon[:1])) / 2 * bool(dx * b_dx)
    sizes = dx * dy + b_dx * b_dy
    if measure == "iou_3d":
        shared *= max(0, min(z + dz / 2, b_z + b_dz / 2) - max(z - dz / 2, b_z - b_dz / 2))
        sizes = dx * dy * dz + b_dx * b_dy * b_dz
    return shared if measure == "area" or not shared else shared / (sizes - shared)


@operator(dtypes=("float32",))
def box_overlap(a, b, measure="iou_bev", aligned=False):
    pairs = zip(a, b, strict=True) if aligned else itertools.product(a, b)
    return wide([_overlap(*pair, measure) for pair in pairs]).reshape(len(a), *[] if aligned else [len(b)])


@operator(dtypes=("float32",), onnx="BoxNms boxes,scores,labels")
def box_nms(boxes, scores, threshold, labels=None, max_keep=None):
    keep = []
    for row in np.argsort(-scores, kind="stable"):
        rivals = [each for each in keep if labels is None or labels[each] == labels[row]]
        if all(np.float32(_overlap(boxes[each], boxes[row], "iou_bev")) <= np.float32(threshold) for each in rivals):
            keep.append(row)
    return np.int32(keep[:max_keep])


@operator(dtypes=("float32",))
def points_in_boxes(points, boxes, mask=False):
    inside, (x, y, z) = np.zeros((len(points), len(boxes) + 1), bool), wide(points[:, :3]).T
    for column, (at, middle, dx, dy, dz, turn) in enumerate(map(_parts, boxes), 1):
        local = (x + 1j * y - at) / turn
        inside[:, column] = (abs(local.real) < dx / 2) & (abs(local.imag) < dy / 2) & (abs(z - middle) <= dz / 2)
    return inside[:, 1:] if mask else np.int32(inside.argmax(1) - 1)


def _boxes(draw, rows, columns):
    boxes = draw.values(rows, columns)
    boxes[:, columns // 2 : -1] += 1.5
    return boxes


@cases("box_overlap", measure=["iou_bev", "iou_3d", "area"], aligned=BOTH)
def _(draw, measure, aligned):
    columns = 5 if measure == "area" else 7
    a, b = _boxes(draw, draw.rows, columns), _boxes(draw, draw.rows if aligned else draw.size(5, 0, 20), columns)
    return box_overlap, {"a": a, "b": b, "measure": measure, "aligned": aligned}


@cases("box_nms", labelled=BOTH)
def _(draw, labelled):
    arguments = {"boxes": _boxes(draw, draw.rows, 5), "scores": draw.values(draw.rows).round(1), "threshold": 0.2}
    return box_nms, arguments | (
        {"labels": draw.integers(0, 3, draw.rows), "max_keep": draw.size(15)} if labelled else {}
    )


@cases("points_in_boxes", mask=BOTH)
def _(draw, mask):
    return points_in_boxes, {"points": draw.values(draw.rows, 4), "boxes": _boxes(draw, draw.size(9), 7), "mask": mask}


# Sums along edges


def _per_channel(weights, edges, channels):
    columns = np.ones((edges, 1)) if weights is None else wide(weights)[:, None] if weights.ndim == 1 else wide(weights)
    return columns.repeat(channels // columns.shape[1], 1)


ALONG_EDGES = {"outside": {"source": (-1, 999), "target": (-1, 999), "ptr": (-1, 999)}, "any_order": True}


@operator(**ALONG_EDGES, twice=True, onnx="GatherSum features,source,target,weights,num_targets,ptr")
def gather_sum(features, source, target=None, weights=None, ptr=None, num_targets=None):
    target = whole(target) if ptr is None else _runs(ptr)
    rows = len(ptr) - 1 if ptr is not None else target.max(initial=-1) + 1 if num_targets is None else num_targets
    out = np.zeros((int(rows), features.shape[1]))
    np.add.at(out, target, features[whole(source)] * _per_channel(weights, len(source), features.shape[1]))
    return out


@operator(**ALONG_EDGES, torch="operator")
def gather_sum_backward(grad_out, features, source, target=None, weights=None, ptr=None):
    target = whole(target) if ptr is None else _runs(ptr)
    grad_features = gather_sum.reference(grad_out, target, source, weights, None, len(features))
    if weights is None:
        return grad_features, None
    heads = weights.shape[1] if weights.ndim == 2 else 1
    terms = (wide(grad_out)[target] * features[whole(source)]).reshape(len(source), heads, features.shape[1] // heads)
    return grad_features, terms.sum(2).reshape(weights.shape)


@gather_sum.gradients
def _(grad, num_targets=None, **edges):
    return dict(zip(("features", "weights"), gather_sum_backward.reference(grad, **edges), strict=True))


@cases("gather_sum", by=["target", "ptr"], heads=[(), (3,)], backward=BOTH)
@cases("gather_sum", heads=[None])
def _(draw, heads, by="target", backward=False):
    sources, targets, edges = draw.size(7, 1), draw.size(6, 1), draw.rows
    features, target = draw.values(sources, 3 * draw.size(5, 0, 24)), draw.integers(0, targets, edges)
    arguments = {"features": features, "source": draw.integers(0, sources, edges)}
    arguments[by] = target if by == "target" else np.int32(np.searchsorted(np.sort(target), np.arange(targets + 1)))
    arguments["weights"] = None if heads is None else draw.values(edges, *heads)
    if backward:
        return gather_sum_backward, {"grad_out": draw.values(targets, features.shape[1]), **arguments}
    return gather_sum, arguments | {"num_targets": targets}


# Palette images


def _windows(pixels, *window):
    """[batch, out height, out width, *kernel_size], with -1 for padding."""
    kernel_size, stride, padding, dilation = (np.broadcast_to(whole(each), 2) for each in window)
    framed = np.pad(whole(pixels), [(0, 0), *zip(padding, padding, strict=True)], constant_values=-1)
    spans = np.lib.stride_tricks.sliding_window_view(framed, (kernel_size - 1) * dilation + 1, (1, 2))
    return spans[:, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


@operator(outside={"pixels": (-1,)}, torch="operator", onnx="PaletteMap pixels")
def palette_map(pixels, kernel_size, stride, padding, dilation):
    windows, rows = _windows(pixels, kernel_size, stride, padding, dilation), {}
    out = [rows.setdefault(windows[at].tobytes(), len(rows)) for at in np.ndindex(windows.shape[:3])]
    return np.int32(out).reshape(windows.shape[:3]), np.int32(np.unique(out, return_index=True)[1])


@operator(
    dtypes=("float32",),
    outside={"pixels": (-1, 999), "out_pixels": (-1, 2**30)},
    torch="operator",
    onnx="PaletteConv features,weight,pixels,out_pixels,firsts,scale,bias,residual",
)
def palette_conv(
    features, weight, pixels, out_pixels, stride, padding, dilation, scale, bias, residual, relu, residual_scale=1.0
):
    windows = _windows(pixels, weight.shape[1:3], stride, padding, dilation).reshape(-1, *weight.shape[1:3])
    windows = windows[np.unique(out_pixels, return_index=True)[1]]
    inputs = np.where(windows[..., None] < 0, 0, wide(features)[windows] * wide(weight)[:, None])
    return _epilogue(inputs.sum((2, 3, 4)).T, scale, bias, residual, relu)


@cases("palette", convolved=BOTH)
def _(draw, convolved):
    kernel, dilation, padding = draw.axes((3, 2), 2, 1, 3), draw.axes((1, 2), 2, 1, 2), draw.axes((1, 0), 2, 0, 2)
    window = {"stride": draw.axes((2, 1), 2, 1, 3), "padding": padding, "dilation": dilation}
    shape = min(draw.rows, 2), draw.size(7, 5, 9), draw.size(6, 5, 9)
    pixels = draw.integers(0, draw.rows + 1, *shape) * (draw.integers(0, 4, *shape) == 0)
    if not convolved:
        return palette_map, {"pixels": pixels, "kernel_size": kernel, **window}
    out_pixels, firsts = palette_map.reference(pixels, kernel, **window)
    narrow, broad = draw.size(5, 0, 9), draw.size(7)
    arrays = {"features": draw.values(draw.rows + 1, narrow), "weight": draw.values(broad, *kernel, narrow)}
    epilogue = {"scale": draw.values(broad), "bias": draw.values(broad), "residual": draw.values(len(firsts), broad)}
    return palette_conv, {**arrays, "pixels": pixels, "out_pixels": out_pixels, **window, **epilogue, "relu": True}


# Scatter by an index


@operator(outside={"index": (-1, 2**32)}, twice=True, onnx="Scatter src,index,size")
def scatter(src, index, reduce="sum", size=None, return_arg=False):
    index = whole(index)
    out = np.zeros((int(index.max(initial=-1) + 1 if size is None else size), *src.shape[1:]))
    arg = np.full(out.shape, len(src), np.int32)
    for target in set(index):
        rows = np.flatnonzero(index == target)
        out[target] = getattr(np, reduce)(wide(src[rows]), 0)
        arg[target] = rows[(np.argmin if reduce == "min" else np.argmax)(wide(src[rows]), 0)]
    return (out, arg) if return_arg else out


@operator(outside={"index": (-1, 999)}, torch=None)
def scatter_backward(grad_out, index, reduce="sum", arg=None):
    index = whole(index)
    grad, counts = wide(grad_out)[index].T, np.bincount(index)[index]
    if arg is not None:
        grad = np.where(np.arange(len(index)) == arg[index].T, grad, 0)
    return (grad / counts if reduce == "mean" else grad).T


@scatter.gradients
def _(grad, src, index, reduce, size, return_arg):
    arg = scatter.reference(src, index, reduce, size, True)[1] if reduce in ("max", "min") else None
    return {"src": scatter_backward.reference(grad, index, reduce, arg)}


@cases("index_scatter", reduce=["max", "min"], return_arg=[True], channels=[(), (2, 3)])
@cases("index_scatter", reduce=["sum", "mean", "max", "min"], backward=BOTH)
def _(draw, reduce, return_arg=False, channels=None, backward=False):
    src, size = draw.values(draw.rows, *((draw.size(11),) if channels is None else channels)), draw.size(9, 1)
    groups = {"index": draw.integers(0, size, draw.rows), "reduce": reduce}
    if backward:
        arg = scatter.reference(src, **groups, size=size, return_arg=True)[1] if reduce in ("max", "min") else None
        return scatter_backward, {"grad_out": draw.values(size, *src.shape[1:]), **groups, "arg": arg}
    return scatter, {"src": src, **groups, "size": None if channels else size, "return_arg": return_arg}
