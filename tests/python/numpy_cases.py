"""A random call of each function, with the result that plain NumPy gives in double precision."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@dataclass
class Case:
    function: Any
    arguments: dict
    expected: Any

    def run(self, **changes):
        return as_tuple(self.function(**{**self.arguments, **changes}))

    def arrays(self, kinds="fiu"):
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray) and v.dtype.kind in kinds}


class Draw:
    """Random inputs of about `rows` rows."""

    def __init__(self, rows, dtype, seed):
        self.rng, self.rows, self.dtype = np.random.default_rng(seed), rows, dtype

    def values(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def integers(self, low, high, *shape):
        return self.rng.integers(low, high, shape).astype(np.int32)

    def sites(self, grid):
        """Distinct (batch, z, y, x), in no order."""
        flat = self.rng.choice(2 * np.prod(grid), self.rows, replace=False)
        return np.stack(np.unravel_index(flat, (2, *grid)), 1).astype(np.int32)


def wide(array):
    return array.astype(np.float64)


def ger(draw, with_a=True):
    x, y, a = draw.values(draw.rows), draw.values(19), draw.values(draw.rows, 19) if with_a else None
    return Case(lw.ger, {"x": x, "y": y, "a": a, "alpha": -0.5}, -0.5 * np.outer(wide(x), y) + (a if with_a else 0))


def softmax(draw, by="index", heads=(5,), backward=False):
    nodes = 7
    src, grad, index = draw.values(draw.rows, *heads), draw.values(draw.rows, *heads), draw.integers(0, 6, draw.rows)
    groups = {"index": index}
    if by == "ptr":
        index.sort()
        groups = {"ptr": np.searchsorted(index, np.arange(nodes + 1)).astype(np.int32)}

    def group_sums(values):
        sums = np.zeros((nodes, *heads))
        np.add.at(sums, index, values)
        return sums[index]

    output = np.exp(wide(src)) / group_sums(np.exp(wide(src)))
    if not backward:
        return Case(lw.graph_softmax, {"src": src, **groups, "num_nodes": nodes}, output)
    output = output.astype(draw.dtype)
    expected = output * (grad - group_sums(wide(output) * grad))
    return Case(lw.graph_softmax_backward, {"grad_out": grad, "output": output, **groups}, expected)


def scatter(draw, step, reduce="max"):
    channels = 11
    feats, coors = draw.values(draw.rows, channels), draw.integers(-1, 3, draw.rows, 2)
    kept = (coors >= 0).all(1)
    voxel_coors = np.array(sorted(set(map(tuple, coors[kept]))), np.int32).reshape(-1, 2)
    groups = [np.flatnonzero((coors == voxel).all(1)) for voxel in voxel_coors]
    argsort = np.concatenate([np.flatnonzero(~kept), *groups]).astype(np.int32)
    prefix_sum = np.cumsum([(~kept).sum(), *map(len, groups)])[:-1].astype(np.int32)

    reduced, grad = np.zeros((len(groups), channels)), draw.values(len(groups), channels)
    winners, grad_feats = np.zeros(feats.shape, bool), np.zeros(feats.shape)
    for voxel, rows in enumerate(groups):
        reduced[voxel] = getattr(np, reduce)(wide(feats[rows]), 0)
        winners[rows[feats[rows].argmax(0)], np.arange(channels)] = True
        grad_feats[rows] = wide(grad[voxel]) * {"sum": 1, "mean": 1 / len(rows), "max": winners[rows]}[reduce]
    mask = np.packbits(winners, axis=1, bitorder="little") if reduce == "max" else None

    grouping = {"prefix_sum": prefix_sum, "argsort": argsort, "reduce": reduce}
    return {
        "group": Case(lw.group_points, {"coors": coors}, (prefix_sum, argsort, voxel_coors)),
        "both": Case(lw.dynamic_scatter, {"feats": feats, "coors": coors, "reduce": reduce}, (reduced, voxel_coors)),
        "reduce": Case(lw.reduce_groups, {"feats": feats, **grouping}, reduced),
        "mask": Case(lw.reduce_groups, {"feats": feats, **grouping, "return_mask": True}, (reduced, mask)),
        "backward": Case(lw.reduce_groups_backward, {"grad_out": grad, **grouping, "compare_mask": mask}, grad_feats),
    }[step]


def aggregation(draw, backward=False):
    batch, anchors, points, cameras, groups, channels = 2, draw.rows // 8, 2, 2, 3, 12
    shapes = np.array([[[4, 5], [2, 3]], [[3, 4], [1, 2]]], np.int32)
    starts = np.array([[0, 20], [26, 38]], np.int32)
    features, grad = draw.values(batch, 40, channels), draw.values(batch, anchors, channels)
    location = draw.rng.uniform(-0.1, 1.1, (batch, anchors, points, cameras, 2)).astype(draw.dtype)
    weights = draw.values(batch, anchors, points, cameras, 2, groups)

    out = np.zeros(grad.shape)
    grad_features, grad_location, grad_weights = grads = tuple(np.zeros(a.shape) for a in (features, location, weights))
    for place in np.ndindex(weights.shape[:-1]):
        b, a, _, camera, level = place
        x, y = wide(location[place[:-1]])
        if not (0 < x < 1 and 0 < y < 1):
            continue
        height, width = shapes[camera, level]
        u, v = x * width - 0.5, y * height - 0.5
        weight = np.repeat(wide(weights[place]), channels // groups)
        for down, right in np.ndindex(2, 2):
            row, col = int(np.floor(v)) + down, int(np.floor(u)) + right
            if 0 <= row < height and 0 <= col < width:
                pixel = b, starts[camera, level] + row * width + col
                along_x, along_y, product = 1 - abs(u - col), 1 - abs(v - row), wide(grad[b, a]) * features[pixel]
                out[b, a] += along_x * along_y * weight * features[pixel]
                grad_features[pixel] += along_x * along_y * weight * grad[b, a]
                grad_weights[place] += along_x * along_y * product.reshape(groups, -1).sum(1)
                slopes = np.array([(2 * right - 1) * width * along_y, (2 * down - 1) * height * along_x])
                grad_location[place[:-1]] += slopes * (product @ weight)

    arguments = {
        "features": features,
        "spatial_shape": shapes,
        "scale_start_index": starts,
        "sampling_location": location,
        "weights": weights,
    }
    if backward:
        return Case(lw.deformable_aggregation_backward, {"grad_out": grad, **arguments}, grads)
    return Case(lw.deformable_aggregation, arguments, out)


GRID, KERNEL = (4, 5, 6), (3, 1, 3)
GEOMETRIES = {
    "subm": {"subm": True, "dilation": (1, 1, 2)},
    "regular": {"stride": 2, "padding": (1, 0, 1)},
    "transposed": {"transposed": True, "stride": 2, "padding": (1, 0, 0), "output_padding": (1, 0, 1)},
}


def layer(indices, subm=False, transposed=False, stride=1, padding=0, dilation=1, output_padding=0):
    """The output's shape and sites, and each (output row, tap, input row), ascending."""
    grid, reach = np.array(GRID), (np.array(KERNEL) - 1) * dilation
    padding = reach // 2 if subm else np.array(padding)
    shape = (grid + 2 * padding - reach - 1) // stride + 1
    if transposed:
        shape = (grid - 1) * stride - 2 * padding + reach + 1 + output_padding
    found = defaultdict(list)
    for (tap, offset), (row, site) in itertools.product(enumerate(np.ndindex(KERNEL)), enumerate(indices)):
        shift = np.multiply(offset, dilation) - padding
        place, rest = (site[1:] * stride + shift, 0) if transposed else np.divmod(site[1:] - shift, stride)
        if not np.any(rest) and (place >= 0).all() and (place < shape).all():
            found[(site[0], *place)].append((tap, row))
    sites = list(map(tuple, indices)) if subm else sorted(found)
    pairs = [(out, tap, row) for out, site in enumerate(sites) for tap, row in found[site]]
    return shape, np.array(sites, np.int32).reshape(-1, 4), np.array(pairs, np.int32).reshape(-1, 3)


