"""`lanewise check` as a detector of bugs: a dump that is rounded as the NPU rounds passes, and a broken one fails."""

import itertools

import numpy as np
import pytest
from command import dumped, lanewise, report, saved
from numpy_cases import CASES, as_tuple, make

from lanewise._arrays import BFLOAT16
from lanewise.cli._files import as_numbers

ROWS, CHANNELS = 48, 24


def stored(values, dtype):
    if dtype != "bfloat16":
        return values.astype(dtype)
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BFLOAT16)


# Each kernel gives its arguments and its result. `draw` gives values in the type that the kernel computes in, and
# `small` scales one factor of every term.


def ger(draw, small):
    x, y, a = draw(ROWS), draw(CHANNELS, scale=small), draw(ROWS, CHANNELS, scale=small)
    return {"x": x, "y": y, "A": a, "alpha": 0.3}, a + (y.dtype.type(0.3) * y) * x[:, None]


def softmax(draw, small):
    """A node with many edges has small results."""
    src = draw(ROWS if small == 1 else 20_000, 8)
    index = np.arange(len(src)) % 2
    powers, sums = np.exp(np.float32(src) - src.max()), np.zeros((2, 8), np.float32)
    np.add.at(sums, index, powers)
    return {"src": src, "index": index}, powers / sums[index]


def scatter(reduce):
    def kernel(draw, small):
        feats, order = draw(ROWS * 30, CHANNELS, scale=small), np.arange(ROWS * 30)[::-1]
        groups = np.float32(feats[order]).reshape(ROWS, 30, CHANNELS)
        arguments = {"feats": feats, "prefix_sum": np.arange(ROWS) * 30, "argsort": order, "reduce": reduce}
        return arguments, getattr(groups, reduce)(axis=1)

    return kernel


