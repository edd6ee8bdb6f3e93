"""Deformable aggregation at Sparse4D's size."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import lanewise.torch

from . import native
from .figures import Figure, against_limit, against_peers, gradients
from .timing import medians

CASE = "deformable_aggregation/sparse4d"


def _inputs() -> list[Tensor]:
    a = native.job(CASE).args
    samples = 1, a.anchors, a.points, a.cameras
    return [
        native.view(a.features, 1, a.pixels, a.channels),
        native.view(a.spatial_shape, a.cameras, a.levels, 2, dtype=np.int32),
        native.view(a.scale_start_index, a.cameras, a.levels, dtype=np.int32),
        native.view(a.sampling_location, *samples, 2),
        native.view(a.weights, *samples, a.levels, a.groups),
    ]


def _in_view(locations: Tensor) -> Tensor:
    return ((locations > 0) & (locations < 1)).all(-1)


def by_embedding_bag(features: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """One bag for each group and anchor, of the corners of the samples in view."""
    anchors, groups = weights.shape[1], weights.shape[-1]
    anchor, point, camera = _in_view(locations[0]).nonzero(as_tuple=True)
    size = shapes.flip(-1)[camera][:, :, None]  # [sample, level, 1, (x, y)]
    position = locations[0, anchor, point, camera][:, None, None] * size - 0.5
    steps = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], dtype=torch.int32)
    low = position.detach().floor()
    corner = low.int() + steps  # [sample, level, corner, (x, y)]
    share = torch.where(steps == 1, position - low, 1 - (position - low)) * ((corner >= 0) & (corner < size))
    corner = corner.clamp(min=0).minimum(size - 1)
    rows = (starts[camera][:, :, None] + corner[..., 1] * size[..., 0] + corner[..., 0]).flatten()
    factors = weights[0, anchor, point, camera].permute(2, 0, 1)[..., None] * (share[..., 0] * share[..., 1])

    group = torch.arange(groups, dtype=torch.int32)[:, None]
    first = torch.searchsorted(anchor, torch.arange(anchors), out_int32=True) * (len(rows) // len(anchor))
    sums = functional.embedding_bag(
        (rows * groups + group).flatten(),
        features.view(-1, features.shape[-1] // groups),
        (first + group * len(rows)).flatten(),
        mode="sum",
        per_sample_weights=factors.flatten(),
    )
    return sums.view(groups, anchors, -1).transpose(0, 1).reshape(1, anchors, -1)


def by_grid_sample(
    features: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Callable[[], Tensor]:
    """Sparse4D's path without its CUDA operator. The layouts that it expects are made beforehand."""
    pyramid = [
        torch.stack([features[0, start : start + height * width].T.reshape(-1, height, width) for start in firsts])
        for (height, width), firsts in zip(shapes[0].tolist(), starts.T.tolist(), strict=True)
    ]
    grid = (locations[0].permute(2, 0, 1, 3).clamp(-1, 2) * 2 - 1).contiguous()
    # grid_sample would also read just outside the image.
    masked = (weights * _in_view(locations)[..., None, None])[0].permute(3, 2, 4, 0, 1).contiguous()

    def run() -> Tensor:
        total = 0
        for maps, factors in zip(pyramid, masked, strict=True):
            samples = functional.grid_sample(maps, grid, align_corners=False).unflatten(1, (weights.shape[-1], -1))
            total = total + (samples * factors[:, :, None]).sum(0).sum(-1)
        return total.flatten(0, 1).T[None]

    return run


def forward() -> Iterator[Figure]:
    work, inputs = "deformable aggregation", _inputs()
    yield against_limit(work, native.job(CASE), "read", None)
    ours = partial(lanewise.torch.deformable_aggregation, *inputs)
    yield against_peers(work, ours, {"PyTorch `embedding_bag`": partial(by_embedding_bag, *inputs)}, None)
    yield against_peers(work, ours, {"PyTorch `grid_sample`": by_grid_sample(*inputs)}, None)


def backward() -> Iterator[Figure]:
    work, job = "deformable aggregation backward", native.job("deformable_aggregation_backward/sparse4d")
    seconds = medians({"lanewise": job.run(), "fill": job.fill(), "forward": native.job(CASE).run()})
    value = (seconds["lanewise"] - seconds["fill"]) / seconds["forward"]
    yield Figure(work, "time less the fill, over the forward", value, seconds=seconds)
    ours = gradients(lanewise.torch.deformable_aggregation, *_inputs())
    yield against_peers(work, ours, {"PyTorch autograd": gradients(by_embedding_bag, *_inputs())}, None)
