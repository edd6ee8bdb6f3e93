"""The errors of a device's array against ours."""

from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from ._files import as_numbers
from ._tolerance import Tolerance

# The float64 temporaries of one piece stay small, however large the dump.
_PIECE = 1 << 18
_WORST_SHOWN = 5


@dataclass(frozen=True)
class Element:
    position: list[int]
    device: float
    lanewise: float
    error: float
    allowed: float


@dataclass
class Difference:
    """The largest errors are those between finite values, and the relative one leaves out our zeros."""

    elements: int
    mismatches: int = 0
    nan_mismatches: int = 0
    max_abs_error: float = 0.0
    max_rel_error: float = 0.0
    worst: list[Element] = field(default_factory=list)  # furthest beyond what is allowed first


def measure(device: Array, ours: Array, tolerance: Tolerance) -> Difference:
    """The arrays have one shape. NaN matches NaN, and an infinity matches only itself."""
    result = Difference(ours.size)
    shape, device, ours = ours.shape, device.ravel(), ours.ravel()
    by_terms = None if tolerance.by_terms is None else tolerance.by_terms.ravel()
    ranked: list[tuple[float, float, Element]] = []

    for start in range(0, ours.size, _PIECE):
        piece = slice(start, start + _PIECE)
        with np.errstate(all="ignore"):
            theirs, mine = (as_numbers(array[piece]).astype(np.float64) for array in (device, ours))
            finite = np.isfinite(theirs) & np.isfinite(mine)
            same = (theirs == mine) | (np.isnan(theirs) & np.isnan(mine))
            error = np.where(same, 0.0, np.where(finite, np.abs(theirs - mine), np.inf))
            allowed = np.maximum(tolerance.atol, tolerance.rtol * np.abs(mine))
            if by_terms is not None:
                allowed = np.maximum(allowed, by_terms[piece])
            allowed[~finite] = 0
            relative = error / np.abs(mine)
            differing = np.flatnonzero(error)
            excess = error[differing] / allowed[differing]

        result.mismatches += int(np.count_nonzero(error > allowed))
        result.nan_mismatches += int(np.count_nonzero(np.isnan(theirs) != np.isnan(mine)))
        result.max_abs_error = float(error[finite].max(initial=result.max_abs_error))
        result.max_rel_error = float(relative[finite & (mine != 0)].max(initial=result.max_rel_error))
        for rank in np.lexsort((-error[differing], -excess))[:_WORST_SHOWN]:
            at = differing[rank]
            position = [int(index) for index in np.unravel_index(start + at, shape)]
            element = Element(position, *(float(values[at]) for values in (theirs, mine, error, allowed)))
            ranked.append((excess[rank], element.error, element))

    ranked.sort(key=lambda entry: entry[:2], reverse=True)
    result.worst = [element for _, _, element in ranked[:_WORST_SHOWN]]
    return result
