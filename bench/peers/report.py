"""The scorecard, and the part of it that docs/performance.md shows."""

import re
from pathlib import Path
from typing import Any

from . import c_only, scaling
from .figures import Figure

# The page's rows, by their work and measure.
_SHOWN = (
    r"points to boxes, (one thread|two threads: (speed-up|median))",
    r"^submanifold forward, \d+ channels: (share|int8)",
    r"^(submanifold (for|back)ward, 64 channels|kernel map, level 0|\w+, from PyTorch|voxelize, dense scan): speed-up",
    r"^deformable (attention: speed-up|aggregation: speed-up.*embedding)",
    r"^(graph softmax(, unsorted| by `ptr`)|dynamic scatter max, 64 channels|PyG's `GATConv`): speed-up",
    r"^(knn|farthest_points|ball_query|box_nms, 1).*: speed-up",
)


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


def _peers(run: dict[str, Any]) -> str:
    return "- Peers: " + ", ".join(f"{name} {version or '(missing)'}" for name, version in run["peers"].items())


def _table(figures: list[Figure]) -> list[str]:
    return [
        "| work | measure | figure | target | verdict | medians |",
        "|---|---|--:|--:|---|---|",
        *map(line, figures),
    ]


def _losses(figures: list[Figure]) -> list[str]:
    losses = [f"- {f.peer} is {1 / f.value:.2f}x as fast at {f.work}." for f in figures if f.peer and f.value < 1]
    return losses or ["- No peer is faster in any row."]


def _results(run: dict[str, Any], figures: list[Figure]) -> list[str]:
    workspaces = ", ".join(f"{f.work} {_number(f.value)}" for f in figures if f.measure == c_only.WORKSPACE)
    return [
        *_heading(run, figures),
        _peers(run),
        *_losses(figures),
        "",
        *_table([figure for figure in figures if figure.measure != c_only.WORKSPACE]),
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


def scorecard(run: dict[str, Any], figures: list[Figure]) -> str:
    scaled = [figure for figure in figures if figure.measure in (scaling.TIME, scaling.MEMORY)]
    parts = (_results, [figure for figure in figures if figure not in scaled]), (_scaling, scaled)
    return "\n\n".join("\n".join(write(run, some)) for write, some in parts if some)


def _is_shown(figure: Figure) -> bool:
    return figure.value is not None and any(re.search(row, f"{figure.work}: {figure.measure}") for row in _SHOWN)


def update_page(path: Path, run: dict[str, Any], figures: list[Figure]) -> None:
    """The main rows, and every missed target that is not among them."""
    missed = [f for f in figures if f.verdict == "missed" and not _is_shown(f)]
    misses = "; ".join(
        f"{f.work}, {f.measure}, {_number(f.value)}{f.unit} for {f.at_least or f.at_most:g}{f.unit}" for f in missed
    )
    lines = [*_heading(run, figures), _peers(run), *_losses(figures), "", *_table(list(filter(_is_shown, figures)))]
    text = "\n".join(lines + ["", f"Also missed: {misses}."] * bool(missed))
    begin, end = (f"<!-- scripts/bench: {mark} -->" for mark in ("begin", "end"))
    before, rest = path.read_text().split(begin)
    path.write_text(f"{before}{begin}\n{text}\n{end}{rest.split(end)[1]}")
    _draw(path.with_suffix(".png"), run, figures)


def _draw(path: Path, run: dict[str, Any], figures: list[Figure]) -> None:
    """The speed-up over the fastest peer, for each main workload."""
    from matplotlib.figure import Figure as Canvas

    shown = [f for f in figures if f.peer and _is_shown(f) and "two threads" not in f.work]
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
