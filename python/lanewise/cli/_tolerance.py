"""How far a right result from another device may lie from ours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import lanewise as lw

from .._arrays import BFLOAT16, FLOAT16, FLOAT32, Array, DType
from ._call import Call

# DrivingSDK's tests allow the first two. They have none for bfloat16, which gets one unit in the last place.
_DEFAULTS = {FLOAT32: 1e-4, FLOAT16: 1e-3, BFLOAT16: 2.0**-7}
# The relative error of one rounding, in the types that a device computes in.
_ROUNDING = {FLOAT32: 2.0**-24, FLOAT16: 2.0**-11}


@dataclass(frozen=True)
class Tolerance:
    """An element passes if its error is within any of the three."""

    rtol: float = 0.0
    atol: float = 0.0
    rounding: Array | None = None  # for each element


def _magnitude(values: Any) -> Array:
    return np.abs(np.asarray(values, np.float32))


def _ger_roundings(arguments: dict[str, Any]) -> Array:
    """Five roundings: the device's alpha, its two products and its sum, and our result."""
    terms = {name: _magnitude(arguments[name]) for name in ("x", "y", "a") if name in arguments}
    return 5 * lw.ger(terms["x"], terms["y"], terms.get("a"), abs(arguments.get("alpha", 1.0)))


def _aggregation_roundings(arguments: dict[str, Any]) -> Array:
    """An anchor's sum has a term for each corner of each sample in view. Their errors mostly cancel."""
    location, weights = np.asarray(arguments["sampling_location"], np.float32), _magnitude(arguments["weights"])
    sizes = lw.deformable_aggregation(
        _magnitude(arguments["features"]), arguments["spatial_shape"], arguments["scale_start_index"], location, weights
    )
    in_view = ((location > 0) & (location < 1)).all(axis=-1).sum(axis=(2, 3))
    terms = 4 * weights.shape[-2] * in_view[..., None]
    # A long sum of one sign swallows its small terms, and those errors do not cancel.
    sizes *= np.maximum(8 + 2 * np.sqrt(terms), terms / 8)
    return sizes


# The NPU rounds these after every step. Their error follows the terms, which may be far larger than their sum.
_ROUNDINGS = {"ger": _ger_roundings, "deformable_aggregation": _aggregation_roundings}


def choose_tolerance(call: Call, dtype: DType, rtol: float | None, atol: float | None) -> Tolerance:
    """For a result of that type. Integers are exact, and a user who gives a tolerance gets no allowance beyond it."""
    if dtype not in _DEFAULTS:
        return Tolerance()
    default = _DEFAULTS[dtype]
    if rtol is None and atol is None and call.op in _ROUNDINGS and dtype in _ROUNDING:
        return Tolerance(default, default, _ROUNDINGS[call.op](call.arguments) * _ROUNDING[dtype])
    return Tolerance(default if rtol is None else rtol, default if atol is None else atol)
