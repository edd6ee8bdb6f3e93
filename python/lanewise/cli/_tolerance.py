"""How far a right result from another device may lie from ours. It follows the size of each element's own terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._arrays import BFLOAT16, FLOAT16, FLOAT32, Array, native
from ._call import Call
from ._files import as_numbers
from ._stepwise import stepwise_aggregation

# DrivingSDK's tests allow the first two. They have none for bfloat16, which gets one unit in the last place.
_DEFAULTS = {FLOAT32: 1e-4, FLOAT16: 1e-3, BFLOAT16: 2.0**-7}
# What underflow may lose: one step of float16, or all that is subnormal in float32.
_UNDERFLOW = {FLOAT32: 2.0**-126, FLOAT16: 2.0**-24, BFLOAT16: 2.0**-126}
# The relative error of one rounding, in the types that a device computes in.
_SINGLE, _HALF = 2.0**-24, 2.0**-11
_SMALLEST_NORMAL_HALF = 2.0**-14
# How far two ways to round a pixel's position may lie apart, as a share of the map.
_NUDGE = 8 * _SINGLE


@dataclass(frozen=True)
class Tolerance:
    """An element passes if its error is within any of the three."""

    rtol: float = 0.0
    atol: float = 0.0
    by_terms: Array | None = None  # for each element


# For each element, the size of its terms, and what the device's roundings may add up to.
Terms = tuple[Array | float, Array | float]


def _numbers(values: object) -> Array:
    return as_numbers(np.asarray(values)).astype(np.float32)


def _again(call: Call, change: Callable[[Array], Array], *names: str, result: int = 0, **settings: object) -> Array:
    """A result in float32, after a change to those of the named arguments that the call has."""
    arrays = {name: value for name, value in call.arguments.items() if name in call.sources}
    floats = {name: _numbers(value) for name, value in arrays.items() if native(value.dtype) in _DEFAULTS}
    changed = {name: change(_numbers(call.arguments[name])) for name in names if name in call.arguments}
    return list(call.results(**floats | changed | settings).values())[result]


def _largest(values: Array) -> float:
    return float(values.max(initial=0, where=np.isfinite(values)))


def _half_sum(count: Array | float, size: Array, spread: Array) -> Array:
    """A float16 sum in any order: the drift of terms of one sign, at most half the sum, and the noise of the others."""
    drift = np.minimum(_HALF * (2 + count / 2), 0.5) * size
    return np.asarray(drift + _HALF * (4 + 1.5 * np.sqrt(count)) * (spread + _SMALLEST_NORMAL_HALF))


def _ger(call: Call, _result: int, ours: Array) -> Terms:
    """Five roundings: the device's alpha, its two products and its sum, and our result."""
    size = _again(call, np.abs, "x", "y", "a", alpha=abs(call.arguments.get("alpha", 1.0)))
    if ours.dtype != FLOAT16:
        return size, 0.0
    # alpha * y may underflow before x scales it up.
    return size, 5 * _HALF * (size + _SMALLEST_NORMAL_HALF * (1 + np.abs(_numbers(call.arguments["x"]))[:, None]))


def _softmax(call: Call, _result: int, ours: Array) -> Terms:
    """Each edge of a node rounds its sum once, and exp magnifies the rounding of its argument."""
    size, edges = _numbers(ours), 1 / _again(call, np.zeros_like, "src")
    return size, size * (edges * _SINGLE + (_HALF * (8 - np.log(size)) if ours.dtype == FLOAT16 else 0))


def _softmax_backward(call: Call, _result: int, _ours: Array) -> Terms:
    """The gradient is a difference. This is the sum of its two sides, one of which each edge of a node rounds."""
    first = np.abs(_numbers(call.arguments["output"]) * _numbers(call.arguments["grad_out"]))
    size, edges = 2 * first - _again(call, np.abs, "grad_out"), 1 - _again(call, np.ones_like, "grad_out", "output")
    return size, size * edges * _SINGLE


