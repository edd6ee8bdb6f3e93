"""The bar chart behind --plot."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from ._common import BadInput, check_output_path, plain
from ._timing import figure

Plot = Annotated[Path | None, typer.Option(metavar="FILE.png", help="Also draw a chart: .png, .svg or .pdf.")]

MAX_ROWS = 40
_MAX_LINE = 70
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#E69F00", "#0072B2", "#009E73", "#CC79A7")


def check_chart_path(path: Path | None, *sources: Path | None) -> None:
    """Refuses before the timing, not after it."""
    if path is None:
        return
    check_output_path(path, filter(None, sources))
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BadInput(f"--plot is {path}, but must end in .png, .svg or .pdf")


def _label(lines: Sequence[str]) -> str:
    return "\n".join(line if len(line) <= _MAX_LINE else line[: _MAX_LINE - 3] + "..." for line in map(plain, lines))


def draw_times(
    path: Path, title: Sequence[str], labels: Sequence[Sequence[str]], series: Mapping[str, Sequence[float]]
) -> None:
    """For each label, one bar per series, in microseconds. The title and the labels are given line by line."""
    # Imported here because it takes longer than the other commands take to run.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if len(labels) > MAX_ROWS:
        title = [*title, f"the first {MAX_ROWS} of {len(labels)} rows"]
    rows = range(min(len(labels), MAX_ROWS))
    thickness = 0.8 / len(series)
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the table has it in full.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        chart = Figure((11, 1.6 + len(rows) * max(0.6, 0.25 * len(series))), dpi=120, layout="constrained")
        axes = chart.subplots()
        for place, (name, times) in enumerate(series.items()):
            centres = [row - 0.4 + (place + 0.5) * thickness for row in rows]
            colour = _COLOURS[place % len(_COLOURS)]
            bars = axes.barh(centres, times[:MAX_ROWS], thickness, label=name, color=colour, log=True)
            axes.bar_label(bars, [figure(time) for time in times[:MAX_ROWS]], padding=3, fontsize=8)
        shown = [time for times in series.values() for time in times[:MAX_ROWS]]
        # Bars start at a power of ten, and leave room for their labels.
        axes.set_xlim(10 ** math.floor(math.log10(min(shown) / 2)), max(shown) * 3)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        # The usual labels of a log axis are mathtext.
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.set_xlabel("microseconds per call (log scale, shorter is faster)")
        axes.set_yticks(rows, [_label(label) for label in labels[:MAX_ROWS]], fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        chart.suptitle(_label(title))
        chart.savefig(path)
