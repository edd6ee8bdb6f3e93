"""Searches among points."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import lanewise

from . import installed, native
from .figures import Figure, speed_up
from .timing import agree, medians


def _xyz(scan: Any) -> Any:
    return np.ascontiguousarray(native.view(scan.points, scan.num_points, scan.columns).numpy()[:, :3])


def _tenfold(work: str, run: Any, points: Any) -> Figure:
    """Ten copies of the scan, side by side."""
    many = np.concatenate([points + np.float32([200 * i, 0, 0]) for i in range(10)])
    seconds = medians({"tenfold": partial(run, many), "usual": partial(run, points)})
    value = seconds["tenfold"] / seconds["usual"] / 10
    return Figure(f"{work}, ten times the points", "time per item", value, at_most=2, seconds=seconds)


def _squares(distances: Any) -> Tensor:
    return torch.from_numpy(distances).float() ** 2


def nearest() -> Iterator[Figure]:
    work, points = "knn, k = 16, dense scan", _xyz(native.bridge.dense_scan())

    def ours(cloud: Any) -> Any:
        return lanewise.knn(cloud, cloud, 16)

    trees = {"pykdtree": installed.pykdtree, "SciPy": installed.scipy}
    peers = {name: lambda m=module: m.KDTree(points).query(points, 16) for name, module in trees.items() if module}
    for name, peer in peers.items():
        agree(f"{work}: {name}", torch.from_numpy(ours(points)[1]), _squares(peer()[0]))
    yield speed_up(work, medians({"lanewise": partial(ours, points), **peers}), 2)
    yield _tenfold(work, ours, points)
