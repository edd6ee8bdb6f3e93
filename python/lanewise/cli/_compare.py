"""`lanewise compare`: an NPU profile's timings beside this CPU's."""

import math
import statistics
from collections import Counter
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

import lanewise as lw

from .._arrays import Shape
from ._charts import Plot, check_chart_path, draw_times
from ._common import BadInput, Isa, Json, Threads, configure, plain, print_json, print_table
from ._generated import PLANNERS, Assumptions, plan
from ._profile import Group, Signature, Skip, read_profile
from ._slices import find_slices
from ._timing import DEFAULT_SECONDS, Seconds, figure, median_us, progress

_METHOD = (
    "Times are medians. CPU/NPU above 1 means that the NPU is faster. GB/s counts the bytes that a call must move.",
    "CPU times are of repeated calls from Python on generated data. NPU times leave out launches and transfers.",
)


class Reduce(str, Enum):
    max = "max"
    sum = "sum"
    mean = "mean"


class Decimal(str, Enum):
    point = "point"
    comma = "comma"


@dataclass(frozen=True)
class Row:
    operator: str
    name: str
    input_shapes: tuple[Shape, ...]
    dtype: str
    calls: int
    npu_us: float
    cpu_us: float
    cpu_over_npu: float
    npu_gb_per_s: float
    cpu_gb_per_s: float
    assumed: str

    @property
    def shapes(self) -> str:
        return " ".join("x".join(map(str, shape)) for shape in self.input_shapes if shape)


def _measure(signature: Signature, group: Group, assumptions: Assumptions, limit_mib: int, seconds: float) -> Row:
    work = plan(signature, assumptions)
    if work.memory_bytes > limit_mib << 20:
        raise Skip(f"needs more than the memory limit of {limit_mib} MiB (--max-memory)")
    try:
        cpu_us = median_us(work.prepare(), seconds)
    except MemoryError:
        raise Skip("out of memory") from None
    except (ValueError, TypeError) as error:
        raise Skip(str(error)) from None
    npu_us = statistics.median(group.durations_us)
    return Row(
        operator=signature.operator,
        name=group.name,
        input_shapes=signature.inputs,
        dtype=work.dtype,
        calls=len(group.durations_us),
        npu_us=npu_us,
        cpu_us=cpu_us,
        cpu_over_npu=cpu_us / npu_us,
        npu_gb_per_s=work.moved_bytes / npu_us / 1e3,
        cpu_gb_per_s=work.moved_bytes / cpu_us / 1e3,
        assumed=work.assumed,
    )


def _print(title: str, rows: list[Row], skipped: Counter[str], notes: list[str]) -> None:
    if rows:
        figures = {
            "npu_us": "NPU us",
            "cpu_us": "CPU us",
            "cpu_over_npu": "CPU/NPU",
            "npu_gb_per_s": "NPU GB/s",
            "cpu_gb_per_s": "CPU GB/s",
        }
        print_table(
            ["#", "operator", "dtype", "calls", *figures.values()],
            (
                [number, row.operator, row.dtype, row.calls, *(figure(getattr(row, key)) for key in figures)]
                for number, row in enumerate(rows, 1)
            ),
            title=title,
            left=3,
        )
        print()
        details = ([number, row.name, row.shapes, row.assumed] for number, row in enumerate(rows, 1))
        print_table(["#", "first name", "input shapes", "assumed"], details, left=4)
        print()
    if skipped:
        print_table(["skipped because", "rows"], ((reason, f"{count:,}") for reason, count in skipped.most_common()))
        print()
    for note in notes:
        print(plain(note))


def compare(
    profile: Annotated[
        Path,
        typer.Argument(metavar="PROFILE", help="op_summary_*.csv, any slice of it, kernel_details.csv, or a folder."),
    ],
    plot: Plot = None,
    in_view: Annotated[
        float, typer.Option(help="Aggregation: the share of samples in view, from 0 to 1.")
    ] = Assumptions.in_view,
    nodes: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=2**31 - 1,
            help=f"GraphSoftmax: the node count. Default: one for every {Assumptions.edges_per_node} edges.",
        ),
    ] = None,
    reduce: Annotated[Reduce, typer.Option(help="Scatter: the reduction.")] = Reduce.max,
    occupied: Annotated[
        float, typer.Option(help="Submanifold layers: the share of a voxel's neighbours that exist, from 0 to 1.")
    ] = Assumptions.occupied,
    max_memory: Annotated[int, typer.Option(min=1, metavar="MIB", help="Skip a shape that needs more.")] = 2048,
    top: Annotated[int, typer.Option(min=1, help="Time this many shapes: those with the most NPU time.")] = 20,
    decimal: Annotated[
        Decimal | None, typer.Option(help="The durations' decimal mark, where the file leaves doubt.")
    ] = None,
    seconds: Seconds = DEFAULT_SECONDS,
    as_json: Json = False,
    threads: Threads = None,
    isa: Isa = None,
) -> None:
    """Time the shapes of an NPU profile on this CPU, and print both times."""
    configure(threads, isa)
    for option, share in (("--in-view", in_view), ("--occupied", occupied)):
        if not 0 <= share <= 1:
            raise BadInput(f"{option} is {share}, but must be a share from 0 to 1")
    assumptions = Assumptions(in_view=in_view, nodes=nodes, reduce=reduce.value, occupied=occupied)
    check_chart_path(plot, *find_slices(profile).values())
    found = read_profile(profile, PLANNERS, {Decimal.point: ".", Decimal.comma: ",", None: None}[decimal])

    rows: list[Row] = []
    skipped = found.skipped
    # One iterator, so that a shape which is skipped gives its place to the next.
    waiting = iter(sorted(found.groups.items(), key=lambda item: -math.fsum(item[1].durations_us)))
    for _ in progress(range(min(top, len(found.groups)))):
        for signature, group in waiting:
            try:
                rows.append(_measure(signature, group, assumptions, max_memory, seconds))
                break
            except Skip as reason:
                skipped[str(reason)] += len(group.durations_us)
    for _, group in waiting:
        skipped[f"not among the {top} shapes with the most NPU time (--top)"] += len(group.durations_us)

    cpu = lw.info()
    title = f"NPU against CPU ({cpu['isa']}, threads: {cpu['threads']})"
    if as_json:
        print_json(
            {
                "profile": profile,
                "files": found.files,
                "isa": cpu["isa"],
                "threads": cpu["threads"],
                "assumptions": asdict(assumptions),
                "max_memory_mib": max_memory,
                "rows": [asdict(row) for row in rows],
                "skipped": dict(skipped.most_common()),
                "notes": found.notes,
            }
        )
    else:
        limit = f"The memory limit is {max_memory} MiB a shape (--max-memory)."
        _print(f"{profile.name}: {title}", rows, skipped, [*found.notes, *((*_METHOD, limit) if rows else ())])
    if not rows:
        raise BadInput(f"{profile}: no row could be compared. The operators are {', '.join(PLANNERS)}")
    if plot:
        labels = [(f"{row.operator}, {row.dtype}", row.name, row.shapes) for row in rows]
        times = {"NPU": [row.npu_us for row in rows], "CPU": [row.cpu_us for row in rows]}
        draw_times(plot, (title, profile.name), labels, times)