def _scatter(call: Call, _result: int, ours: Array) -> Terms:
    """Each point of a voxel rounds its sum once."""
    reduce, size = call.arguments.get("reduce", "max"), np.abs(_numbers(ours))
    if reduce == "max":
        return size, 0.0
    points = _again(call, np.ones_like, "feats", reduce="sum")
    spread = np.sqrt(_again(call, np.square, "feats", reduce="sum")) / (points if reduce == "mean" else 1)
    return spread, size * points * _SINGLE


def _aggregation(call: Call, _result: int, ours: Array) -> Terms:
    """An anchor's sum has a term for each corner of each sample in view."""
    location, levels = _numbers(call.arguments["sampling_location"]), np.shape(call.arguments["weights"])[-2]
    count = 4 * levels * ((location > 0) & (location < 1)).all(axis=-1).sum(axis=(2, 3))[..., None]
    spread, size = np.sqrt(_again(call, np.square, "features", "weights")), np.abs(_numbers(ours))
    # A position in pixels is rounded too, and that moves a sample towards its neighbours.
    largest = spread.max(axis=-1, keepdims=True, initial=0, where=np.isfinite(spread))
    shift = 2 * np.max(call.arguments["spatial_shape"], initial=0) * largest
    rounding = _SINGLE * (count * size + shift)
    if ours.dtype == FLOAT16:
        # The NPU's own drift, and about six deviations of the noise by which another order of terms differs from it.
        rounding += np.abs(stepwise_aggregation(call.arguments) - _numbers(ours))
        rounding += _HALF * (4 + 1.5 * np.sqrt(count)) * (size + spread + _SMALLEST_NORMAL_HALF)
    return spread, rounding


class _Sampler(NamedTuple):
    """A sampling operator's arguments."""

    values: str
    shapes: str
    location: str
    weights: str
    to_location: str  # sums what lies as the weights do, times each map's (width, height), to lie as the locations do
    in_half: bool  # whether the NPU computes float16 as float16


_AGGREGATION = _Sampler("features", "spatial_shape", "sampling_location", "weights", "...clg,clx->...cx", True)
_ATTENTION = _Sampler("value", "spatial_shapes", "sampling_locations", "attention_weights", "...lp,lx->...lpx", False)


def _shift(sampler: _Sampler, call: Call, spread: Array) -> float:
    """A rounded position moves a sample towards pixels that may have no term in our result."""
    return _NUDGE * float(np.max(call.arguments[sampler.shapes], initial=0)) * _largest(spread)


def _attention(call: Call, _result: int, _ours: Array) -> Terms:
    spread = np.sqrt(_again(call, np.square, "value", "attention_weights"))
    return spread, _shift(_ATTENTION, call, spread)


def _sampling_backward(sampler: _Sampler, call: Call, result: int, ours: Array) -> Terms:
    """The gradients of the values, the locations and the weights."""
    size, jump = np.abs(_numbers(ours)), np.float32(0)
    in_half = sampler.in_half and native(np.asarray(call.arguments[sampler.values]).dtype) == FLOAT16
    if result == 0:
        spread = floored = np.sqrt(_again(call, np.square, sampler.weights, "grad_out"))
        # The shares of a sample's four corners add up to 1.
        count: Array | float = 4 * _again(call, np.ones_like, sampler.weights, "grad_out")
    else:
        factors = sampler.values, "grad_out"
        spread = np.sqrt(_again(call, np.square, *factors, result=2))
        # A product may underflow before the next factor scales it up.
        floor = _SMALLEST_NORMAL_HALF * np.sqrt(_again(call, lambda x: 1 + x * x, *factors, result=2)) if in_half else 0
        floored, count = spread + floor, 16  # Channels are summed as a tree, after a few steps for each.
    if result == 1:
        spread = spread * np.abs(_numbers(call.arguments[sampler.weights]))
        sides = _numbers(call.arguments[sampler.shapes])[..., ::-1]
        spread, floored = (np.sqrt(np.einsum(sampler.to_location, x * x, sides**2)) for x in (spread, spread + floor))
        # The slope jumps at a pixel's centre, so there the value of either side is right.
        for step in (-_NUDGE, _NUDGE):
            moved = _again(call, partial(np.add, np.float32(step)), sampler.location, result=1)
            jump = np.fmax(jump, 1.1 * np.abs(moved - _numbers(ours)))
    rounding = _half_sum(count, size, floored) if in_half else _SINGLE * count * size
    return spread, rounding + jump + _shift(sampler, call, spread)


