"""The tables of docs/performance.md and the README's chart."""

import re
from pathlib import Path
from typing import Any

from . import c_only, scaling
from .figures import Figure


def _duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{_number(seconds / scale)} {unit}"


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def line(figure: Figure) -> str:
    value = "" if figure.value is None else _number(figure.value) + figure.unit
    bounds = (("≥", figure.at_least), ("≤", figure.at_most))
    target = "".join(f"{sign} {bound:g}{figure.unit}" for sign, bound in bounds if bound is not None)
    verdict = "**missed**" if figure.verdict == "missed" else figure.verdict
    times = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in figure.seconds.items())
    details = "; ".join(filter(None, (times, figure.note)))
    return f"| {' | '.join((figure.work, figure.measure, value, target, verdict, details))} |"


def _heading(run: dict[str, Any], figures: list[Figure]) -> list[str]:
    verdicts = [figure.verdict for figure in figures]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("met", "missed", "unmeasured"))
    return [
        f"- CPU: {run['cpu']}; lanewise {run['version']} on {run['isa']}",
        f"- Command: `{run['command']}`",
        f"- Inputs: {run['inputs']}",
        f"- Targets: {counts}",
    ]


def _results(run: dict[str, Any], figures: list[Figure]) -> list[str]:
    peers = ", ".join(f"{name} {version or '(missing)'}" for name, version in run["peers"].items())
    losses = [f"- {f.peer} is {1 / f.value:.2f}x as fast at {f.work}." for f in figures if f.peer and f.value < 1]
    workspaces = ", ".join(f"{f.work} {_number(f.value)}" for f in figures if f.measure == c_only.WORKSPACE)
    return [
        *_heading(run, figures),
        f"- Peers: {peers}",
        "",
        *(["Where a peer wins:", "", *losses] if losses else ["No peer wins a row of this table."]),
        "",
        "| work | measure | figure | target | verdict | medians |",
        "|---|---|--:|--:|---|---|",
        *(line(figure) for figure in figures if figure.measure != c_only.WORKSPACE),
        *(["", f"Peak workspace in MB: {workspaces}."] if workspaces else []),
    ]


def _growth(figure: Figure | None) -> str:
    if figure is None:
        return ""
    value = f"**{_number(figure.value)}x**" if figure.verdict == "missed" else f"{_number(figure.value)}x"
    return "; ".join(filter(None, (f"{value} {figure.work.partition(', ')[2]}", figure.note)))


def _scaling(run: dict[str, Any], figures: list[Figure]) -> list[str]:
    """A line for each operator, whose first input is its usual one."""
    lines = ["| operator | time, usual input | time, worst other input | memory, worst input |", "|---|---|---|---|"]
    for operator in dict.fromkeys(figure.work.partition(", ")[0] for figure in figures):
        own = [figure for figure in figures if figure.work.startswith(operator)]
        usual, *others = (figure for figure in own if figure.measure == scaling.TIME)
        memory = [figure for figure in own if figure.measure == scaling.MEMORY]
        worst = (max(some, key=lambda figure: figure.value, default=None) for some in (others, memory))
        lines.append(f"| {' | '.join((operator, *map(_growth, (usual, *worst))))} |")
    return [*_heading(run, figures), "", *lines]


def tables(run: dict[str, Any], figures: list[Figure]) -> dict[str, str]:
    """Those that have figures, by the name of their place in the page."""
    scaled = [figure for figure in figures if figure.measure in (scaling.TIME, scaling.MEMORY)]
    parts = (("results", _results, [f for f in figures if f not in scaled]), ("scaling", _scaling, scaled))
    return {name: "\n".join(write(run, some)) for name, write, some in parts if some}


def update_page(path: Path, name: str, text: str) -> None:
    begin, end = (f"<!-- scripts/bench {name}: {mark} -->" for mark in ("begin", "end"))
    before, rest = path.read_text().split(begin)
    path.write_text(f"{before}{begin}\n{text}\n{end}{rest.split(end)[1]}")


def draw(path: Path, run: dict[str, Any], figures: list[Figure]) -> None:
    """The speed-up over the fastest peer, for each main workload."""
    from matplotlib.figure import Figure as Canvas

    shown = [
        f
        for f in figures
        if f.peer and f.at_least != 1 and not re.search("ger |two threads|full map|sorted index", f.work)
    ]
    canvas = Canvas(figsize=(7.5, 0.9 + 0.21 * len(shown)), dpi=110, layout="constrained")
    axes = canvas.subplots()
    # Bars start at 1x, so that a peer's win points the other way.
    colours = ["#2a6fb0" if f.value >= 1 else "#c8553d" for f in shown]
    axes.barh([f.work.replace("`", "") for f in shown], [f.value - 1 for f in shown], 0.7, left=1, color=colours)
    for row, f in enumerate(shown):
        label = f" {_number(f.value)}x {f.peer.replace('`', '')}"
        axes.text(max(f.value, 1), row, label, va="center", fontsize=8)
    values = [1, *(f.value for f in shown)]
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 3, 10, 30, 100, 300, 1000, 3000], [f"{tick}x" for tick in ticks])
    axes.set(xlim=(min(values) * 0.9, max(values) * 8), ylim=(len(shown) - 0.4, -0.6))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(labelsize=8, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    canvas.suptitle(f"Speed-up over the fastest peer: one thread, fp32, {run['isa']}\n{run['cpu']}", fontsize=9)
    canvas.savefig(path)
