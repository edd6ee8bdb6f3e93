"""The rows that need no PyTorch operator: BLAS, plain C, and lanewise against itself."""

import os
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np

import lanewise

from . import installed, native
from .figures import Figure, against_limit, speed_up
from .native import job
from .timing import agree, medians

WORKSPACE = "peak workspace"
AGGREGATION = "deformable_aggregation/sparse4d"
LEVELS = [f"sparse_conv/level-{level}" for level in range(4)]
WITH_PLAIN = [
    "ger/1024",
    "graph_softmax/large-unsorted",
    "graph_softmax/large-ptr",
    "dynamic_scatter/max-64",
    AGGREGATION,
    "subm_conv_grad_im2col/level-1",
    *LEVELS,
]


def _mean(work: str, measure: str, values: list[float | None]) -> Figure:
    if None in values:
        return Figure(work, measure, None, note="no peer is installed")
    return Figure(work, measure, geometric_mean(values))


def ger() -> Iterator[Figure]:
    speed_ups = []
    for n in (64, 256, 1024, 4096):
        work, case = f"ger in place, n = {n}", job(f"ger/{n}")
        if n >= 1024:
            yield against_limit(work, case, "copy", None)
        peers = {name: case.sger(function) for name, function in installed.sgers.items()}
        for name, peer in peers.items():
            agree(f"{work}: {name}", case.result(case.run()), case.result(peer))
        figure = speed_up(work, medians({"lanewise": case.run(), **peers}), None)
        speed_ups.append(figure.value)
        yield figure
    yield _mean("ger in place", "geometric mean over the best BLAS", speed_ups)


def plain() -> Iterator[Figure]:
    speed_ups = []
    for case in map(job, WITH_PLAIN):
        agree(f"{case.name}: plain C", case.result(case.run("generic")), case.result(case.plain()))
        seconds = medians({"generic": case.run("generic"), "best ISA": case.run(), "plain C": case.plain()})
        speed_ups.append(seconds["plain C"] / seconds["generic"])
        work, note = f"generic, `{case.name}`", f"best ISA {seconds['plain C'] / seconds['best ISA']:.1f}x"
        yield Figure(work, "speed-up over plain C", speed_ups[-1], seconds=seconds, peer="plain C", note=note)
    yield _mean("generic", "geometric mean over plain C", speed_ups)


def _over_fp32(work: str, name: str, dtype: str) -> Figure:
    seconds = medians({dtype: job(name, dtype).run(), "fp32": job(name).run()})
    return Figure(work, "speed-up over fp32", seconds["fp32"] / seconds[dtype], seconds=seconds)


def halves() -> Iterator[Figure]:
    multiplier = lanewise.info()["multipliers"]["bfloat16"]
    for level in (2, 3):
        work = f"bf16 convolution, {16 << level} channels"
        if multiplier != "fp32":
            yield _over_fp32(f"{work}, by `{multiplier}`", LEVELS[level], "bf16")
        else:
            yield Figure(work, "speed-up over fp32", None, note="this CPU has no bf16 dot product")
    for dtype in ("fp16", "bf16"):
        yield _over_fp32(f"{dtype} aggregation", AGGREGATION, dtype)


def threads() -> Iterator[Figure]:
    measure = "share of the peak loop's speed-up"
    for name in ("encoder/second", "encoder/centerpoint", "conv_map/level-0", "conv_map/strided", AGGREGATION):
        work = f"two threads, `{name}`"
        if len(os.sched_getaffinity(0)) < 2:
            yield Figure(work, measure, None, "%", note="only one CPU is usable")
            continue
        sides = {"1 thread": job(name).run(), "2 threads": job(name).run(threads=2)}
        seconds = medians({**sides, "peak 1": native.peak(), "peak 2": native.peak(threads=2)})
        # Each thread of the peak loop does the whole work.
        ours, limit = seconds["1 thread"] / seconds["2 threads"], 2 * seconds.pop("peak 1") / seconds.pop("peak 2")
        note = f"{ours:.2f}x of {limit:.2f}x"
        yield Figure(work, measure, 100 * ours / limit, "%", seconds=seconds, note=note)


def tiny() -> Iterator[Figure]:
    x, src, index = np.ones(4, np.float32), np.ones((8, 8), np.float32), np.arange(8, dtype=np.int32) % 3
    for name, call in (
        ("ger/tiny", lambda: lanewise.ger(x, x)),
        ("graph_softmax/tiny", lambda: lanewise.graph_softmax(src, index, num_nodes=3)),
    ):
        seconds = medians({"C": job(name).run(), "NumPy": call, "64 threads": job(name).run(threads=64)})
        yield Figure(f"`{name}`", "a call from C", seconds["C"] * 1e9, " ns")
        yield Figure(f"`{name}`", "a call from NumPy", seconds["NumPy"] * 1e6, " us")
        yield Figure(f"`{name}`", "time with 64 threads allowed, over 1", seconds["64 threads"] / seconds["C"])


def cliffs() -> Iterator[Figure]:
    for operator, unusual, usual in (
        ("sparse_conv", "4-to-16", "level-0"),
        ("sparse_conv", "5-to-16", "level-0"),
        ("sparse_conv", "33-to-47", "level-1"),
        ("sparse_conv", "level-1-batch-4", "level-1"),
        ("sparse_conv", "level-1-shuffled", "level-1"),
        ("conv_map", "level-1-batch-4", "level-1"),
        ("conv_map", "level-0-shuffled", "level-0"),
        ("voxelize", "crowded", "dense"),
        ("dynamic_scatter", "crowded-64", "mask-64"),
        ("graph_softmax", "hub-unsorted", "large-unsorted"),
        ("graph_softmax", "hub-ptr", "large-ptr"),
        ("graph_softmax", "wide-unsorted", "large-unsorted"),
        ("graph_softmax", "wide-ptr", "large-ptr"),
    ):
        case, base = job(f"{operator}/{unusual}"), job(f"{operator}/{usual}")
        seconds = medians({"this": case.run(), "usual": base.run()})
        # An item is a flop where they are counted, and otherwise a byte.
        items = (case.c.flops or case.c.rate_bytes) / (base.c.flops or base.c.rate_bytes)
        measure = f"time per {'flop' if case.c.flops else 'item'} over `{usual}`"
        yield Figure(f"`{case.name}`", measure, seconds["this"] / seconds["usual"] / items, seconds=seconds)


def workspace() -> Iterator[Figure]:
    for name in (
        *WITH_PLAIN,
        *(name.replace("conv", "conv_backward") for name in LEVELS),
        "deformable_aggregation_backward/sparse4d",
        "conv_map/level-0",
        "group_points/pillars",
        "voxelize/kitti",
        "voxelize/dense",
    ):
        yield Figure(f"`{name}`", WORKSPACE, job(name).workspace_bytes() / 1e6, " MB")
