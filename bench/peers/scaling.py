"""What ten times the size costs, for each operator on its usual input and on skewed ones. scaled.c has the table."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count, takewhile

from . import native
from .figures import Figure
from .timing import medians

SCALE = 10
TIME, MEMORY = "time, cache effects aside", "workspace and map"
MOST_TIME = 15
MOST_MEMORY = 16  # linear, with room for a table that is rounded up to a power of two


def _names(name_of: Callable[[int], object]) -> list[str]:
    return [native.text(name) for name in takewhile(bool, map(name_of, count()))]


def _held_bytes(work: native.Job) -> int:
    return work.workspace_bytes() + getattr(work.args, "map_bytes", 0)


def _compare(usual: native.Job, large: native.Job, shape: str) -> Iterator[Figure]:
    work = f"`{usual.name}`, {shape}"
    small_bytes, large_bytes = (max(j.c.input_bytes, j.c.output_bytes) or j.c.rate_bytes for j in (usual, large))
    copies = {"small copy": native.copy(small_bytes), "large copy": native.copy(large_bytes)}
    seconds = medians({"tenfold": large.run(), "usual": usual.run(), **copies})
    spill = max(seconds.pop("large copy") - seconds.pop("small copy") * large_bytes / small_bytes, 0)
    ratio = seconds["tenfold"] / seconds["usual"]
    # The caches can excuse a slowdown, but make no speed-up.
    value = max(ratio * (1 - spill / seconds["tenfold"]), min(ratio, SCALE))
    yield Figure(work, TIME, value, at_most=MOST_TIME, seconds=seconds, note=f"{ratio:.1f}x in all")
    if held := _held_bytes(usual):
        yield Figure(work, MEMORY, _held_bytes(large) / held, at_most=MOST_MEMORY)


def _measure(operator: int, name: str, number: int, shape: str) -> list[Figure]:
    forward = [native.bridge.scaled_job(operator, number, scale) for scale in (1, SCALE)]
    figures = list(_compare(*(native.Job(name, job) for job in forward), shape))
    if all(backward := [native.bridge.scaled_backward_job(operator, job) for job in forward]):
        stem, slash, kind = name.partition("/")
        figures += _compare(*(native.Job(f"{stem}_backward{slash}{kind}", job) for job in backward), shape)
    return figures


def tenfold() -> Iterator[Figure]:
    for operator, name in enumerate(_names(native.bridge.scaled_operator_name)):
        for number, shape in enumerate(_names(partial(native.bridge.scaled_input_name, operator))):
            # A job's memory lives as long as its process, and these take gigabytes.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                yield from child.submit(_measure, operator, name, number, shape).result()
