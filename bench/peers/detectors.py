"""mmdetection3d's detectors from points to boxes, before and after `sparsify`."""

import copy
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import mmdetection3d
from models.case import Case, share_kept
from torch import Tensor, nn

import lanewise.torch

from . import installed, native, timing
from .figures import Figure, against_peers, over_fp32, speed_up
from .timing import Disagreement, medians

# The speed-ups that are wanted of the whole detector, and of its 2D backbone.
TARGETS = {"SECOND": (3, 4), "PointPillars": (2, 3), "CenterPoint": (1.8, 1.3)}
SCANS = {"kitti": "kitti-000008.bin", "nuscenes": "nuscenes-lidar-top.pcd.bin"}


def _build(name: str) -> Case:
    import mmdet3d

    with tempfile.TemporaryDirectory() as folder:
        for kind, file in SCANS.items():
            scan = getattr(native.bridge, f"{kind}_scan")()
            native.view(scan.points, scan.num_points, scan.columns).numpy().tofile(Path(folder, file))
        torch.manual_seed(0)
        case = mmdetection3d.build(Path(mmdet3d.__file__).with_name(".mim"), name, Path(folder))
    case.calibrate()
    return case


def _arguments(case: Case) -> tuple[Any, ...]:
    """Those of the model's `forward`."""
    calls: list[dict[str, Any]] = []
    with case.model.register_forward_pre_hook(lambda _model, _args, named: calls.append(named), with_kwargs=True):
        case.predict(case.model, case.points)
    return calls[0]["inputs"], calls[0]["data_samples"], calls[0]["mode"]


def _stream(points: Tensor) -> Iterator[Tensor]:
    """No two scans are alike: each is turned by up to 0.1 rad, and lacks up to a tenth of the points."""
    rng = np.random.default_rng(0)
    for _ in range(timing.effort.scans):
        scan, angle = points[rng.random(len(points)) > rng.uniform(0, 0.1)], rng.uniform(-0.1, 0.1)
        scan[:, :2] @= scan.new_tensor([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        yield scan


def _latency(work: str, case: Case, model: nn.Module) -> Figure:
    seconds = []
    for scan in _stream(case.points):
        start = time.perf_counter()
        case.predict(model, scan)
        seconds.append(time.perf_counter() - start)
    median, tail = np.percentile(seconds, [50, 99]) * 1e3
    return Figure(work, f"median of {len(seconds)} scans", median, " ms", note=f"99th percentile {tail:.0f} ms")


def _backbone(name: str, case: Case, target: float) -> Iterator[Figure]:
    backbone: Any = getattr(case.model, "pts_backbone", None) or case.model.backbone
    inputs: list[Tensor] = []
    with backbone.register_forward_pre_hook(lambda _module, args: inputs.extend(args)):
        case.predict(case.model, case.points)
    ours, theirs = lanewise.torch.sparsify(backbone), copy.deepcopy(backbone).to(memory_format=torch.channels_last)
    scene = inputs[0].contiguous(memory_format=torch.channels_last)
    for label, x, wanted in ("", scene, target), (", full map", torch.rand_like(scene), 0.95):
        peers = {"PyTorch channels-last": partial(theirs, x)}
        yield against_peers(f"{name}'s 2D backbone{label}", partial(ours, x), peers, wanted)


@torch.no_grad()
def detectors() -> Iterator[Figure]:
    if not (installed.mmcv and find_spec("mmdet3d")):
        yield Figure("whole detectors", "speed-up", None, note="mmdetection3d is not installed")
        return
    lanewise.torch.patch("spconv", "mmcv")
    sys.modules["mmcv"].__version__ = "2.1.0"  # mmdet3d refuses 2.2.0 by its number alone
    for name, (whole, backbone) in TARGETS.items():
        case = _build(name)
        frozen = lanewise.torch.sparsify(case.model)
        narrow = lanewise.torch.quantize(frozen, [_arguments(case)])
        models = {"lanewise": frozen, "`patch()` alone": case.model}
        sides = {side: partial(case.predict, model, case.points) for side, model in models.items()}
        if (share := share_kept(*(side() for side in sides.values()))) < 0.99:
            raise Disagreement(f"{name}: only {share:.0%} of the boxes are the same after sparsify")
        for threads, label in (1, "one thread"), (2, "two threads"):
            work, target = f"{name}, points to boxes, {label}", whole if threads == 1 else None
            if threads > len(os.sched_getaffinity(0)):
                yield Figure(work, "speed-up", None, note="only one CPU is usable")
                continue
            torch.set_num_threads(threads)
            yield speed_up(work, medians(sides), target)
            yield _latency(work, case, frozen)
            yield over_fp32(work, partial(case.predict, narrow, case.points), sides["lanewise"])
        torch.set_num_threads(1)
        yield from _backbone(name, case, backbone)
