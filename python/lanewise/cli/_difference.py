"""The errors of a device's array against ours."""

import math
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array, Shape
from ._files import as_numbers
from ._tolerance import Tolerance

# The float64 temporaries of one piece stay small, however large the dump.
_PIECE = 1 << 18
_WORST_SHOWN = 5
_RUNS_SHOWN = 8


@dataclass(frozen=True)
class Element:
    position: list[int]
    device: float
    lanewise: float
    error: float
    allowed: float


@dataclass(frozen=True)
class Run:
    """Neighbouring rows, each given by its position on all axes but the last."""

    first: list[int]
    last: list[int]


@dataclass
class Difference:
    """The largest errors are those between finite values, and the relative one leaves out our zeros."""

    elements: int
    mismatches: int = 0
    nan_mismatches: int = 0
    max_abs_error: float = 0.0
    max_rel_error: float = 0.0
    worst: list[Element] = field(default_factory=list)  # furthest beyond what is allowed first
    wrong_runs: int = 0
    wrong_rows: list[Run] = field(default_factory=list)  # the first few runs


def _position(index: int, shape: Shape) -> list[int]:
    return [int(place) for place in np.unravel_index(index, shape)]


def _runs(wrong: Array, telling: Array) -> Array:
    """Each run's first and last row. A row that should be zero looks right when dropped, so it ends no run."""
    rows = np.flatnonzero(wrong | telling)
    edges = np.flatnonzero(np.diff(wrong[rows], prepend=False, append=False))
    return rows.take(edges.reshape(-1, 2) - (0, 1))


def measure(device: Array, ours: Array, tolerance: Tolerance) -> Difference:
    """The arrays have one shape. NaN matches NaN, and an infinity matches only itself."""
    result = Difference(ours.size)
    shape, device, ours = ours.shape, device.ravel(), ours.ravel()
    by_terms = None if tolerance.by_terms is None else tolerance.by_terms.ravel()
    ranked: list[tuple[float, float, Element]] = []
    wrong, nonzero = flags = np.empty((2, ours.size), bool)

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

        wrong[piece], nonzero[piece] = error > allowed, mine != 0
        result.nan_mismatches += int(np.count_nonzero(np.isnan(theirs) != np.isnan(mine)))
        result.max_abs_error = float(error[finite].max(initial=result.max_abs_error))
        result.max_rel_error = float(relative[finite & nonzero[piece]].max(initial=result.max_rel_error))
        for rank in np.lexsort((-error[differing], -excess))[:_WORST_SHOWN]:
            at = differing[rank]
            position = _position(start + at, shape)
            element = Element(position, *(float(values[at]) for values in (theirs, mine, error, allowed)))
            ranked.append((excess[rank], element.error, element))

    ranked.sort(key=lambda entry: entry[:2], reverse=True)
    result.worst = [element for _, _, element in ranked[:_WORST_SHOWN]]
    result.mismatches = int(np.count_nonzero(wrong))
    if result.mismatches:
        rows = shape[:-1] or shape
        runs = _runs(*np.asarray(flags.reshape(2, math.prod(rows), -1).any(axis=2)))
        result.wrong_runs = len(runs)
        result.wrong_rows = [Run(_position(first, rows), _position(last, rows)) for first, last in runs[:_RUNS_SHOWN]]
    return result
