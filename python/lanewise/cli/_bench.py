"""`lanewise bench`: the operators that the NPU has too, on each ISA."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import lanewise as lw

from .._arrays import FLOAT32, Array, Shape, empty
from ._charts import Plot, check_chart_path, draw_times
from ._common import BadInput, Isa, Json, Threads, configure, print_json, print_table
from ._generated import Assumptions, Call, plan, values
from ._lidar import generate_scan
from ._profile import Signature
from ._scans import read_scan
from ._timing import DEFAULT_SECONDS, Seconds, figure, median_us, progress

# The grids, in metres, and the channel counts are usual ones for detection around a car.
_RANGE = (-76.8, -76.8, -2, 76.8, 76.8, 4)
_VOXEL = (0.1, 0.1, 0.15)
_PILLAR = (0.32, 0.32, 6)
_CONV_CHANNELS = 32
_PILLAR_CHANNELS = 64
_HEADS = 8
_GER = ((1024,), (1024,), (1024, 1024))
_SPARSE4D = ((1, 89760, 256), (6, 4, 2), (6, 4), (1, 900, 13, 6, 2), (1, 900, 13, 6, 4, 8))

# The operator, its work in words, and what makes its inputs: anew for each ISA, as a packed weight suits only one.
Case = tuple[str, str, Callable[[], Call]]


def _from_shapes(operator: str, shapes: tuple[Shape, ...]) -> Callable[[], Call]:
    return plan(Signature(operator, shapes, ("float32",) * len(shapes), ()), Assumptions()).prepare


def _centred(points: Array) -> tuple[Array, list[int]]:
    """The points in float32, and their origin: on an axis where the scan's middle is out of range, that middle."""
    # What overflows float32 becomes infinite, and is dropped with the other points out of range.
    with np.errstate(over="ignore", invalid="ignore"):
        points = points.astype(np.float64)
        finite = points[np.isfinite(points).all(axis=1)]
        middle = np.sort(finite, axis=0)[len(finite) // 2] if len(finite) else np.zeros(3)
        origin = np.where((middle < _RANGE[:3]) | (middle >= _RANGE[3:]), middle.round(), 0)
        return np.ascontiguousarray(points - origin, np.float32), list(map(int, origin))


def _cases(points: Array, cells: Array) -> list[Case]:
    """`points` lie inside the range, in the voxels `cells`."""
    sites = np.pad(lw.group_points(cells)[2], ((0, 0), (1, 0)))
    kernel_map = lw.conv_map(sites, tuple(sites[:, 1:].max(0) + 1), 3, subm=True)
    neighbours, places = kernel_map.pairs()
    pillars = lw.dynamic_voxelize(points, _PILLAR, _RANGE)
    voxels, pairs, width = len(sites), len(places), _CONV_CHANNELS

    def softmax() -> Call:
        src = values((pairs, _HEADS))
        return partial(lw.graph_softmax, src, neighbours, num_nodes=voxels, out=empty(src.shape, FLOAT32))

    def scatter() -> Call:
        return partial(lw.dynamic_scatter, values((len(points), _PILLAR_CHANNELS)), pillars)

    def im2col() -> Call:
        out = empty((voxels, 27, width), FLOAT32)
        return partial(lw.subm_conv_grad_im2col, neighbours, places, values((voxels, width)), 3, out=out)

    def convolution() -> Call:
        weight = lw.pack_weight(values((width, 3, 3, 3, width)))
        return partial(lw.sparse_conv, values((voxels, width)), weight, kernel_map)

    layer = f"{voxels:,} voxels, {pairs:,} pairs, {width} channels"
    return [
        ("ger", "1024 x 1024, generated", _from_shapes("GerV2", _GER)),
        ("graph_softmax", f"{pairs:,} edges between voxels, {_HEADS} heads", softmax),
        ("dynamic_scatter", f"max of {len(points):,} points by pillar, {_PILLAR_CHANNELS} channels", scatter),
        ("deformable_aggregation", "Sparse4D's shapes, generated", _from_shapes("DeformableAggregation", _SPARSE4D)),
        ("subm_conv_grad_im2col", layer, im2col),
        ("sparse_conv", layer, convolution),
    ]


def bench(
    scan: Annotated[
        Path | None, typer.Argument(metavar="[SCAN]", help="A .bin, .npy or .pcd, in metres. Default: a generated one.")
    ] = None,
    plot: Plot = None,
    columns: Annotated[
        int | None, typer.Option(min=3, help="float32 values per point of a .bin. Default: found from the values.")
    ] = None,
    seconds: Seconds = DEFAULT_SECONDS,
    as_json: Json = False,
    threads: Threads = None,
    isa: Isa = None,
) -> None:
    """Time ger, softmax, scatter, aggregation, im2col and convolution on a scan, on every ISA or the one given."""
    configure(threads, isa)
    check_chart_path(plot, scan)
    points, origin = _centred(generate_scan() if scan is None else read_scan(scan, columns))
    cells = lw.dynamic_voxelize(points, _VOXEL, _RANGE)
    inside = cells[:, 0] >= 0
    kept = int(inside.sum())
    if not kept:
        raise BadInput(f"{scan}: none of its {len(points)} points lies within {_RANGE} metres of {tuple(origin)}")

    cpu = lw.info()
    isas = [isa] if isa else cpu["available_isas"]
    cases = _cases(points[inside], cells[inside])
    times: list[dict[str, float]] = []
    for _, _, prepare in progress(cases):
        times.append({})
        for name in isas:
            lw.set_isa(name)
            times[-1][name] = median_us(prepare(), seconds)
    lw.set_isa(isa)

    rows = [(operator, work, time) for (operator, work, _), time in zip(cases, times, strict=True)]
    source = f"{scan.name if scan else 'generated scan'}: {kept:,} of {len(points):,} points in range"
    if any(origin):
        source += f" of {tuple(origin)}"
    setting = f"median times in float32, threads: {cpu['threads']}"
    if as_json:
        results = [dict(zip(("operator", "work", "us"), row, strict=True)) for row in rows]
        cloud = {"scan": scan, "origin": origin, "points": len(points), "points_in_range": kept}
        print_json({**cloud, "threads": cpu["threads"], "rows": results})
    else:
        print_table(
            ["operator", "work", *(f"{name} us" for name in isas)],
            ([operator, work, *map(figure, time.values())] for operator, work, time in rows),
            title=f"{source}; {setting}",
            left=2,
        )
    if plot:
        series = {name: [time[name] for time in times] for name in isas}
        draw_times(plot, (source, setting), [row[:2] for row in rows], series)
