"""How `compare` and `bench` time a call and show their progress."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Seconds = Annotated[float, typer.Option(min=0, max=60, help="How long to repeat each call. It is timed at least once.")]
DEFAULT_SECONDS = 0.2


def median_us(call: Callable[[], object], seconds: float) -> float:
    call()  # Untimed: it faults the output's pages in, and starts the threads.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def progress(items: Sequence[Item]) -> Iterable[Item]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    # No refresh thread, which would take turns with the calls being timed.
    return track(items, "Timing", console=console, transient=True, auto_refresh=False)


def figure(value: float) -> str:
    """At least three digits, and never an exponent for large values."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