def conv_map(**arguments):
    m = lw.conv_map(**arguments)
    assert (m.num_outputs, m.num_pairs) == (len(m.out_indices), len(m.pairs()[0]))
    return np.array(m.out_shape), m.out_indices, *m.pairs()


def kernel_map(draw, kind):
    indices = draw.sites(GRID)
    shape, sites, pairs = layer(indices, **GEOMETRIES[kind])
    arguments = {"indices": indices, "spatial_shape": GRID, "kernel_size": KERNEL, "batch_size": 2, **GEOMETRIES[kind]}
    return Case(conv_map, arguments, (shape, sites, pairs[:, 2], pairs[:, 0] * 9 + pairs[:, 1]))


def mapped(draw, kind):
    indices = draw.sites(GRID)
    _, sites, pairs = layer(indices, **GEOMETRIES[kind])
    return lw.conv_map(indices, GRID, KERNEL, **GEOMETRIES[kind]), len(sites), pairs


def conv(draw, kind, step="plain", inverse=False):
    m, outputs, pairs = mapped(draw, kind)
    inputs, outputs, pairs = (outputs, draw.rows, pairs[:, ::-1]) if inverse else (draw.rows, outputs, pairs)
    features, weight, grad = draw.values(inputs, 5), draw.values(7, *KERNEL, 5), draw.values(outputs, 7)
    taps = wide(weight).reshape(7, -1, 5)
    out, grad_features, grad_taps = np.zeros(grad.shape), np.zeros(features.shape), np.zeros(taps.shape)
    for row, tap, source in pairs:
        out[row] += taps[:, tap] @ features[source]
        grad_features[source] += grad[row] @ taps[:, tap]
        grad_taps[:, tap] += np.outer(wide(grad[row]), features[source])

    arguments = {"features": features, "weight": weight, "m": m, "inverse": inverse}
    if step == "backward":
        expected = grad_features, grad_taps.reshape(weight.shape), wide(grad).sum(0).astype(np.float32)
        return Case(lw.sparse_conv_backward, {"grad_out": grad, **arguments}, expected)
    if step == "packed":
        arguments["weight"] = lw.pack_weight(weight)
    if step == "fused":
        scale, bias = draw.values(2, 7)
        arguments.update(scale=scale, bias=bias, residual=grad, relu=True)
        out = np.maximum(out * scale + bias + grad, 0)
    return Case(lw.sparse_conv, arguments, out)


