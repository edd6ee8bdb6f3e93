"""Searches among points."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import lanewise

from . import installed, native
from .figures import Figure, speed_up, tenfold
from .timing import Disagreement, agree, medians


def _xyz(scan: Any) -> Any:
    return np.ascontiguousarray(native.view(scan.points, scan.num_points, scan.columns).numpy()[:, :3])


def kitti() -> Any:
    """16,384 points in no order, as a PointNet++ samples them."""
    return np.random.default_rng(0).permutation(_xyz(native.bridge.kitti_scan()))[:16384]


def side_by_side(points: Any) -> Any:
    return np.concatenate([points + np.float32([200 * i, 0, 0]) for i in range(10)])


def nearest() -> Iterator[Figure]:
    work, points = "knn, k = 16, dense scan", _xyz(native.bridge.dense_scan())
    ours, many = partial(lanewise.knn, points, points, 16), side_by_side(points)
    trees = {"pykdtree": installed.pykdtree, "SciPy": installed.scipy}
    peers = {name: lambda m=module: m.KDTree(points).query(points, 16) for name, module in trees.items() if module}
    for name, peer in peers.items():
        agree(f"{work}: {name}", torch.from_numpy(ours()[1]), torch.from_numpy(peer()[0]).float() ** 2)
    yield speed_up(work, medians({"lanewise": ours, **peers}), 2)
    yield tenfold(work, ours, partial(lanewise.knn, many, many, 16))


def farthest() -> Iterator[Figure]:
    work, points = "farthest_points, 4,096 of 16,384", kitti()
    sides = {"lanewise": partial(lanewise.farthest_points, points, 4096)}
    if installed.fpsample:
        # The fastest of its tree heights.
        heights = {h: partial(installed.fpsample.bucket_fps_kdline_sampling, points, 4096, h, 0) for h in range(5, 10)}
        seconds = medians(heights)
        sides["fpsample"] = heights[min(seconds, key=seconds.get)]
        # It starts from another point, so only the gaps that the samples leave can agree.
        gaps = [lanewise.knn(points[side()], points, 1)[1].max() for side in sides.values()]
        if not np.isclose(*gaps, rtol=0.05):
            raise Disagreement(f"{work}: the widest squared gaps are {gaps}")
    yield speed_up(work, medians(sides), 4)
    yield tenfold(work, sides["lanewise"], partial(lanewise.farthest_points, side_by_side(points), 40960))


def balls() -> Iterator[Figure]:
    work, points = "ball_query, 4,096 of 16,384, k = 32", kitti()
    queries = points[lanewise.farthest_points(points, 4096)]
    sides = {"lanewise": partial(lanewise.ball_query, points, queries, 0.8, 32)}
    if installed.scipy:
        sides["SciPy"] = lambda: installed.scipy.KDTree(points).query_ball_point(queries, 0.8, return_sorted=False)
        pairs = zip(sides["lanewise"](), sides["SciPy"](), strict=True)
        # In double precision, a point on the surface may fall on its other side.
        if sum(ours[ours >= 0].tolist() != sorted(theirs)[:32] for ours, theirs in pairs) > 4:
            raise Disagreement(f"{work}: SciPy finds other points")
    yield speed_up(work, medians(sides), 4)
    many = side_by_side(points), side_by_side(queries)
    yield tenfold(work, sides["lanewise"], partial(lanewise.ball_query, *many, 0.8, 32))
