"""Rotated boxes."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import lanewise.torch as lt

from . import installed, points
from .figures import Figure, speed_up, tenfold
from .timing import Disagreement, medians


def _proposals(count: int, scenes: int = 1) -> tuple[Tensor, Tensor]:
    """Boxes drawn around 150 cars within 50 m, and their scores. Further scenes lie side by side."""
    torch.manual_seed(0)
    cars = torch.rand(scenes, 150, 5) * torch.tensor([100, 100, 0, 0, 6.2832]) + torch.tensor([-50, -50, 4.2, 1.8, 0])
    cars[..., 0] += 200 * torch.arange(scenes)[:, None]
    chosen = cars.flatten(0, 1)[torch.randint(150 * scenes, (count * scenes,))]
    return chosen + torch.randn_like(chosen) * torch.tensor([0.5, 0.5, 0.3, 0.1, 0.15]), torch.rand(len(chosen))


def suppression() -> Iterator[Figure]:
    for count, threshold in (1000, 0.2), (9000, 0.8):
        work, scene = f"box_nms, {count:,} proposals at {threshold}", _proposals(count)
        sides = {"lanewise": partial(lt.box_nms, *scene, threshold)}
        if installed.mmcv:
            sides["mmcv"] = partial(installed.mmcv.nms_rotated, *scene, threshold)
            # Its IoU is not exact, so a pair near the threshold may go the other way.
            if len(set(sides["lanewise"]().tolist()) ^ set(sides["mmcv"]()[1].tolist())) > count / 500:
                raise Disagreement(f"{work}: mmcv keeps other boxes")
        yield speed_up(work, medians(sides), 300)
        yield tenfold(work, sides["lanewise"], partial(lt.box_nms, *_proposals(count, 10), threshold))

    few, many = (_proposals(1000, scenes)[0] for scenes in (1, 10))
    yield tenfold("box_overlap, 1,000 by 150", *(partial(lt.box_overlap, each, few[:150]) for each in (few, many)))
    scans = (torch.from_numpy(each) for each in (points.kitti(), points.side_by_side(points.kitti())))
    yield tenfold("points_in_boxes", *map(partial, [lt.points_in_boxes] * 2, scans, (few[:100], many[:1000])))