def pool(draw, backward=False):
    m, outputs, pairs = mapped(draw, "regular")
    features, grad = draw.values(draw.rows, 9), draw.values(outputs, 9)
    out, grad_features = np.zeros(grad.shape), np.zeros(features.shape)
    for row in range(outputs):
        sources = pairs[pairs[:, 0] == row, 2]
        out[row] = features[sources].max(0)
        grad_features[sources[features[sources].argmax(0)], np.arange(9)] += grad[row]
    if backward:
        return Case(lw.sparse_max_pool_backward, {"grad_out": grad, "features": features, "m": m}, grad_features)
    return Case(lw.sparse_max_pool, {"features": features, "m": m}, out)


def im2col(draw):
    rows, taps, sources = layer(draw.sites(GRID), subm=True)[2].T
    grad, out = draw.values(draw.rows, 6), np.zeros((draw.rows, 9, 6))
    out[sources, taps] = grad[rows]
    lists = {"outidx_offset": sources.copy(), "valid_indices": rows * 9 + taps}
    return Case(lw.subm_conv_grad_im2col, {**lists, "grad_out": grad, "kernel_size": KERNEL}, out)


def dense(draw, channels_first, backward=False):
    indices, features = draw.sites(GRID), draw.values(draw.rows, 3)
    out, grad = np.zeros((2, *GRID, 3)), draw.values(2, *GRID, 3)
    out[tuple(indices.T)] = features
    grad_features = wide(grad[tuple(indices.T)])
    if channels_first:
        out, grad = np.moveaxis(out, -1, 1), np.moveaxis(grad, -1, 1).copy()
    arguments = {"indices": indices, "channels_first": channels_first}
    if backward:
        return Case(lw.to_dense_backward, {"grad_out": grad, **arguments}, grad_features)
    return Case(lw.to_dense, {"features": features, "spatial_shape": GRID, "batch_size": 2, **arguments}, out)


def voxelize(draw, step):
    points, max_points, max_voxels = draw.values(draw.rows, 4), 2, 9
    arguments = {"points": points, "voxel_size": (0.75, 1, 2), "point_range": (-1.5, -1, -2, 1.5, 2, 2)}
    cells = np.floor((points[:, :3] - np.float32([-1.5, -1, -2])) / np.float32([0.75, 1, 2])).astype(np.int32)
    kept = ((cells >= 0) & (cells < (4, 3, 2))).all(1)
    coors = np.where(kept[:, None], cells[:, ::-1], np.int32(-1))
    if step == "dynamic":
        return Case(lw.dynamic_voxelize, arguments, coors)

    members = defaultdict(list)
    for cell, point in zip(coors[kept], points[kept], strict=True):
        members[tuple(cell)].append(point)
    opened = list(members)[:max_voxels]
    voxels, counts = np.zeros((len(opened), max_points, 4)), np.zeros(len(opened), np.int32)
    for voxel, cell in enumerate(opened):
        counts[voxel] = min(len(members[cell]), max_points)
        voxels[voxel, : counts[voxel]] = members[cell][:max_points]
    if step == "mean":
        voxels = voxels.sum(1) / counts[:, None]
    arguments.update(max_points=max_points, max_voxels=max_voxels, mean=step == "mean")
    return Case(lw.voxelize, arguments, (voxels, np.array(opened, np.int32).reshape(-1, 3), counts))


def variants(maker, **options):
    """One case for each combination of the options."""
    combinations = (dict(zip(options, values, strict=True)) for values in itertools.product(*options.values()))
    return {
        ",".join([maker.__name__, *(f"{key}={value}" for key, value in chosen.items())]): partial(maker, **chosen)
        for chosen in combinations
    }


BOTH = (False, True)
CASES = {
    **variants(ger, with_a=BOTH),
    **variants(softmax, by=("index", "ptr"), backward=BOTH),
    **variants(softmax, heads=((), (2, 4))),
    **variants(scatter, step=("group", "mask")),
    **variants(scatter, step=("both", "reduce", "backward"), reduce=("max", "sum", "mean")),
    **variants(aggregation, backward=BOTH),
    **variants(kernel_map, kind=GEOMETRIES),
    **variants(conv, kind=GEOMETRIES, step=("fused", "packed", "backward")),
    **variants(conv, kind=("regular",), step=("plain", "backward"), inverse=(True,)),
    **variants(pool, backward=BOTH),
    **variants(im2col),
    **variants(dense, channels_first=BOTH, backward=BOTH),
    **variants(voxelize, step=("dynamic", "padded", "mean")),
}


def make(name, rows=41, dtype=np.float32, seed=0):
    return CASES[name](Draw(rows, dtype, seed))


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_array_equal(result, wanted)
