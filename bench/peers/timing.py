"""Interleaved timing, and the check that comes before it."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

SAMPLE_SECONDS = 2e-3  # shorter calls are repeated, so that the clock and Python count for nothing
WARM_BELOW_SECONDS = 0.03  # a longer call hardly notices what the side before it left in the caches
PATIENCE_SECONDS = 40  # past this, a comparison gives up its remaining rounds


@dataclass
class Effort:
    """A comparison takes rounds until its seconds are spent, within these bounds."""

    least_rounds: int = 5
    most_rounds: int = 41
    seconds: float = 0.8
    scans: int = 100  # in a stream


effort = Effort()


@dataclass
class Loop:
    """A side that makes a given number of calls by itself."""

    repeat: Callable[[int], object]


Side = Loop | Callable[[], Any]


def _seconds_per_call(side: Side, calls: int) -> float:
    start = time.perf_counter()
    if isinstance(side, Loop):
        side.repeat(calls)
    else:
        for _ in range(calls):
            side()
    return (time.perf_counter() - start) / calls


def _calibrate(side: Side) -> tuple[int, bool]:
    """The calls in a sample, and whether an untimed one comes first."""
    calls = 1
    seconds = _seconds_per_call(side, calls)
    if seconds >= WARM_BELOW_SECONDS:
        return calls, False
    while (seconds := _seconds_per_call(side, calls)) * calls < SAMPLE_SECONDS / 2:
        calls = math.ceil(SAMPLE_SECONDS / seconds)
    return calls, True


def medians(sides: Mapping[str, Side]) -> dict[str, float]:
    """Each side's median seconds per call. A round runs every side once, in a new order."""
    plans = {name: _calibrate(side) for name, side in sides.items()}
    samples: dict[str, list[float]] = {name: [] for name in sides}
    shuffler = random.Random(0)
    deadline = time.perf_counter() + effort.seconds
    for done in range(effort.most_rounds):
        if time.perf_counter() > deadline + (0 if done >= effort.least_rounds else PATIENCE_SECONDS):
            break
        for name in shuffler.sample(list(sides), len(sides)):
            calls, warm = plans[name]
            if warm:
                _seconds_per_call(sides[name], 1)
            samples[name].append(_seconds_per_call(sides[name], calls))
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


class Disagreement(Exception):
    pass


def agree(what: str, ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    """Compares tensors, or tuples of them. Floats may differ by `tolerance` times the largest magnitude."""
    if not isinstance(ours, Tensor):
        for mine, other in zip(ours, theirs, strict=True):
            agree(what, mine, other, tolerance)
        return
    if ours.shape != theirs.shape:
        raise Disagreement(f"{what} gives the shape {list(theirs.shape)}, but lanewise {list(ours.shape)}")
    error = (ours - theirs).abs().max().item()
    allowed = tolerance * ours.abs().max().item() if ours.is_floating_point() else 0
    if not error <= allowed:
        raise Disagreement(f"{what} differs from lanewise by {error:.3g}, but at most {allowed:.3g} is allowed")
