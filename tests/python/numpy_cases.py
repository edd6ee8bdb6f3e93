"""A valid call of each function, on random inputs."""

import inspect
import itertools
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import numpy as np
import numpy_reference as reference

import lanewise as lw


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@dataclass
class Case:
    function: Any
    arguments: dict

    def run(self, **changes):
        return as_tuple(self.function(**{**self.arguments, **changes}))

    def arrays(self, kinds="fiu"):
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray) and v.dtype.kind in kinds}

    @property
    def takes_out(self):
        return "out" in inspect.signature(self.function).parameters

    @property
    def expected(self):
        with np.errstate(all="ignore"):
            return getattr(reference, self.function.__name__)(**self.arguments)


class Draw:
    """Random inputs of about `rows` rows. `choose(low, high)` picks the other sizes, which are otherwise fixed."""

    def __init__(self, rows, dtype, seed, choose=None):
        self.rng, self.rows, self.dtype, self.choose = np.random.default_rng(seed), rows, dtype, choose

    def size(self, usual, low=0, high=70):
        return usual if self.choose is None else self.choose(low, high)

    def axes(self, usual, ndim, low, high):
        return usual if self.choose is None else tuple(self.choose(low, high) for _ in range(ndim))

    def values(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def integers(self, low, high, *shape):
        return self.rng.integers(low, high, shape).astype(np.int32)

    def grid(self):
        return self.axes((4, 5, 6), self.size(3, 1, 4), 1, 6)

    def sites(self, grid):
        """(batch, z, y, x) in no order, some of them repeated."""
        return self.integers(0, (2, *grid), self.rows, 1 + len(grid))


def ger(draw, with_a=True):
    x, y = draw.values(draw.rows), draw.values(draw.size(19))
    return Case(lw.ger, {"x": x, "y": y, "a": draw.values(len(x), len(y)) if with_a else None, "alpha": -0.5})


def softmax(draw, by="index", heads=None, backward=False):
    nodes, shape = draw.size(6, 1) + 1, (draw.rows, *((draw.size(5),) if heads is None else heads))
    src, index = draw.values(*shape), draw.integers(0, nodes - 1, draw.rows)
    groups = {"index": index}
    if by == "ptr":
        groups = {"ptr": np.searchsorted(np.sort(index), np.arange(nodes + 1)).astype(np.int32)}
    if not backward:
        return Case(lw.graph_softmax, {"src": src, **groups, "num_nodes": nodes})
    output = reference.graph_softmax(src, **groups).astype(draw.dtype)
    return Case(lw.graph_softmax_backward, {"grad_out": draw.values(*shape), "output": output, **groups})


def scatter(draw, step, reduce="max"):
    feats, coors = draw.values(draw.rows, draw.size(11)), draw.integers(-1, 3, draw.rows, draw.size(2, 1, 4))
    prefix_sum, argsort, _ = reference.group_points(coors)
    grouping = {"prefix_sum": prefix_sum, "argsort": argsort, "reduce": reduce}
    if step == "backward":
        mask = reference.reduce_groups(feats, **grouping, return_mask=True)[1] if reduce == "max" else None
        grad = draw.values(len(prefix_sum), feats.shape[1])
        return Case(lw.reduce_groups_backward, {"grad_out": grad, **grouping, "compare_mask": mask})
    return {
        "group": Case(lw.group_points, {"coors": coors}),
        "both": Case(lw.dynamic_scatter, {"feats": feats, "coors": coors, "reduce": reduce}),
        "reduce": Case(lw.reduce_groups, {"feats": feats, **grouping}),
        "mask": Case(lw.reduce_groups, {"feats": feats, **grouping, "return_mask": True}),
    }[step]


def aggregation(draw, backward=False):
    batch, points, cameras, levels = (draw.size(2, 0, 2) for _ in range(4))
    anchors, groups = draw.rows // 8, draw.size(3, 1, 4)
    channels = groups * draw.size(4, 0, 17)
    shapes = draw.integers(1, 6, cameras, levels, 2)
    areas = shapes.prod(-1, dtype=np.int32)
    arguments = {
        "features": draw.values(batch, areas.sum(), channels),
        "spatial_shape": shapes,
        "scale_start_index": areas.cumsum(dtype=np.int32).reshape(areas.shape) - areas,
        "sampling_location": draw.rng.uniform(-0.1, 1.1, (batch, anchors, points, cameras, 2)).astype(draw.dtype),
        "weights": draw.values(batch, anchors, points, cameras, levels, groups),
    }
    if backward:
        return Case(
            lw.deformable_aggregation_backward, {"grad_out": draw.values(batch, anchors, channels), **arguments}
        )
    return Case(lw.deformable_aggregation, arguments)


KINDS = ("subm", "regular", "transposed")


def layer(draw, kind):
    """The arguments of conv_map."""
    grid = draw.grid()
    ndim = len(grid)
    kernel, dilation = draw.axes((3, 1, 3), ndim, 1, 3), draw.axes((1, 1, 2), ndim, 1, 2)
    if kind == "subm":
        kernel, geometry = tuple(size | 1 for size in kernel), {"subm": True}
    else:
        geometry = {"stride": draw.size(2, 1, 3), "padding": draw.axes((1, 0, 1), ndim, 0, 2)}
        # Large enough to leave an output.
        least = 2 * np.array(geometry["padding"]) if kind == "transposed" else (np.array(kernel) - 1) * dilation
        grid = tuple(np.maximum(grid, least + 1).tolist())
    if kind == "transposed":
        geometry.update(transposed=True, output_padding=draw.axes((1, 0, 1), ndim, 0, 1))
    return {"indices": draw.sites(grid), "spatial_shape": grid, "kernel_size": kernel, "dilation": dilation, **geometry}


def conv_map(**arguments):
    m = lw.conv_map(**arguments)
    assert (m.num_outputs, m.num_pairs) == (len(m.out_indices), len(m.pairs()[0]))
    return np.array(m.out_shape), m.out_indices, *m.pairs()


def kernel_map(draw, kind):
    return Case(conv_map, {**layer(draw, kind), "batch_size": 2})


@wraps(lw.sparse_conv)
def packed_conv(weight, **arguments):
    return lw.sparse_conv(weight=lw.pack_weight(weight), **arguments)


def conv(draw, kind, step="plain", inverse=False):
    m, narrow, broad = lw.conv_map(**layer(draw, kind)), draw.size(5, 0, 9), draw.size(7)
    inputs, outputs = (m.num_outputs, m.num_inputs) if inverse else (m.num_inputs, m.num_outputs)
    weight, grad = draw.values(broad, *m.kernel_size, narrow), draw.values(outputs, broad)
    arguments = {"features": draw.values(inputs, narrow), "weight": weight, "m": m, "inverse": inverse}
    if step == "backward":
        return Case(lw.sparse_conv_backward, {"grad_out": grad, **arguments})
    if step == "fused":
        arguments.update(scale=draw.values(broad), bias=draw.values(broad), residual=grad, relu=True)
    return Case(packed_conv if step == "packed" else lw.sparse_conv, arguments)


def pool(draw, backward=False):
    m, channels = lw.conv_map(**layer(draw, "regular")), draw.size(9)
    arguments = {"features": draw.values(draw.rows, channels), "m": m}
    if backward:
        return Case(lw.sparse_max_pool_backward, {"grad_out": draw.values(m.num_outputs, channels), **arguments})
    return Case(lw.sparse_max_pool, arguments)


def im2col(draw):
    m = lw.conv_map(**layer(draw, "subm"))
    lists = dict(zip(("outidx_offset", "valid_indices"), m.pairs(), strict=True))
    grad = draw.values(draw.rows, draw.size(6))
    return Case(lw.subm_conv_grad_im2col, {**lists, "grad_out": grad, "kernel_size": m.kernel_size})


def dense(draw, channels_first, backward=False):
    grid, channels = draw.grid(), draw.size(3, 0, 20)
    arguments = {"indices": draw.sites(grid), "channels_first": channels_first}
    if backward:
        grad = draw.values(2, channels, *grid) if channels_first else draw.values(2, *grid, channels)
        return Case(lw.to_dense_backward, {"grad_out": grad, **arguments})
    features = draw.values(draw.rows, channels)
    return Case(lw.to_dense, {"features": features, "spatial_shape": grid, "batch_size": 2, **arguments})


def voxelize(draw, step):
    points = draw.values(draw.rows, draw.size(4, 3, 20))
    arguments = {"points": points, "voxel_size": (0.75, 1, 2), "point_range": (-1.5, -1, -2, 1.5, 2, 2)}
    if step == "dynamic":
        return Case(lw.dynamic_voxelize, arguments)
    arguments.update(max_points=draw.size(2, 0, 5), max_voxels=draw.size(9, 0, 30), mean=step == "mean")
    return Case(lw.voxelize, arguments)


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
    **variants(kernel_map, kind=KINDS),
    **variants(conv, kind=KINDS, step=("fused", "packed", "backward")),
    **variants(conv, kind=("regular",), step=("plain", "backward"), inverse=(True,)),
    **variants(pool, backward=BOTH),
    **variants(im2col),
    **variants(dense, channels_first=BOTH, backward=BOTH),
    **variants(voxelize, step=("dynamic", "padded", "mean")),
}


def make(name, rows=41, dtype=np.float32, seed=0, choose=None):
    return CASES[name](Draw(rows, dtype, seed, choose))


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_array_equal(result, wanted)


def assert_close(results, expected, dtype):
    # Inputs are near 1 and sums are short. fp16 adds one rounding of the result.
    for result, wanted in zip(results, as_tuple(expected), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, dtype if wanted.dtype == np.float64 else wanted.dtype)
        if result.dtype.kind != "f":
            np.testing.assert_array_equal(result, wanted)
            continue
        with np.errstate(over="ignore"):
            rounded = wanted.astype(result.dtype)
        wanted = np.where(np.isinf(rounded), rounded, wanted)
        np.testing.assert_allclose(result, wanted, rtol=1e-5 + np.finfo(result.dtype).eps / 2, atol=2e-5)