def _products(call: Call, result: int, _ours: Array) -> Terms:
    return np.sqrt(_again(call, np.square, "features", "weight", "grad_out", result=result)), 0.0


def _sparse_conv(call: Call, _result: int, _ours: Array) -> Terms:
    """The terms of any type are found in float32, whose layers have no `residual_scale`."""
    residual = _numbers(call.arguments.get("residual", 0)) * call.arguments.get("residual_scale", 1)
    names = "features", "weight", "bias", "scale"
    return np.sqrt(_again(call, np.square, *names, residual=None, residual_scale=1, out_dtype=None) + residual**2), 0.0


def _taps(call: Call, result: int, ours: Array) -> Terms:
    """In float16 the NPU rounds each tap's product, and adds these to a row one by one."""
    spread, _ = _products(call, result, ours)
    if result or ours.dtype != FLOAT16:
        return spread, 0.0
    channels = call.arguments["weight"].shape[4 if "grad_out" in call.arguments else 3]
    taps = _again(call, np.ones_like, "features", "weight", "grad_out") / channels
    return spread, _half_sum(taps, np.abs(_numbers(ours)), np.asarray(spread))


def _unknown(_call: Call, _result: int, ours: Array) -> Terms:
    """Where the terms are not known, the largest element stands for them, up to 1."""
    return min(_largest(np.abs(_numbers(ours))), 1.0), 0.0


# The other operators copy or scale single values.
_TERMS: dict[str, Callable[[Call, int, Array], Terms]] = {
    "ger": _ger,
    "graph_softmax": _softmax,
    "graph_softmax_backward": _softmax_backward,
    "dynamic_scatter": _scatter,
    "reduce_groups": _scatter,
    "deformable_aggregation": _aggregation,
    "deformable_aggregation_backward": partial(_sampling_backward, _AGGREGATION),
    "deformable_attention": _attention,
    "deformable_attention_backward": partial(_sampling_backward, _ATTENTION),
    "SubmSparseConv3dV3": _taps,
    "SubmSparseConv3dGradV2": _taps,
    "SparseConv3dGrad": _taps,
    "SparseMatmul": _products,
    "sparse_conv": _sparse_conv,
    "sparse_conv_backward": _products,
    "sparse_max_pool_backward": _unknown,
    "voxelize": _unknown,
}


def choose_tolerance(call: Call, result: int, ours: Array, rtol: float | None, atol: float | None) -> Tolerance:
    """For the result at that place. Integers are exact, and a tolerance that the user gives gets no allowance."""
    if ours.dtype not in _DEFAULTS:
        return Tolerance()
    default = _DEFAULTS[ours.dtype]
    relative = default if rtol is None else rtol
    if atol is not None or call.op not in _TERMS:
        return Tolerance(relative, _UNDERFLOW[ours.dtype] if atol is None else atol)
    with np.errstate(all="ignore"):
        size, rounding = _TERMS[call.op](call, result, ours)
        by_terms = np.fmax(default * size, rounding) if rtol is None else default * np.minimum(size, 1)
    # Terms that overflow excuse nothing.
    return Tolerance(relative, _UNDERFLOW[ours.dtype], np.broadcast_to(np.nan_to_num(by_terms, posinf=0), ours.shape))