def im2col(draw, small):
    grad_out, places = draw(ROWS, CHANNELS, scale=small), np.arange(ROWS * 3)
    arguments = {"outidx_offset": places // 3, "valid_indices": places, "grad_out": grad_out}
    return arguments, grad_out[:, None].repeat(3, axis=1)


def aggregation(draw, small, skipped=None):
    """Sparse4D's 13 points, 6 cameras and 4 levels, all in view."""
    shapes = np.tile([[8, 22], [4, 11], [2, 6], [1, 3]], (6, 1, 1))
    starts = shapes.prod(-1).cumsum().reshape(6, 4) - shapes.prod(-1)
    features, weights = draw(1, 1410, CHANNELS), draw(1, 8, 13, 6, 4, 1, scale=small)
    location = np.random.default_rng(1).uniform(0.01, 0.99, (1, 8, 13, 6, 2)).astype(np.float32)
    out = np.zeros((1, 8, CHANNELS), features.dtype)
    for point, camera, dy, dx, level in itertools.product(range(13), range(6), (0, 1), (0, 1), range(4)):
        if (camera, level) != skipped:
            height, width = shapes[camera, level].tolist()
            x, y = location[0, :, point, camera, 0] * width - 0.5, location[0, :, point, camera, 1] * height - 0.5
            column, row = np.floor(x).astype(int) + dx, np.floor(y).astype(int) + dy
            share = (x % 1 if dx else 1 - x % 1) * (y % 1 if dy else 1 - y % 1)
            share *= (column >= 0) & (column < width) & (row >= 0) & (row < height)
            pixels = features[0].take(starts[camera, level] + row * width + column, axis=0, mode="clip")
            out += share.astype(out.dtype)[:, None] * weights[0, :, point, camera, level] * pixels
    maps = {"spatial_shape": shapes, "scale_start_index": starts}
    return {"features": features, **maps, "sampling_location": location, "weights": weights}, out


KERNELS = {
    "GerV2": ger,
    "GraphSoftmax": softmax,
    **{f"DynamicScatter {reduce}": scatter(reduce) for reduce in ("max", "sum", "mean")},
    "SubmSparseConv3dGrad": im2col,
    "DeformableAggregation": aggregation,
}
# What a kernel leaves unwritten, in its result as [rows, channels].
DROPPED = {"all": np.s_[:], "tail": np.s_[:, -1], "last row": np.s_[-1], "tile": np.s_[2:4, 4:8], "core": np.s_[1::4]}
SMALL = {"float32": 1e-9, "float16": 1e-4, "bfloat16": 1e-9}
SUMMING = ("soft", "scatter,", "agg", "attention", "conv", "pool")
TYPES = pytest.mark.parametrize("dtype", SMALL)
LOWS = pytest.mark.parametrize("low", [0, -1], ids=["positive", "signed"])


def device(tmp_path, name, dtype, low, small=1, **options):
    """The kernel's result as [rows, channels], and what judges such an array."""
    rng = np.random.default_rng(0)

    def draw(*shape, scale=1):
        return as_numbers(stored(rng.uniform(low, 1, shape) * scale, dtype))

    arguments, out = KERNELS[name](draw, small, **options)
    for key, value in arguments.items():
        if np.ndim(value) and value.dtype.kind == "f" and key != "sampling_location":
            arguments[key] = stored(value, dtype)
    words = ["check", name.split()[0], *saved(tmp_path, **arguments), "--expect", f"out={tmp_path}/dump.npy"]

    def status(dump, *more):
        np.save(tmp_path / "dump.npy", stored(dump.reshape(out.shape), dtype))
        return lanewise(*words, *more).exit_code

    return out.reshape(-1, out.shape[-1]), status


@TYPES
@LOWS
@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_a_right_dump_passes_and_one_with_a_part_dropped_fails(tmp_path, name, dtype, low, small):
    out, status = device(tmp_path, name, dtype, low, SMALL[dtype] if small else 1)
    assert status(out) == 0
    for fault, part in DROPPED.items():
        broken = out.copy()
        broken[part] = 0
        assert status(broken) == 1, fault
    assert status(0 * out, "--rtol", 0.01) == 1


@TYPES
@LOWS
def test_an_aggregation_that_skips_a_map_or_is_5_percent_low_fails(tmp_path, dtype, low):
    out, status = device(tmp_path, "DeformableAggregation", dtype, low)
    assert status(0.95 * out, "--max-mismatch", 1e-2) == 1
    out, status = device(tmp_path, "DeformableAggregation", dtype, low, skipped=(5, 3))
    assert status(out, "--max-mismatch", 1e-2) == 1


def test_the_drift_of_a_long_float32_sum_passes(tmp_path):
    feats = np.full((100_000, 1), 0.1, np.float32)
    words = saved(tmp_path, feats=feats, prefix_sum=np.array([0]), argsort=np.arange(len(feats)), reduce="sum")
    assert report("check", "DynamicScatter", *words, *dumped(tmp_path, out=feats.cumsum(axis=0)[-1:]))["passed"]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(SUMMING)])
def test_any_operator_with_small_values(tmp_path, name, dtype):
    case = make(name, dtype=dtype)
    factors = {"features", "feats", "value", "bias", "residual", "grad_out"} & case.arrays("f").keys()
    case = case.given(**{key: case.arguments[key] / 4096 for key in factors if "grad_out" not in factors - {key}})
    arguments = {key: value for key, value in case.arguments.items() if key != "m"} | (case.layer or {})
    words = ["check", case.function.__name__, *saved(tmp_path, **arguments)]
    names = [result["name"] for result in report("run", *words[1:], "--out", tmp_path / "ours")["results"]]
    for key, ours, right in zip(names, case.run(), as_tuple(case.expected), strict=False):
        if ours.dtype.kind == "f":
            report(*words, *dumped(tmp_path, **{key: right.astype(ours.dtype)}))
            report(*words, *dumped(tmp_path, **{key: 0 * ours}), status=1)
